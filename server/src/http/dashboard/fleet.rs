//! The fleet's page. It starts with what is wrong.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{self, State, rejection::QueryRejection},
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_protocol::{api::Standing, text::counted};

use super::{
    attention,
    layout::show,
    list,
    parts::{drift_history, look},
    spread,
    viewer::Viewer,
    vitals, waves,
};
use crate::{
    devices::{DeviceView, Filter},
    error::Result,
    http::operator::OperatorService,
    query::Query,
    state::FleetSnapshot,
};

const DRIFT: u32 = 8;
const HOURS: u32 = 48;

#[derive(Deserialize)]
pub struct Paging {
    /// Rows to skip.
    from: usize,
}

pub async fn page(
    State(service): State<Arc<OperatorService>>,
    Extension(viewer): Extension<Viewer>,
    filter: Result<Filter>,
    paging: Result<extract::Query<Paging>, QueryRejection>,
) -> Response {
    let from = paging.map_or(0, |paging| paging.from);
    let render = move |query: &Query| {
        show("Fleet", &query.snapshot, &viewer, filter.and_then(|filter| body(query, &viewer, &filter, from)))
    };
    service.query(render).await
}

fn body(query: &Query, viewer: &Viewer, filter: &Filter, from: usize) -> Result<Markup> {
    query.check(filter)?;
    let (all, snapshot) = (query.devices(), &query.snapshot);
    let chosen: Vec<_> = all.iter().filter(|view| filter.selects(view, snapshot)).collect();
    let (drift, hours) = (query.local_drift(None, DRIFT)?, query.drift_by_hour(HOURS)?);
    let rollout = snapshot.rollout.as_ref().map(|_| query.rollout(&all)).transpose()?;
    let gaps = query.gaps(&all, |view| filter.selects(view, snapshot), attention::CAUSES)?;
    let pending = if !filter.narrows() { query.pending()? } else { Vec::new() };
    Ok(html! {
        div.top {
            h1 {
                @if filter.narrows() { (chosen.len()) " of " }
                (counted(all.len(), "device"))
                @if filter.narrows() { a.aside href="/" { "Show all" } }
            }
            (list::search(filter))
        }
        (tiles(&all, &chosen, snapshot, filter))
        div.pair {
            (attention::causes(&chosen, &snapshot.repo.inventory, &gaps, filter, &pending, viewer))
            @if let Some(rollout) = &rollout { (waves::progress(rollout, filter, viewer)) }
        }
        div {
            @if !chosen.is_empty() {
                (vitals::of_fleet(&chosen, filter))
                (spread::map(&chosen, snapshot))
                div.pair { (spread::version_spread(&chosen, filter)) (spread::drift_over_time(&hours)) }
                (list::table(&chosen, snapshot, filter, from))
            } @else {
                section { p.card.muted {
                    @if snapshot.repo.inventory.commit.is_none() { "The server has not read the repo yet." }
                    @else if all.is_empty() { "The inventory is empty. Add " code { "devices/ID.toml" } " and push." }
                    @else { "No device matches." }
                } }
            }
        }
        (drift_history(&drift, true))
    })
}

/// Each is a filter itself, so they count without the one that is chosen.
fn tiles(all: &[DeviceView], selected: &[&DeviceView], snapshot: &FleetSnapshot, filter: &Filter) -> Markup {
    let chosen = filter.get("status").unwrap_or_default();
    let (others, mut counts) = (filter.without("status", chosen), [0; Standing::ALL.len()]);
    let mut count = |view: &DeviceView| counts[view.standing as usize] += 1;
    match chosen {
        "" => selected.iter().for_each(|view| count(view)),
        _ => all.iter().filter(|view| others.selects(view, snapshot)).for_each(count),
    }
    html! {
        nav.tiles aria-label="Devices by status" {
            @for (standing, count) in Standing::ALL.into_iter().zip(counts).filter(|(standing, _)| *standing != Standing::Retired) {
                @let ((tone, name), is_chosen) = (look(standing), standing.as_str() == chosen);
                @let link = if is_chosen { others.link("/") } else { filter.with("status", standing.as_str()).link("/") };
                a.card.tile.(if count > 0 { tone } else { "none" }) href=(link) aria-current=[is_chosen.then_some("true")] { strong { (count) } span { (name) } }
            }
        }
    }
}
