//! The table of devices, and the form that filters the page.

use maud::{Markup, html};
use trimtab_protocol::{api::Standing, status::Link, text::clipped, vitals::with_unit};

use super::{
    outdated,
    parts::{ago, commit, device_link, pill, sentence},
};
use crate::{
    devices::{DeviceView, Filter, STATUSES, describe},
    state::FleetSnapshot,
};

const ROWS: usize = 50;

pub fn search(filter: &Filter) -> Markup {
    let others = || filter.0.iter().filter(|(key, _)| key != "q" && key != "status");
    html! {
        form #filter role="search" action="/" {
            input #q type="search" name="q" value=[filter.get("q")] aria-label="Search" aria-keyshortcuts="/" autocomplete="off"
                placeholder="Search, label=value, disk over 90%";
            select name="status" aria-label="Status" {
                option value="" { "Any status" }
                @for (group, values) in STATUSES {
                    optgroup label=(group) { @for value in values { option selected[filter.get("status") == Some(value)] { (value) } } }
                }
            }
            noscript { button { "Filter" } }
            span.chips {
                @for (key, value) in others() {
                    input type="hidden" name=(key) value=(value);
                    a.label href=(filter.without(key, value).link("/")) title="Remove this filter" {
                        @match key.as_str() { "label" | "version" | "vital" => (clipped(value, 60)), "cause" | "gap" => { "one " (key) }, _ => { (key) " " (clipped(value, 60)) } }
                        " ×"
                    }
                }
            }
        }
    }
}

/// `from` is the number of rows to skip.
pub fn table(chosen: &[&DeviceView], snapshot: &FleetSnapshot, filter: &Filter, from: usize) -> Markup {
    let mut by_standing = Standing::ALL.map(|_| Vec::new());
    chosen.iter().for_each(|view| by_standing[view.standing as usize].push(*view));
    let (sorted, vitals) = (filter.arrange(by_standing.concat()), shown_vitals(filter));
    let (next, page) = (from.saturating_add(ROWS), |from: usize| {
        filter.with("from", &from.to_string()).link("/") + "#devices"
    });
    html! {
        section #devices {
            h2 { "Devices" a.aside href=(filter.link("/api/v1/devices.csv")) { "Export CSV" } }
            div.card.scroll { table.devices {
                thead { tr { @for title in ["Device", "Link", "Source", "Sync", "Health", "Commit", "Last report"] { th scope="col" { (title) } }
                    @for name in &vitals { (sorting_header(name, filter)) }
                } }
                @for view in sorted.iter().skip(from).take(ROWS) { (row(view, snapshot, filter, &vitals)) }
            } }
            nav.pages aria-label="Pages" {
                span.muted { (from.saturating_add(1).min(sorted.len())) "–" (next.min(sorted.len())) " of " (sorted.len()) }
                @if from > 0 { a href=(page(from.saturating_sub(ROWS))) { "Previous" } }
                @if next < sorted.len() { a href=(page(next)) { "Next" } }
            }
        }
    }
}

/// Those that the filter names, and the fullest disk.
fn shown_vitals(filter: &Filter) -> Vec<String> {
    let mut names = filter.vitals();
    names.retain(|name| name != "disk");
    names.insert(0, "disk".into());
    names
}

/// A second click turns the order round.
fn sorting_header(name: &str, filter: &Filter) -> Markup {
    let order = (filter.get("sort") == Some(name)).then(|| filter.get("order").unwrap_or("desc"));
    let unordered =
        filter.without("order", order.or(filter.get("order")).unwrap_or_default()).with("sort", name);
    let next = if order == Some("desc") { unordered.with("order", "asc") } else { unordered };
    html! {
        th scope="col" aria-sort=[order.map(|order| format!("{order}ending"))] {
            a href=(next.link("/") + "#devices") { (name) (order.map_or("", |order| if order == "asc" { " ↑" } else { " ↓" })) }
        }
    }
}

fn row(view: &DeviceView, snapshot: &FleetSnapshot, filter: &Filter, vitals: &[String]) -> Markup {
    let (device, inventory) = (describe(view, snapshot), &snapshot.repo.inventory);
    html! {
        tbody.device id={ "device-" (device.device) } {
            tr {
                td {
                    (device_link(&device.device))
                    @if device.retired { " " span.pill.none { "retired" } }
                    @if outdated::unmet_need(inventory, device.agent.as_deref(), device.standing).is_some() { " " (outdated::pill()) }
                    div.labels { @for (label, value) in &device.labels {
                        @let term = format!("{label}={value}");
                        a href=(filter.with("label", &term).link("/")) title=(term) tabindex="-1" { (clipped(value, 30)) }
                    } }
                }
                @for (_, value) in device.axes() { td { (pill(value, device.link != Link::Online)) } }
                td { (commit(device.commit.as_deref())) @if device.pin.is_some() { " " span.muted { "pinned" } } }
                td.when { (device.last_seen.map_or("never".into(), ago)) }
                @for name in vitals { td.muted[device.link != Link::Online] { (view.vital(name).map_or("–".into(), |value| with_unit(name, value))) } }
            }
            @if let Some(reason) = device.headline().filter(|_| device.standing != Standing::Retired) {
                tr.reason { td colspan=(7 + vitals.len()) { div { (sentence(reason)) } } }
            }
        }
    }
}
