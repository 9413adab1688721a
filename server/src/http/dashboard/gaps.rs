//! One gap: its score, the model's proposal, and an operator's buttons.

use maud::{Markup, html};
use trimtab_fleet::{resource::ResourceId, spec::Kind};
use trimtab_protocol::{
    api::{Advice, GapSummary, span},
    gap::Score,
    report::Outcome,
    text::counted,
};

use super::{
    parts::{pill, sentence},
    viewer::Viewer,
};
use crate::{auth::Permission, devices::Filter};

/// Whom a page's buttons are for.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Device(&'a str),
    All(&'a Filter),
}

/// `order` is `approve` or `withdraw`. A reader gets nothing.
pub fn form(
    gap: &str,
    order: &str,
    scope: Scope,
    viewer: &Viewer,
    question: Option<String>,
    buttons: Markup,
) -> Markup {
    let path = format!("/gaps/{gap}/{order}");
    let (action, name, value) = match scope {
        Scope::Device(device) => (path, "device", device),
        Scope::All(filter) => (filter.link(&path), "all", "true"),
    };
    html! {
        @if viewer.role.may(Permission::ApproveRemedies) {
            form method="post" action=(action) data-confirm=[question] {
                input type="hidden" name="csrf" value=(viewer.csrf);
                input type="hidden" name=(name) value=(value);
                (buttons)
            }
        }
    }
}

pub fn state(gap: &GapSummary) -> Markup {
    pill(Some(if gap.escalated { "escalated" } else { "failing" }), false)
}

pub fn total(score: Score) -> Markup {
    html! { span.score title=(score) { "score " strong { (score.total) } } }
}

pub fn parts(gap: &GapSummary) -> Markup {
    let Score { severity, age, repairs, devices, .. } = gap.score;
    let parts = [
        (format!("{} severity", gap.severity.as_str()), severity),
        (format!("{} old", span(gap.age_seconds.into())), age),
        (counted(gap.failed_repairs as usize, "failed repair"), repairs),
        ("spread".into(), devices),
    ];
    html! { p.parts { @for (what, points) in parts { span { (what) " " b { "+" (points) } } " " } } }
}

pub fn remedies(gap: &GapSummary, scope: Scope, viewer: &Viewer) -> Markup {
    let (free, whom) = (gap.free, counted(gap.free, "device"));
    let approve = |remedy: &str, label: &str, asks: bool| {
        let question = (asks && free > 1).then(|| format!("Approve {remedy} for {whom}?"));
        let button = html! { button.small name="remedy" value=(remedy) { (label) } };
        html! { @if free > 0 { (form(&gap.id, "approve", scope, viewer, question, button)) } }
    };
    let is_reboot = |remedy: &str| remedy.parse::<ResourceId>().is_ok_and(|id| id.kind() == Kind::Reboot);
    html! {
        div { @match &gap.advice {
            Some(Advice { model, remedy: Some(remedy), reason, .. }) => div.advice {
                div.head { p.grow { "A model (" (model) ") proposes " code { (remedy) } } (approve(remedy, &format!("Approve for {whom}"), is_reboot(remedy))) }
                p { q { (reason) } }
            },
            Some(Advice { model, usable: true, reason, .. }) => div.advice { p { "A model (" (model) ") proposes no remedy: " q { (reason) } } },
            Some(Advice { model, reason, .. }) => div.advice { p { "No proposal from the model (" (model) "): " (reason) } },
            None => {},
        } }
        div { @if let Some(next) = gap.next.as_ref().filter(|next| gap.advice.as_ref().and_then(|advice| advice.remedy.as_ref()) != Some(next)) {
            div.advice { div.head {
                p.grow { "Next by the fleet's record: " code { (next) } " (" (gap.record.get(next).map_or("not tried yet".into(), ToString::to_string)) ")" }
                (approve(next, &format!("Approve for {whom}"), true))
            } }
        } }
        div { @for tally in &gap.approvals {
            div.head.outcome {
                p.grow {
                    (pill(Some(tally.outcome.as_str()), false)) " " code { (tally.remedy) } " on " (counted(tally.count, "device"))
                    @if let Some(reason) = tally.reason.as_ref().filter(|_| tally.outcome != Outcome::Approved) { ": " (sentence(reason)) }
                }
                @if tally.outcome.is_pending() { (form(&gap.id, "withdraw", scope, viewer, None, html! { button.small { "Withdraw" } })) }
            }
        } }
        @if !gap.remedies.is_empty() {
            details {
                summary { "Remedies" }
                @for remedy in &gap.remedies {
                    div.head.outcome {
                        p.grow { code { (remedy.id) } " " span.muted { (sentence(&remedy.does)) @if let Some(record) = gap.record.get(remedy.id.as_str()) { "; " (record) } } }
                        (approve(remedy.id.as_str(), "Approve", true))
                    }
                }
            }
        }
    }
}
