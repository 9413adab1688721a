//! One device: what it should have against what it has, and what it has done.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Path, State},
    response::Response,
};
use maud::{Markup, html};
use trimtab_protocol::{
    api::{Approval, DailyUsage, Device, DeviceDetail, Duplicate, GapSummary, TimelineEntry},
    gap::MOST_GAPS,
    report::{EventKind, Outcome, RemedyStep},
    status::Link,
    text::{clipped, size},
};

use super::{
    charts::columns,
    gaps::{self, Scope},
    layout::show,
    logs, outdated,
    parts::{ago, commit, drift_cells, drift_history, pill, sentence},
    tasks,
    viewer::Viewer,
    vitals,
};
use crate::{
    clock::{DAY, now},
    devices::Filter,
    error::Result,
    http::operator::OperatorService,
    query::{Query, USAGE_DAYS},
    state::FleetSnapshot,
};

const DRIFT: u32 = 20;
const EVENTS: usize = 60;

pub async fn page(
    State(service): State<Arc<OperatorService>>,
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<String>,
) -> Response {
    service.query(move |query| show(&id, &query.snapshot, &viewer, body(query, &viewer, &id))).await
}

fn body(query: &Query, viewer: &Viewer, id: &str) -> Result<Markup> {
    let DeviceDetail { device, events, usage, approvals, tasks: runs, .. } = query.device(id)?;
    // A score depends on the whole fleet.
    let all = if device.gaps.is_empty() { Vec::new() } else { query.devices() };
    let gaps = query.gaps(&all, |view| view.id == id, MOST_GAPS)?.gaps;
    let drift = query.local_drift(Some(id), DRIFT)?;
    let history = query.vitals(id)?;
    let need = outdated::unmet_need(&query.snapshot.repo.inventory, device.agent.as_deref(), device.standing);
    Ok(html! {
        p.crumb { a href="/" { "Fleet" } " /" }
        h1 { (id) @if device.retired { " " span.pill.none { "retired" } } }
        p.lead { @for (label, value) in &device.labels {
            @let term = format!("{label}={value}");
            a.label href=(Filter::default().with("label", &term).link("/")) { (term) }
        } }
        div { @if let Some(need) = need { p.banner { "This device needs a newer agent. " (outdated::explanation(need)) } } }
        div { @for warning in device.warnings.iter().take(20) { p.banner { (sentence(warning)) } } }
        div.pair {
            section { h2 { "Status" } dl.card {
                @for (axis, value) in device.axes() { (axis_row(axis, value, device.reasons.get(axis), device.link != Link::Online)) }
            } }
            (facts(&device))
        }
        div { (open_gaps(id, &gaps, &approvals, viewer)) }
        div { @if let Some(duplicate) = &device.duplicate { (other_machine(duplicate)) } }
        (comparison(&device, &query.snapshot))
        div { (tasks::section(&device, &runs, viewer)) }
        (logs::sections(&device, viewer))
        div { (vitals::of_device(&device, &history)) }
        div.pair.uneven { (timeline(&events)) (data_used(&usage)) }
        (drift_history(&drift, false))
    })
}

/// An approval is shown by itself where its gap is not, as on a device that has gone silent.
fn open_gaps(id: &str, open: &[GapSummary], approvals: &[Approval], viewer: &Viewer) -> Markup {
    let is_alone = |own: &&Approval| {
        own.step.outcome.is_pending() && open.iter().all(|gap| gap.resource != own.step.resource)
    };
    let alone: Vec<_> = approvals.iter().filter(is_alone).collect();
    html! {
        @if !open.is_empty() || !alone.is_empty() { section #gaps { h2 { "Gaps" } ul.card.rows {
            @for gap in open { li id={ "gap-" (gap.id) } {
                div.head { (gaps::state(gap)) p.grow { (sentence(&gap.reason)) } (gaps::total(gap.score)) }
                (gaps::parts(gap))
                (gaps::remedies(gap, Scope::Device(id), viewer))
            } }
            @for Approval { gap, step, .. } in alone { li { div.head {
                p.grow { (remedy_step(step)) }
                (gaps::form(gap, "withdraw", Scope::Device(id), viewer, None, html! { button.small { "Withdraw" } }))
            } } }
        } } }
    }
}

