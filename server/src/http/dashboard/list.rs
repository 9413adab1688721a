//! The table of devices, and the form that filters the page.

use maud::{Markup, html};
use trimtab_protocol::{
    api::{Device, Standing},
    status::Link,
    text::clipped,
};

use super::{
    outdated,
    parts::{ago, commit, device_link, pill, sentence},
};
use crate::{
    devices::{DeviceView, Filter, STATUSES, describe},
    inventory::Inventory,
    state::FleetSnapshot,
};

const ROWS: usize = 50;

pub fn search(filter: &Filter) -> Markup {
    let others = || filter.0.iter().filter(|(key, _)| key != "q" && key != "status");
    html! {
        form #filter role="search" action="/" {
            input #q type="search" name="q" value=[filter.get("q")] aria-label="Search" aria-keyshortcuts="/" autocomplete="off"
                placeholder="Search, or label=value";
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
                        @match key.as_str() { "label" | "version" => (clipped(value, 60)), "cause" | "gap" => { "one " (key) }, _ => { (key) " " (clipped(value, 60)) } }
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
    let sorted = by_standing.concat();
    let (next, page) = (from.saturating_add(ROWS), |from: usize| {
        filter.with("from", &from.to_string()).link("/") + "#devices"
    });
    html! {
        section #devices {
            h2 { "Devices" a.aside href=(filter.link("/api/v1/devices.csv")) { "Export CSV" } }
            div.card.scroll { table.devices {
                thead { tr { @for title in ["Device", "Link", "Source", "Sync", "Health", "Commit", "Last report"] { th scope="col" { (title) } } } }
                @for view in sorted.iter().skip(from).take(ROWS) { (row(&describe(view, snapshot), &snapshot.repo.inventory, filter)) }
            } }
            nav.pages aria-label="Pages" {
                span.muted { (from.saturating_add(1).min(sorted.len())) "–" (next.min(sorted.len())) " of " (sorted.len()) }
                @if from > 0 { a href=(page(from.saturating_sub(ROWS))) { "Previous" } }
                @if next < sorted.len() { a href=(page(next)) { "Next" } }
            }
        }
    }
}

fn row(device: &Device, inventory: &Inventory, filter: &Filter) -> Markup {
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
            }
            @if let Some(reason) = device.headline().filter(|_| device.standing != Standing::Retired) {
                tr.reason { td colspan="7" { div { (sentence(reason)) } } }
            }
        }
    }
}
