//! `trimtab status ID`: one device, as its page shows it.

use anyhow::Result;
use reqwest::Method;
use trimtab_fleet::text::{short_commit, size, span};
use trimtab_protocol::{
    api::{Device, DeviceDetail, GapListing},
    report::{EventKind, RemedyStep},
};

use crate::{
    client::{self, Client},
    gap, task,
    terminal::say_json,
};

const EVENTS: usize = 15;

fn row(label: &str, text: impl std::fmt::Display) {
    say!("{label:13} {text}");
}

fn with(start: impl std::fmt::Display, reason: Option<&String>) -> String {
    reason.map_or(start.to_string(), |reason| format!("{start}: {reason}"))
}

fn commit(device: &Device, tip: Option<&str>) -> String {
    let own = device.commit.as_deref().map_or("none", short_commit);
    let pin = device.pin.as_ref().map(|pin| format!(", pinned to {}", short_commit(pin))).unwrap_or_default();
    match tip.map(short_commit) {
        Some(tip) if device.at_tip => format!("{own} (tip {tip}, the same){pin}"),
        Some(tip) => format!("{own} (tip {tip}, which differs){pin}"),
        None => format!("{own}{pin}"),
    }
}

fn event(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::Commit { commit } => format!("took commit {}", short_commit(commit)),
        EventKind::Drift(drift) => {
            let outcome = if drift.repaired { "repaired" } else { "drift on" };
            format!("{outcome} {}: wanted {}, found {}", drift.resource, drift.want, drift.have)
        }
        EventKind::Action(action) => with(
            format_args!("{} {}{}", action.verb, action.resource, if action.ok { "" } else { " failed" }),
            action.error.as_ref(),
        ),
        EventKind::Remedy(RemedyStep { resource, remedy, outcome, reason, .. }) => {
            with(format_args!("remedy {remedy} for {resource}: {}", outcome.as_str()), reason.as_ref())
        }
        EventKind::Task(step) => {
            with(format_args!("{} {}", step.resource, step.outcome.as_str()), step.reason.as_ref())
        }
        EventKind::Log { resource, lines } => format!("{resource} logged: {}", lines.last()?),
        EventKind::Status { axis, value, reason } => {
            with(format_args!("{axis} became {value}"), reason.as_ref())
        }
        EventKind::Boot => "booted".into(),
        EventKind::Request { what, by } => format!("{by} asked to {what}"),
        EventKind::Unknown => return None,
    })
}

fn print_standing(device: &Device, tip: Option<&str>, ago: impl Fn(i64) -> String) {
    row("device", format_args!("{} ({})", device.device, device.standing.as_str()));
    let labels: Vec<_> = device.labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
    Some(labels.join(" "))
        .filter(|labels| !labels.is_empty())
        .into_iter()
        .for_each(|labels| row("labels", labels));
    row("commit", commit(device, tip));
    for (axis, value) in device.axes() {
        row(axis, with(value.unwrap_or("unknown"), device.reasons.get(axis)));
    }
    device.warnings.iter().for_each(|warning| row("warning", warning));
    row("last report", device.last_seen.map_or("never".into(), ago));
    device.wave.iter().for_each(|wave| row("wave", wave));
    device.facts.known().for_each(|(name, value)| row(name, value));
    device.agent.iter().for_each(|version| row("agent", version));
    for (resource, version) in device.versions.iter().filter(|(name, _)| *name != "agent") {
        row("version", format_args!("{resource} {version}"));
    }
    device.slots.iter().for_each(|slot| row("slot", format_args!("{}: {}", slot.name, slot.summary())));
    for drift in device.drift.iter().filter(|drift| !drift.repaired) {
        row("drift", format_args!("{}: wants {}, has {}", drift.resource, drift.want, drift.have));
    }
}

pub fn run(client: &Client, id: &str, as_json: bool) -> Result<()> {
    let answer = client.ask(Method::GET, &["devices", id], &[])?;
    if as_json {
        say_json(&answer);
        return Ok(());
    }
    let DeviceDetail { device, events, usage, tip, tasks, .. } = client::read(answer)?;
    let now = jiff::Timestamp::now().as_second();
    let ago = |time: i64| format!("{} ago", span(now.saturating_sub(time)));
    print_standing(&device, tip.as_deref(), ago);
    row(
        "data used",
        format_args!(
            "{} in 30 days",
            size(usage.iter().fold(0, |total, day| total.saturating_add(day.bytes)))
        ),
    );
    if let Some(vitals) = &device.vitals {
        say!("");
        row("vitals", format_args!("sent {}", vitals.time.map_or("at an unknown time".into(), ago)));
        vitals.summary(now).iter().for_each(|(label, text)| row(label, text));
    }
    if let Some(offers) = device.offers.as_ref().filter(|offers| **offers != Default::default()) {
        say!("");
        for offer in &offers.tasks {
            row("task", format_args!("{} {}", offer.name, offer.does));
            for run in tasks.iter().filter(|run| run.task == offer.name) {
                row("", format_args!("asked for {}: {}", ago(run.time), task::describe(run)));
            }
        }
        Some(offers.logs.join(", "))
            .filter(|logs| !logs.is_empty())
            .into_iter()
            .for_each(|logs| row("logs", logs));
        offers.tunnels.iter().for_each(|(name, port)| row("tunnel", format_args!("{name}, to port {port}")));
    }
    if !device.gaps.is_empty() {
        let mut listing: GapListing = client::read(client.ask(Method::GET, &["gaps"], &[("q", id)])?)?;
        listing.gaps.retain(|gap| device.gaps.iter().any(|own| own.id == gap.id));
        listing.count = listing.gaps.len();
        say!("");
        gap::print(&listing, usize::MAX);
    }
    for (service, lines) in &device.logs {
        say!("");
        say!(
            "Last lines of {service}{}:",
            device.logs_time.get(service).map(|time| format!(", read {}", ago(*time))).unwrap_or_default()
        );
        lines.iter().for_each(|line| say!("  {line}"));
    }
    say!("");
    for (time, line) in events.iter().filter_map(|entry| Some((entry.time, event(&entry.kind)?))).take(EVENTS)
    {
        row(&ago(time), line);
    }
    Ok(())
}
