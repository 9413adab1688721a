//! What has happened to a device, newest first.

use maud::{Markup, html};
use serde::Deserialize;
use trimtab_protocol::{
    api::{Device, TimelineEntry},
    report::{EventKind, Outcome, RemedyStep},
    status::{Cause, Link},
    text::{clipped, counted},
};

use super::parts::{
    commit, difference, drift_outcome, log_lines, older_and_newest, pill, sentence, time, time_and_age,
};
use crate::{
    devices::Filter,
    error::Result,
    query::{Fold, History, HistoryRow, Query},
};

const ROWS: usize = 30;
/// Of the events in one row. The rest are on the pages that are not folded.
const UNFOLDED: usize = 20;

#[derive(Deserialize)]
pub struct Paging {
    cursor: Option<i64>,
    #[serde(default)]
    unfolded: bool,
}

impl Paging {
    fn link(&self, id: &str) -> String {
        let terms = [
            ("unfolded", self.unfolded.then(|| true.to_string())),
            ("cursor", self.cursor.map(|cursor| cursor.to_string())),
        ];
        let terms = terms.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        Filter(terms.collect()).link(&format!("/devices/{id}")) + "#timeline"
    }
}

pub fn section(query: &Query, device: &Device, is_awaited: bool, paging: &Paging) -> Result<Markup> {
    let (id, &Paging { cursor, unfolded }) = (&device.device, paging);
    let History { rows, next } = query.history(id, !unfolded, cursor, ROWS)?;
    let away_since =
        device.last_seen.filter(|_| device.link == Link::Offline && !is_awaited && cursor.is_none());
    let page = |cursor| Paging { cursor, unfolded }.link(id);
    Ok(html! { section #timeline {
        h2 { "Timeline" a.aside href=(Paging { cursor: None, unfolded: !unfolded }.link(id)) { (if unfolded { "Fold repeats" } else { "Every event" }) } }
        ul.card.rows.history {
            @if let Some(since) = away_since { li #away { (time_and_age(since)) div { (pill(Some("offline"), false)) " last heard, and not back since" } } }
            @for row in &rows { @match row {
                HistoryRow::Events(fold) => li id={ "event-" (fold.number) } { (time_and_age(fold.time())) div { (folded(fold, id)) } },
                HistoryRow::Order(order) => li id={ "order-" (order.number) } { (time_and_age(order.when)) div { strong { (order.who) } ": " (order.what) } },
            } }
            @if rows.is_empty() && away_since.is_none() { li.muted.whole { "Nothing has happened yet." } }
        }
        (older_and_newest(next.map(|next| page(Some(next))), cursor.map(|_| page(None))))
    } })
}

fn folded(fold: &Fold, id: &str) -> Markup {
    let (shown, rest) = match fold.commit() {
        Some(_) => (&fold.events[0], &fold.events[1..]),
        None => (fold.last(), &fold.events[..fold.events.len() - 1]),
    };
    let actions = rest.iter().filter(|entry| matches!(entry.kind, EventKind::Action(_))).count();
    html! {
        (event(shown))
        @if !rest.is_empty() { details {
            summary {
                @if fold.commit().is_some() && actions == 0 { "Details" }
                @else if fold.commit().is_some() { (counted(actions, "change")) }
                @else { (fold.events.len()) " times since " (time(fold.events[0].time)) }
            }
            @for entry in rest.iter().rev().take(UNFOLDED) { div.names.step { span.when { (time(entry.time)) } " " (event(entry)) } }
            @if rest.len() > UNFOLDED {
                p.names { a href=(Paging { cursor: Some(fold.last_number), unfolded: true }.link(id)) { "and " (rest.len() - UNFOLDED) " more" } }
            }
        } }
    }
}

fn event(entry: &TimelineEntry) -> Markup {
    html! { @match &entry.kind {
        EventKind::Commit { commit: id } => { strong { "took commit " } a href={ "/rollouts/" (clipped(id, 64)) } { (commit(Some(id))) } },
        EventKind::Status { axis, value, .. } if axis == "link" && value == Link::Offline.as_str() => { (pill(Some(value), false)) " last heard before an outage" },
        EventKind::Status { value, reason, .. } => { (pill(Some(&clipped(value, 20)), false)) " " (sentence(reason.as_deref().unwrap_or_default())) },
        EventKind::Boot => strong { "booted" },
        EventKind::Drift(drift) => {
            @if drift.cause == Cause::Local { (drift_outcome(drift)) } @else { span.muted { "after a commit," } }
            " " code { (clipped(&drift.resource, 200)) } ": " (difference(drift))
        },
        EventKind::Action(action) => {
            (clipped(&action.verb, 40)) " " code { (clipped(&action.resource, 200)) }
            @if !action.ok { " " (pill(Some("failed"), false)) " " (sentence(action.error.as_deref().unwrap_or_default())) }
        },
        EventKind::Remedy(step) => { strong { "remedy " } (remedy_step(step)) },
        EventKind::Task(step) => { strong { "task " } (task_step(step)) },
        EventKind::Log { resource, lines } => details { summary { "The log of " code { (clipped(resource, 200)) } " as it failed" } pre.output { (log_lines(lines)) } },
        EventKind::Request { what, by } => { strong { (by) } " asked to " (clipped(what, 400)) },
        EventKind::Unknown => {},
    } }
}

pub fn remedy_step(step: &RemedyStep) -> Markup {
    let is_approval = step.outcome == Outcome::Approved;
    html! {
        (pill(Some(step.outcome.as_str()), false)) " " code { (clipped(&step.remedy, 200)) } " for " code { (clipped(&step.resource, 200)) }
        @if let Some(approver) = step.approved_by.as_ref().filter(|_| is_approval) { ", by " (approver) }
        @match (step.proposed_by.as_ref().filter(|_| is_approval), &step.reason) {
            (Some(model), Some(reason)) => { ". A model (" (model) ") proposed it: " q { (reason) } },
            (_, Some(reason)) => { ": " (sentence(reason)) },
            (_, None) => {},
        }
    }
}

fn task_step(step: &RemedyStep) -> Markup {
    let word = if step.outcome == Outcome::Approved { "pending" } else { step.outcome.as_str() };
    html! {
        (pill(Some(word), false)) " " code { (clipped(step.task().unwrap_or_default(), 80)) }
        @for (name, value) in step.parameters.iter().take(8) { " " code { (clipped(name, 80)) "=" (clipped(value, 100)) } }
        @if let Some(operator) = step.approved_by.as_ref().filter(|_| step.outcome == Outcome::Approved) { ", by " (operator) }
        @if let Some(reason) = &step.reason { ": " (sentence(reason)) }
        @if let Some(output) = &step.output { details { summary { "Output" } pre.output { (output) } } }
    }
}
