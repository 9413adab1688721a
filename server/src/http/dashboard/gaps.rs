//! One gap: its score, the model's proposal, and an operator's buttons.

use maud::{Markup, html};
use trimtab_fleet::{resource::ResourceId, spec::Kind};
use trimtab_protocol::{
    api::{Advice, ApprovalTally, GapSummary, span},
    gap::Score,
    report::Outcome,
    text::counted,
};

use super::{
    controls::Control,
    parts::{pill, sentence, time},
    viewer::Viewer,
};
use crate::{auth::Permission, devices::Filter};

/// Whom a page's buttons are for.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Device(&'a str),
    All(&'a Filter),
}

/// `verb` is `approve` or `withdraw`.
pub fn control<'a>(gap: &str, verb: &str, remedy: &'a str, reach: Reach<'a>, label: &str) -> Control<'a> {
    let path = format!("/gaps/{gap}/{verb}");
    let (action, whom) = match reach {
        Reach::Device(device) => (path, ("device", device)),
        Reach::All(filter) => (filter.link(&path), ("all", "true")),
    };
    Control {
        fields: vec![whom, ("remedy", remedy)],
        ..Control::new(Permission::ApproveRemedies, action, label)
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

pub fn remedies(gap: &GapSummary, reach: Reach, viewer: &Viewer) -> Markup {
    let whom = counted(gap.free, "device");
    let approve = |remedy: &str, is_proposal: bool| {
        let is_reboot = remedy.parse::<ResourceId>().is_ok_and(|id| id.kind() == Kind::Reboot);
        let does = gap.remedies.iter().find(|own| own.id.as_str() == remedy).map_or("", |own| &own.does);
        let question = match is_reboot {
            true => Some(format!("This reboots {whom}. Approve {remedy}?")),
            false => (gap.free > 1).then(|| format!("{remedy} {does}. Approve it for {whom}?")),
        };
        let label =
            if is_proposal && gap.free > 0 { format!("Approve for {whom}") } else { "Approve".into() };
        let control = control(&gap.id, "approve", remedy, reach, &label);
        Control { seen: Some(&gap.seen), question, is_enabled: gap.free > 0, ..control }.shown_to(viewer)
    };
    let withdraw = |tally: &ApprovalTally| {
        let mut control = control(&gap.id, "withdraw", &tally.remedy, reach, "Withdraw");
        control.fields.push(("outcome", tally.outcome.as_str()));
        Control { seen: Some(&tally.seen), ..control }.shown_to(viewer)
    };
    html! {
        div { @match &gap.advice {
            Some(Advice { model, remedy: Some(remedy), reason, .. }) => div.advice {
                div.head { p.grow { "A model (" (model) ") proposes " code { (remedy) } } (approve(remedy, true)) }
                p { q { (reason) } }
            },
            Some(Advice { model, usable: true, reason, .. }) => div.advice { p { "A model (" (model) ") proposes no remedy: " q { (reason) } } },
            Some(Advice { model, reason, .. }) => div.advice { p { "No proposal from the model (" (model) "): " (reason) } },
            None => {},
        } }
        div { @if let Some(next) = gap.next.as_ref().filter(|next| gap.advice.as_ref().and_then(|advice| advice.remedy.as_ref()) != Some(next)) {
            div.advice { div.head {
                p.grow { "Next by the fleet's record: " code { (next) } " (" (gap.record.get(next).map_or("not tried yet".into(), ToString::to_string)) ")" }
                (approve(next, true))
            } }
        } }
        div { @for tally in &gap.approvals {
            div.head.outcome data-key={ (tally.outcome.as_str()) " " (tally.remedy) } {
                p.grow {
                    // The gap is open, so what has helped has not lasted.
                    @if tally.outcome == Outcome::Helped { span.pill.none { "helped last time" } } @else { (pill(Some(tally.outcome.as_str()), false)) }
                    " " code { (tally.remedy) } " on " (counted(tally.count, "device")) span.muted { ", approved " (time(tally.time)) }
                    @if let Some(reason) = tally.reason.as_ref().filter(|_| tally.outcome != Outcome::Approved) { ": " (sentence(reason)) }
                }
                @if tally.outcome.is_pending() { (withdraw(tally)) }
            }
        } }
        @if !gap.remedies.is_empty() {
            details {
                summary { "Remedies" }
                @for remedy in &gap.remedies {
                    div.head.outcome data-key=(remedy.id) {
                        p.grow { code { (remedy.id) } " " span.muted { (sentence(&remedy.does)) @if let Some(record) = gap.record.get(remedy.id.as_str()) { "; " (record) } } }
                        (approve(remedy.id.as_str(), false))
                    }
                }
            }
        }
    }
}
