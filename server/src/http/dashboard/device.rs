//! One device: what it should have against what it has, and what it has done.

use axum::{
    Extension,
    extract::{self, Path},
    response::Response,
};
use maud::{Markup, html};
use trimtab_protocol::{
    api::{Approval, Cause, DailyUsage, Device, DeviceDetail, Duplicate, GapSummary},
    gap::MOST_GAPS,
    status::Link,
    text::{clipped, size},
};

use super::{
    charts::columns,
    controls::Control,
    gaps::{self, Reach},
    layout::Section,
    logs, outdated,
    parts::{ago, commit, pill, sentence, time_and_age},
    tasks,
    timeline::{self, Paging, remedy_step},
    viewer::Viewer,
    vitals, wanted,
};
use crate::{
    clock::{DAY, now},
    devices::Filter,
    error::Result,
    order::Selection,
    query::{Query, USAGE_DAYS},
};

pub async fn page(
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<String>,
    extract::Query(paging): extract::Query<Paging>,
) -> Response {
    viewer.page(Section::Devices, id.clone(), move |query, viewer| body(query, viewer, &id, &paging)).await
}

fn body(query: &Query, viewer: &Viewer, id: &str, paging: &Paging) -> Result<Markup> {
    let DeviceDetail { device, usage, approvals, tasks: runs, .. } = query.device(id)?;
    // A score depends on the whole fleet.
    let all = query.devices();
    let own = all.within(&all.inventory().position(id).into_iter().collect());
    let gaps = query.gaps(&all, &own, MOST_GAPS)?.gaps;
    let need = outdated::unmet_need(&query.snapshot.repo.inventory, device.agent.as_deref(), device.standing);
    let is_awaited = device.cause.as_ref().is_some_and(|cause| cause.kind == Cause::AWAITED);
    Ok(html! {
        p.crumb { a href="/devices" { "Devices" } " /" }
        h1 { (id) @if device.retired { " " span.pill.none { "retired" } } }
        p.lead { @for (label, value) in &device.labels {
            @let term = format!("{label}={value}");
            a.label href=(Filter::default().with("label", &term).link("/devices")) { (term) }
        } }
        div { @if let Some(need) = need { p.banner { "This device needs a newer agent. " (outdated::explanation(need)) } } }
        div { @if outdated::may_skip_signatures(&query.snapshot.repo.inventory, device.agent.as_deref(), device.standing) {
            p.banner { "This device may not enforce the signatures. " (outdated::signatures_explanation(&query.snapshot.repo.inventory)) }
        } }
        div { @for warning in device.warnings.iter().take(20) { p.banner { (sentence(warning)) } } }
        div.pair #now {
            section { h2 { "Status" } dl.card { @for (axis, value) in device.axes() {
                @let value = if axis == "link" && is_awaited { Some(Cause::AWAITED) } else { value };
                (axis_row(axis, value, device.reasons.get(axis), device.link != Link::Online))
            } } }
            (facts(&device))
        }
        (slots(&device))
        (open_gaps(id, &gaps, &approvals, viewer))
        div { @if let Some(duplicate) = &device.duplicate { (other_machine(duplicate)) } }
        (tasks::section(&device, &query.tasks_of(id)?.tasks, &runs, viewer))
        (logs::sections(&device, viewer))
        (timeline::section(query, &device, is_awaited, paging)?)
        (wanted::section(&device, &query.wanted(id)?))
        (vitals::of_device(&device, &query.vitals(id)?))
        (data_used(&usage, &device))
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
                (gaps::remedies(gap, Reach::Device(id), viewer))
            } }
            @for Approval { gap, step, .. } in alone { li id={ "approval-" (step.approval) } { div.head {
                p.grow { (remedy_step(step)) }
                @let seen = Selection(vec![(id, step.approval.clone())]).seen();
                (Control { seen: Some(&seen), ..gaps::control(gap, "withdraw", &step.remedy, Reach::Device(id), "Withdraw") }.shown_to(viewer))
            } } }
        } } }
    }
}

fn axis_row(axis: &str, value: Option<&str>, reason: Option<&String>, stale: bool) -> Markup {
    html! { dt { (axis) } dd { (pill(value, stale)) @if let Some(reason) = reason { p { (sentence(reason)) } } } }
}

fn facts(device: &Device) -> Markup {
    html! {
        section { h2 { "Machine and versions" } dl.card {
            dt { "last report" }
            dd { (device.last_seen.map_or(html! { "never" }, time_and_age)) }
            @if let Some(wave) = &device.wave { dt { "wave" } dd { a href=(Filter::default().with("wave", wave).link("/devices")) { (wave) } } }
            @for (name, value) in device.facts.known() { dt { (name) } dd { (value) } }
            @if let Some(agent) = &device.agent { dt { "agent" } dd { (clipped(agent, 60)) } }
            @for (resource, version) in device.versions.iter().filter(|(name, _)| *name != "agent").take(200) {
                dt { (clipped(resource, 80)) } dd { (clipped(version, 80)) }
            }
        } }
    }
}

fn slots(device: &Device) -> Markup {
    html! {
        div { @if !device.slots.is_empty() { section #slots { h2 { "Operating system" } dl.card { @for slot in &device.slots {
            dt { "slot " (clipped(&slot.name, 60)) }
            dd {
                (slot.summary())
                @if let Some((arrived, total)) = slot.arrived_bytes.zip(slot.total_bytes) { " " progress value=(arrived) max=(total) {} }
            }
        } } } } }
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

fn data_used(usage: &[DailyUsage], device: &Device) -> Markup {
    let (today, total) =
        (now() / DAY, size(usage.iter().fold(0, |total, day| total.saturating_add(day.bytes))));
    let days = (0..USAGE_DAYS).rev().map(|age| {
        let bytes = usage.iter().find(|usage| usage.day / DAY == today - age).map_or(0, |usage| usage.bytes);
        (bytes, format!("{}, {age} days ago", size(bytes)))
    });
    html! {
        section #data { h2 { "Data used" } div.card {
            p.figure { strong { (total) } " in " (USAGE_DAYS) " days" }
            (columns(&total, &days.collect::<Vec<_>>(), [&format!("{USAGE_DAYS} days ago"), "today"]))
            p.note { "Pulls, apps, reports, logs and tunnels, without TCP and TLS." }
            @if let Some(data) = device.vitals.as_ref().and_then(|vitals| vitals.data) {
                p #budget { "Budget: " strong { (data) } }
                p.note { "By the device's own count of pulls and downloads. A download that does not fit waits." }
            }
        } }
    }
}