fn remedy_step(step: &RemedyStep) -> Markup {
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

fn axis_row(axis: &str, value: Option<&str>, reason: Option<&String>, stale: bool) -> Markup {
    html! { dt { (axis) } dd { (pill(value, stale)) @if let Some(reason) = reason { p { (sentence(reason)) } } } }
}

fn facts(device: &Device) -> Markup {
    html! {
        section { h2 { "Machine and versions" } dl.card {
            dt { "last report" }
            dd { (device.last_seen.map_or("never".into(), ago)) }
            @if let Some(wave) = &device.wave { dt { "wave" } dd { a href=(Filter::default().with("wave", wave).link("/")) { (wave) } } }
            @for (name, value) in device.facts.known() { dt { (name) } dd { (value) } }
            @if let Some(agent) = &device.agent { dt { "agent" } dd { (clipped(agent, 60)) } }
            @for (resource, version) in device.versions.iter().filter(|(name, _)| *name != "agent").take(200) {
                dt { (clipped(resource, 80)) } dd { (clipped(version, 80)) }
            }
        } }
    }
}

fn other_machine(Duplicate { status, last_seen, facts }: &Duplicate) -> Markup {
    let axes = [
        ("source", status.source.as_str()),
        ("sync", status.sync.as_str()),
        ("health", status.health.as_str()),
    ];
    html! {
        section { h2 { "The other machine with this identity" } dl.card {
            @for (axis, value) in axes { (axis_row(axis, Some(value), status.reasons.get(axis), false)) }
            dt { "commit" } dd { (commit(status.commit.as_deref())) }
            dt { "last report" } dd { (ago(*last_seen)) }
            @for (name, value) in facts.known() { dt { (name) } dd { (value) } }
        } }
    }
}

fn comparison(device: &Device, snapshot: &FleetSnapshot) -> Markup {
    let (inventory, has) = (&snapshot.repo.inventory, device.commit.as_deref());
    let wanted = device.pin.as_deref().or(inventory.commit.as_deref());
    let subject = |hash: Option<&str>| {
        let releases = snapshot.rollout.iter().flat_map(|rollout| rollout.releases());
        releases
            .filter(|release| hash.is_some_and(|hash| release.commit.starts_with(hash)))
            .map(|release| clipped(&release.subject, 80))
            .next()
    };
    let is_met = wanted.zip(has).is_some_and(|(wanted, has)| has.starts_with(wanted));
    html! {
        section { h2 { "Wants against has" } div.card.scroll { table {
            thead { tr { @for title in ["Resource", "Wants", "Has", "Outcome"] { th scope="col" { (title) } } } }
            tbody {
                tr {
                    td { (if device.pin.is_some() { "pinned commit" } else { "commit" }) }
                    @for hash in [wanted, has] { td.wraps { (commit(hash)) " " (subject(hash).unwrap_or_default()) } }
                    td { @if is_met { span.pill.good { "same" } } @else { span.pill.none { "differs" } } }
                }
                @for drift in device.drift.iter().filter(|drift| !drift.repaired).take(100) { tr { (drift_cells(drift)) } }
            }
        } } }
    }
}

fn data_used(usage: &[DailyUsage]) -> Markup {
    let (today, total) =
        (now() / DAY, size(usage.iter().fold(0, |total, day| total.saturating_add(day.bytes))));
    let days = (0..USAGE_DAYS).rev().map(|age| {
        let bytes = usage.iter().find(|usage| usage.day / DAY == today - age).map_or(0, |usage| usage.bytes);
        (bytes, format!("{}, {age} days ago", size(bytes)))
    });
    html! {
        section { h2 { "Data used" } div.card {
            p.figure { strong { (total) } " in " (USAGE_DAYS) " days" }
            (columns(&total, &days.collect::<Vec<_>>(), [&format!("{USAGE_DAYS} days ago"), "today"]))
            p.note { "Pulls, apps, reports, logs and tunnels, without TCP and TLS." }
        } }
    }
}

fn timeline(events: &[TimelineEntry]) -> Markup {
    let rows = events.iter().filter_map(|entry| {
        let (what, detail) = match &entry.kind {
            EventKind::Commit { commit: id } => (html! { strong { "took commit" } }, commit(Some(id))),
            EventKind::Status { value, reason, .. } => (pill(Some(&clipped(value, 20)), false), sentence(reason.as_deref().unwrap_or_default())),
            EventKind::Action(action) => (
                html! { (clipped(&action.verb, 40)) },
                html! {
                    code { (clipped(&action.resource, 200)) }
                    @if !action.ok { " " (pill(Some("failed"), false)) " " (sentence(action.error.as_deref().unwrap_or_default())) }
                },
            ),
            EventKind::Remedy(step) => (html! { strong { "remedy" } }, remedy_step(step)),
            EventKind::Task(step) => (html! { strong { "task" } }, task_step(step)),
            EventKind::Log { resource, lines } => (
                html! { "log" },
                html! { details { summary { code { (clipped(resource, 200)) } " as it failed" } pre.output { (logs::text(lines)) } } },
            ),
            EventKind::Drift(_) | EventKind::Unknown => return None,
        };
        Some(html! { tr { td.when { (ago(entry.time)) } td { (what) } td.wide { (detail) } } })
    });
    html! {
        section { h2 { "Timeline" }
            @if events.is_empty() { p.card.muted { "Nothing has happened yet." } }
            @else { div.card.scroll.tall tabindex="0" { table { tbody { @for row in rows.take(EVENTS) { (row) } } } } }
        }
    }
}
