//! Pieces that several pages use.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{Standing, TimelineEntry, span},
    report::EventKind,
    status::Drift,
    text::{clipped, short_commit},
};

use crate::clock::{date_and_time, iso, now};

const NAMED: usize = 4;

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

/// The page's script puts it into the reader's time zone.
pub fn time(time: i64) -> Markup {
    html! { time datetime=(iso(time)) { (date_and_time(time)) " UTC" } }
}

pub fn time_and_age(at: i64) -> Markup {
    html! { span.when { (time(at)) " " span.age { (ago(at)) } } }
}

/// The first few of `count` devices. `all` is a link to the rest.
pub fn names<'a>(devices: impl Iterator<Item = &'a str>, count: usize, all: Option<&str>) -> Markup {
    html! { p.names {
        @for device in devices.take(NAMED) { (device_link(device)) " " }
        @if count > NAMED { a.muted href=[all] { "and " (count - NAMED) " more" } }
    } }
}

/// Links to the newest page and to the next older one.
pub fn older_and_newest(older: Option<String>, newest: Option<String>) -> Markup {
    html! { nav.pages aria-label="Pages" {
        @if let Some(link) = newest { a href=(link) { "Newest" } }
        @if let Some(link) = older { a href=(link) { "Older" } }
    } }
}

pub fn commit(commit: Option<&str>) -> Markup {
    html! { @match commit { Some(commit) => code title=(commit) { (short_commit(commit)) }, None => span.muted { "none" } } }
}

/// Its style class and its name.
pub fn look(standing: Standing) -> (&'static str, &'static str) {
    match standing {
        Standing::Failing => ("bad", "Failing"),
        Standing::Silent => ("warn", "Silent"),
        Standing::Changing => ("busy", "Changing"),
        Standing::Well => ("good", "Well"),
        Standing::Retired => ("none", "Retired"),
    }
}

/// With `stale`, the value is old news and gets no colour.
pub fn pill(value: Option<&str>, stale: bool) -> Markup {
    let tone = match value {
        None | Some("withdrawn" | "awaited" | "cleared") => "none",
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

pub fn drift_outcome(drift: &Drift) -> Markup {
    pill(Some(if drift.repaired { "repaired" } else { "not repaired" }), false)
}

pub fn difference(drift: &Drift) -> Markup {
    html! { span.muted { "wanted " } (clipped(&drift.want, 400)) span.muted { ", found " } (clipped(&drift.have, 400)) }
}

pub fn recent_drift(entries: &[TimelineEntry]) -> Markup {
    html! { section #recent-drift {
        h2 { "Recent drift" }
        ul.card.rows.history {
            @for entry in entries { @if let EventKind::Drift(drift) = &entry.kind { li data-key={ (entry.device) " " (entry.time) } {
                (time_and_age(entry.time))
                div { (drift_outcome(drift)) " " code { (clipped(&drift.resource, 200)) } " on " (device_link(&entry.device)) ": " (difference(drift)) }
            } } }
            @if entries.is_empty() { li.muted.whole { "Nothing has changed on a device without a commit asking for it." } }
        }
    } }
}

/// Lines that came with a report or an event.
pub fn log_lines(lines: &[String]) -> Markup {
    html! { @for line in lines.iter().take(50) { (clipped(line, 400)) "\n" } }
}
