//! Pieces that both pages use.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{Standing, TimelineEntry, span},
    report::EventKind,
    status::Drift,
    text::{clipped, short_commit},
};

use crate::clock::now;

/// A reason, with its `backticks` set as code.
pub fn sentence(text: &str) -> Markup {
    html! {
        @for (index, part) in clipped(text, 600).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn device_link(id: &str) -> Markup {
    html! { a href={ "/devices/" (id) } { (id) } }
}

pub fn ago(time: i64) -> String {
    format!("{} ago", span(now() - time))
}

pub fn commit(commit: Option<&str>) -> Markup {
    html! { @match commit { Some(commit) => code title=(commit) { (short_commit(commit)) }, None => span.muted { "none" } } }
}

/// Its style class and its name.
pub fn look(standing: Standing) -> (&'static str, &'static str) {
    match standing {
        Standing::Failing => ("bad", "Need attention"),
        Standing::Silent => ("warn", "Silent"),
        Standing::Changing => ("busy", "Changing or waiting"),
        Standing::Well => ("good", "Well"),
        Standing::Retired => ("none", "Retired"),
    }
}

/// With `stale`, the value is old news and gets no colour.
pub fn pill(value: Option<&str>, stale: bool) -> Markup {
    let tone = match value {
        None | Some("withdrawn") => "none",
        Some("late" | "offline" | "never-seen" | "held" | "warning" | "no-effect" | "expired") => "warn",
        _ if stale => "none",
        Some("online" | "current" | "synced" | "healthy" | "repaired" | "done" | "helped" | "succeeded") => {
            "good"
        }
        Some("progressing" | "waiting" | "rolling" | "rebuilding" | "pending" | "approved" | "started") => {
            "busy"
        }
        Some(_) => "bad",
    };
    html! { span.pill.(tone) { (value.unwrap_or("unknown")) } }
}

pub fn drift_cells(drift: &Drift) -> Markup {
    html! {
        td { code { (clipped(&drift.resource, 200)) } }
        td.wraps { (clipped(&drift.want, 400)) }
        td.wraps { (clipped(&drift.have, 400)) }
        td { (pill(Some(if drift.repaired { "repaired" } else { "not repaired" }), false)) }
    }
}

pub fn drift_history(entries: &[TimelineEntry], with_device: bool) -> Markup {
    html! {
        section {
            h2 { "Recent drift" }
            @if entries.is_empty() {
                p.card.muted { "Nothing has changed on " (if with_device { "a" } else { "this" }) " device without a commit asking for it." }
            } @else {
                div.card.scroll { table {
                    thead { tr { th { "When" } @if with_device { th { "Device" } } th { "Resource" } th { "Wanted" } th { "Found" } th { "Outcome" } } }
                    tbody { @for entry in entries { @if let EventKind::Drift(drift) = &entry.kind { tr {
                        td.when { (ago(entry.time)) }
                        @if with_device { td { (device_link(&entry.device)) } }
                        (drift_cells(drift))
                    } } } }
                } }
            }
        }
    }
}
