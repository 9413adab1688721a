//! One gap: its score, the model's proposal, and an operator's buttons.

use std::sync::Arc;

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_fleet::{
    gap::Score,
    report::Outcome,
    text::{counted, is_plain_name},
};

use super::{
    parts::{pill, sentence},
    show,
};
use crate::{
    app::App,
    auth::{Role, Visitor},
    device::span,
    filter::Filter,
    gap::{
        Advice, Summary,
        api::{self, Terms},
    },
    listener::Peer,
};

#[derive(Deserialize)]
pub struct Order {
    #[serde(default)]
    csrf: String,
    #[serde(flatten)]
    terms: Terms,
}

/// Whom a page's buttons are for.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Device(&'a str),
    All(&'a Filter),
}

pub async fn treat(
    State(app): State<Arc<App>>,
    Extension(visitor): Extension<Visitor>,
    Extension(peer): Extension<Peer>,
    Path(path): Path<(String, String)>,
    filter: Filter,
    Form(Order { csrf, terms }): Form<Order>,
) -> Response {
    let obey = |()| tokio::task::block_in_place(|| api::obey(&app, &path, &terms, &filter, peer));
    match visitor.check(&csrf).and_then(|()| visitor.role.may_change()).and_then(obey) {
        Ok(_) => {
            let device = terms.device.filter(|device| is_plain_name(device));
            Redirect::to(&device.map_or_else(|| filter.link("/"), |device| format!("/devices/{device}")))
                .into_response()
        }
        Err(failure) => show("Remedy", &app.board(), &visitor, Err(failure)),
    }
}

/// `order` is `approve` or `withdraw`. A reader gets nothing.
pub fn form(
    gap: &str,
    order: &str,
    reach: Reach,
    visitor: &Visitor,
    question: Option<String>,
    buttons: Markup,
) -> Markup {
    let path = format!("/gaps/{gap}/{order}");
    let (action, name, value) = match reach {
        Reach::Device(device) => (path, "device", device),
        Reach::All(filter) => (filter.link(&path), "all", "true"),
    };
    html! {
        @if visitor.role == Role::Operator {
            form method="post" action=(action) data-confirm=[question] {
                input type="hidden" name="csrf" value=(visitor.csrf);
                input type="hidden" name=(name) value=(value);
                (buttons)
            }
        }
    }
}

pub fn state(gap: &Summary) -> Markup {
    pill(Some(if gap.escalated { "escalated" } else { "failing" }), false)
}

pub fn total(score: Score) -> Markup {
    html! { span.score title=(score) { "score " strong { (score.total) } } }
}

pub fn parts(gap: &Summary) -> Markup {
    let Score { severity, age, repairs, devices, .. } = gap.score;
    let parts = [
        (format!("{} severity", gap.severity.as_str()), severity),
        (format!("{} old", span(gap.age_seconds.into())), age),
        (counted(gap.failed_repairs as usize, "failed repair"), repairs),
        ("spread".into(), devices),
    ];
    html! { p.parts { @for (what, points) in parts { span { (what) " " b { "+" (points) } } " " } } }
}

pub fn remedies(gap: &Summary, reach: Reach, visitor: &Visitor) -> Markup {
    let (free, whom) = (gap.free, counted(gap.free, "device"));
    let approve = |remedy: &str, label: &str, asks: bool| {
        let question = (asks && free > 1).then(|| format!("Approve {remedy} for {whom}?"));
        let button = html! { button.small name="remedy" value=(remedy) { (label) } };
        html! { @if free > 0 { (form(&gap.id, "approve", reach, visitor, question, button)) } }
    };
    html! {
        div { @match &gap.advice {
            Some(Advice { model, remedy: Some(remedy), reason, .. }) => div.advice {
                div.head { p.grow { "A model (" (model) ") proposes " code { (remedy) } } (approve(remedy, &format!("Approve for {whom}"), remedy.starts_with("reboot:"))) }
                p { q { (reason) } }
            },
            Some(Advice { model, usable: true, reason, .. }) => div.advice { p { "A model (" (model) ") proposes no remedy: " q { (reason) } } },
            Some(Advice { model, reason, .. }) => div.advice { p { "No proposal from the model (" (model) "): " (reason) } },
            None => {},
        } }
        div { @for tally in &gap.approvals {
            div.head.outcome {
                p.grow {
                    (pill(Some(tally.outcome.as_str()), false)) " " code { (tally.remedy) } " on " (counted(tally.count, "device"))
                    @if let Some(reason) = tally.reason.as_ref().filter(|_| tally.outcome != Outcome::Approved) { ": " (sentence(reason)) }
                }
                @if tally.outcome.is_pending() { (form(&gap.id, "withdraw", reach, visitor, None, html! { button.small { "Withdraw" } })) }
            }
        } }
        @if !gap.remedies.is_empty() {
            details {
                summary { "Remedies" }
                @for remedy in &gap.remedies {
                    div.head.outcome {
                        p.grow { code { (remedy.id) } " " span.muted { (sentence(&remedy.does)) } }
                        (approve(&remedy.id.to_string(), "Approve", true))
                    }
                }
            }
        }
    }
}
