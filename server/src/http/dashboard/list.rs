//! The table of devices.

use maud::{Markup, html};
use trimtab_protocol::{
    api::Standing,
    status::Link,
    text::{clipped, counted},
    vitals::with_unit,
};

use super::{
    outdated,
    parts::{ago, commit, device_link, pill, sentence},
};
use crate::{
    clock::iso,
    devices::{
        Cohorts, DeviceView, Filter, describe, search,
        sorting::{self, Ties},
    },
    error::Result,
    query::Query,
    state::FleetSnapshot,
};

const ROWS: usize = 50;
const PATH: &str = "/devices";
/// In the order of [`sorting::COLUMNS`].
const TITLES: [&str; sorting::COLUMNS.len()] =
    ["Device", "Link", "Source", "Sync", "Health", "Commit", "Agent", "Last report"];

pub fn first(query: &Query, chosen: &Cohorts, filter: &Filter, count: usize) -> Result<Markup> {
    let shown = &filter.page(chosen, Ties::ByStanding, 0..count);
    Ok(html! { section #devices {
        h2 { "Devices" @if chosen.count() > count { a.aside href=(filter.link(PATH)) { "All " (chosen.count()) } } }
        (table(query, shown, filter)?)
    } })
}

/// `from` is the number of rows to skip. Past the end, it gives the last page.
pub fn paged(query: &Query, chosen: &Cohorts, filter: &Filter, from: usize) -> Result<Markup> {
    let total = chosen.count();
    let start = if from < total { from } else { total.saturating_sub(1) / ROWS * ROWS };
    let (end, page) =
        (total.min(start + ROWS), |from: usize| filter.with("from", &from.to_string()).link(PATH));
    Ok(html! { section #devices {
        h2 { "Devices" a.aside href=(filter.link("/api/v1/devices.csv")) { "Export CSV" } }
        @if start != from && total > 0 { p.muted { "The list has only " (counted(total, "device")) ", so this is its last page." } }
        (table(query, &filter.page(chosen, Ties::ByStanding, start..end), filter)?)
        @if total > 0 { nav.pages aria-label="Pages" {
            span.muted { (start + 1) "–" (end) " of " (total) }
            @if start > 0 { a href=(page(start.saturating_sub(ROWS))) { "Previous" } }
            @if end < total { a href=(page(end)) { "Next" } }
        } }
    } })
}

fn table(query: &Query, shown: &[DeviceView], filter: &Filter) -> Result<Markup> {
    let (snapshot, vitals) = (&query.snapshot, shown_vitals(filter));
    let mut pending = if filter.get("q").is_some() { query.pending()? } else { Vec::new() };
    pending.retain(|own| search::finds_request(filter.get("q").unwrap_or_default(), own));
    Ok(html! {
        @if !pending.is_empty() { p.card.found #found {
            "Not in the fleet yet: "
            a href=(Filter::default().with("q", filter.get("q").unwrap_or_default()).link("/enrolments")) {
                (pending[0].enrolment.device) @if pending.len() > 1 { " and " (pending.len() - 1) " more" }
            }
            " asked to join."
        } }
        @if shown.is_empty() { p.card.muted {
            @if snapshot.repo.inventory.commit.is_none() { "The server has not read the repo yet." }
            @else if snapshot.repo.inventory.devices.is_empty() { "The inventory is empty. Add " code { "devices/ID.toml" } " and push." }
            @else { "No device matches." }
        } } @else { div.card.scroll { table.devices {
            thead { tr {
                @for (name, title) in sorting::COLUMNS.into_iter().zip(TITLES) { (sorting_header(name, title, filter)) }
                @for name in &vitals { (sorting_header(name, name, filter)) }
            } }
            @for view in shown { (row(view, snapshot, filter, &vitals)) }
        } } }
    })
}

/// Those that the filter names, and the fullest disk.
fn shown_vitals(filter: &Filter) -> Vec<String> {
    let mut names = filter.vitals();
    names.retain(|name| name != "disk");
    names.insert(0, "disk".into());
    names
}

/// A second click turns the order round.
fn sorting_header(name: &str, title: &str, filter: &Filter) -> Markup {
    let order = filter.sorting().filter(|(own, _)| *own == name).map(|(_, order)| order);
    let usual = filter.without_any("order").with("sort", name);
    let next = match order.filter(|order| *order == sorting::usual_order(name)) {
        Some(order) => usual.with("order", if order == "asc" { "desc" } else { "asc" }),
        None => usual,
    };
    html! {
        th scope="col" aria-sort=[order.map(|order| format!("{order}ending"))] {
            a href=(next.link(PATH)) { (title) (order.map_or("", |order| if order == "asc" { " ↑" } else { " ↓" })) }
        }
    }
}

fn row(view: &DeviceView, snapshot: &FleetSnapshot, filter: &Filter, vitals: &[String]) -> Markup {
    let (device, inventory) = (describe(view, snapshot), &snapshot.repo.inventory);
    let axes = device
        .axes()
        .map(|(axis, value)| if axis == "link" && view.is_excused { Some("awaited") } else { value });
    html! {
        tbody.device id={ "device-" (device.device) } {
            tr {
                td {
                    (device_link(&device.device))
                    @if device.retired { " " span.pill.none { "retired" } }
                    @if outdated::unmet_need(inventory, device.agent.as_deref(), device.standing).is_some() { " " (outdated::pill()) }
                    div.labels { @for (label, value) in &device.labels {
                        @let term = format!("{label}={value}");
                        a href=(filter.with("label", &term).link(PATH)) title=(term) tabindex="-1" { (clipped(value, 30)) }
                    } }
                }
                @for value in axes { td { (pill(value, device.link != Link::Online)) } }
                td { (commit(device.commit.as_deref())) @if device.pin.is_some() { " " span.muted { "pinned" } } }
                td.muted { (clipped(device.agent.as_deref().unwrap_or("–"), 16)) }
                td.when title=[device.last_seen.map(iso)] { (device.last_seen.map_or("never".into(), ago)) }
                @for name in vitals { td.muted[device.link != Link::Online] data-name=(name) { (view.vital(name).map_or("–".into(), |value| with_unit(name, value))) } }
            }
            @if let Some(reason) = device.headline().filter(|_| device.standing != Standing::Retired) {
                tr.reason { td colspan=(TITLES.len() + vitals.len()) { div { (sentence(reason)) } } }
            }
        }
    }
}
