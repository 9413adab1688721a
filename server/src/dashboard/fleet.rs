//! The fleet at a glance.

use std::sync::Arc;

use axum::{
    extract::{Query, State},
    http::StatusCode,
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_fleet::{status::Link, text::counted};

use super::{
    failure_page, page,
    parts::{ago, commit, drift_history, look, pill, sentence},
};
use crate::{
    app::{App, Failure},
    device::{Device, Standing},
    follow::Inventory,
};

const ROWS: usize = 200;
const CELLS: usize = 2000;
const DRIFT: u32 = 10;

#[derive(Deserialize)]
pub struct Paging {
    /// Rows to skip.
    #[serde(default)]
    from: usize,
}

pub async fn fleet(State(app): State<Arc<App>>, Query(Paging { from }): Query<Paging>) -> Response {
    let repo = app.repo();
    match body(&app, &repo.inventory, from) {
        Ok(body) => page(StatusCode::OK, "Fleet", Some(&repo), body),
        Err(failure) => failure_page(&repo, failure),
    }
}

fn body(app: &App, inventory: &Inventory, from: usize) -> Result<Markup, Failure> {
    let mut devices = app.devices("", usize::MAX)?;
    devices.sort_by_key(Device::standing);
    let count = |standing| devices.iter().filter(|device| device.standing() == standing).count();
    let active = devices.len() - count(Standing::Retired);
    let at_tip =
        devices.iter().filter(|device| device.standing() != Standing::Retired && device.at_tip).count();
    let drift = app.query(|database| database.local_drift(None, DRIFT))?;
    let next = from.saturating_add(ROWS);
    Ok(html! {
        h1 { (counted(active, "device")) }
        @if inventory.commit.is_some() {
            p.lead { (at_tip) " of " (active) " on " (commit(inventory.commit.as_deref())) " " (inventory.subject) }
        } @else {
            p.lead { "The server has not read the repo yet." }
        }
        div.tiles {
            @for standing in [Standing::Well, Standing::Changing, Standing::Failing, Standing::Silent] {
                @let ((tone, name), count) = (look(standing), count(standing));
                div.card.tile.(if count > 0 { tone } else { "none" }) { strong { (count) } span { (name) } }
            }
        }
        @if devices.is_empty() {
            p.card.muted { "The inventory is empty. Add " code { "devices/ID.toml" } " and push." }
        } @else {
            nav.card.cells aria-label="One cell for each device" {
                @for device in devices.iter().take(CELLS) {
                    a.(look(device.standing()).0) href={ "/devices/" (device.device) } title=(device.device) aria-label=(device.device) tabindex="-1" {}
                }
            }
            section {
                h2 { "Devices" }
                div.card.scroll { table {
                    thead { tr { @for title in ["Device", "Link", "Source", "Sync", "Health", "Commit", "Last report"] { th { (title) } } } }
                    @for device in devices.iter().skip(from).take(ROWS) { (row(device)) }
                } }
                p.pages {
                    @if from > 0 { a href={ "/?from=" (from.saturating_sub(ROWS)) } { "Previous" } }
                    @if next < devices.len() { a href={ "/?from=" (next) } { "Next" } }
                }
            }
        }
        (drift_history(&drift, true))
    })
}

fn row(device: &Device) -> Markup {
    html! {
        tbody.device {
            tr {
                td {
                    a href={ "/devices/" (device.device) } { (device.device) }
                    @if device.retired { " " span.pill.none { "retired" } }
                    div.labels { (device.labels.values().cloned().collect::<Vec<_>>().join(" · ")) }
                }
                @for (_, value) in device.axes() { td { (pill(value, device.link != Link::Online)) } }
                td { (commit(device.commit.as_deref())) @if device.commit.is_some() && !device.at_tip { " " span.muted { "not the tip" } } }
                td.when { (device.last_seen.map_or("never".into(), ago)) }
            }
            @if let Some(reason) = device.headline().filter(|_| device.standing() != Standing::Retired) {
                tr.reason { td colspan="7" { div { (sentence(reason)) } } }
            }
        }
    }
}
