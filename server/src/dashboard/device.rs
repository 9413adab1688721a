//! One device: its commit, its drift, its versions and what it has done.

use std::sync::Arc;

use axum::{
    extract::{Path, State},
    http::StatusCode,
    response::Response,
};
use maud::{Markup, html};
use trimtab_fleet::{report::Happening, status::Link, text::clipped};

use super::{
    failure_page, page,
    parts::{ago, commit, drift_cells, drift_history, pill, sentence},
};
use crate::{
    app::{App, Failure},
    database::Entry,
    device::Device,
    follow::Inventory,
};

const DRIFT: u32 = 20;
const EVENTS: u32 = 80;

pub async fn device(State(app): State<Arc<App>>, Path(id): Path<String>) -> Response {
    let repo = app.repo();
    match body(&app, &repo.inventory, &id) {
        Ok(body) => page(StatusCode::OK, &id, Some(&repo), body),
        Err(failure) => failure_page(&repo, failure),
    }
}

fn body(app: &App, inventory: &Inventory, id: &str) -> Result<Markup, Failure> {
    let device = app.device(id)?;
    let (drift, events) =
        app.query(|database| Ok((database.local_drift(Some(id), DRIFT)?, database.events(id, EVENTS)?)))?;
    let open: Vec<_> = device.drift.iter().filter(|drift| !drift.repaired).collect();
    Ok(html! {
        p.crumb { a href="/" { "Fleet" } " /" }
        h1 { (id) @if device.retired { " " span.pill.none { "retired" } } }
        p.lead { @for (label, value) in &device.labels { span.label { (label) "=" (value) } } }
        @for warning in &device.warnings { p.banner { (sentence(warning)) } }
        div.columns {
            section { h2 { "Status" } dl.card {
                @for (axis, value) in device.axes() {
                    dt { (axis) }
                    dd { (pill(value, device.link != Link::Online)) @if let Some(reason) = device.reasons.get(axis) { p { (sentence(reason)) } } }
                }
            } }
            (facts(&device, inventory))
        }
        @if !open.is_empty() {
            section { h2 { "Open drift" } div.card.scroll { table {
                thead { tr { th { "Resource" } th { "Wants" } th { "Has" } th { "Outcome" } } }
                tbody { @for drift in open { tr { (drift_cells(drift)) } } }
            } } }
        }
        (drift_history(&drift, false))
        (timeline(&events))
    })
}

fn facts(device: &Device, inventory: &Inventory) -> Markup {
    html! {
        section { h2 { "Commit and versions" } dl.card {
            dt { "commit" }
            dd {
                (commit(device.commit.as_deref())) " "
                @if device.at_tip { (inventory.subject) } @else { span.muted { "the tip is " } (commit(inventory.commit.as_deref())) }
            }
            dt { "last report" }
            dd { (device.last_seen.map_or("never".into(), ago)) }
            @if let Some(agent) = &device.agent { dt { "agent" } dd { (clipped(agent, 60)) } }
            @for (resource, version) in &device.versions { dt { (clipped(resource, 80)) } dd { (clipped(version, 80)) } }
        } }
    }
}

fn timeline(events: &[Entry]) -> Markup {
    html! {
        @if !events.is_empty() {
            section { h2 { "Timeline" } div.card.scroll { table { tbody {
                @for entry in events {
                    @match &entry.happening {
                        Happening::Commit { commit: id } => tr { td.when { (ago(entry.time)) } td { strong { "took commit" } } td.wide { (commit(Some(id))) } },
                        Happening::Action(action) => tr {
                            td.when { (ago(entry.time)) }
                            td { (clipped(&action.verb, 40)) }
                            td.wide { code { (clipped(&action.resource, 200)) } @if !action.ok { " " (pill(Some("failed"), false)) " " (sentence(action.error.as_deref().unwrap_or_default())) } }
                        },
                        Happening::Drift(_) | Happening::Unknown => {},
                    }
                }
            } } } }
        }
    }
}
