//! The fleet's page. It starts with what is wrong.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Query, State, rejection::QueryRejection},
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_fleet::text::counted;

use super::{
    attention, list,
    parts::{drift_history, look},
    show, spread, waves,
};
use crate::{
    app::{App, Board, Failure, now},
    auth::Visitor,
    device::Standing,
    filter::Filter,
    gap,
    glance::{Glance, glances},
    pending, rollout,
};

const DRIFT: u32 = 8;
const HOURS: usize = 48;

#[derive(Deserialize)]
pub struct Paging {
    /// Rows to skip.
    from: usize,
}

pub async fn fleet(
    State(app): State<Arc<App>>,
    Extension(visitor): Extension<Visitor>,
    filter: Result<Filter, Failure>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Response {
    let (board, from) = (app.board(), paging.map_or(0, |paging| paging.from));
    let body = tokio::task::block_in_place(|| body(&app, &board, &visitor, &filter?, from));
    show("Fleet", &board, &visitor, body)
}

fn body(
    app: &App,
    board: &Board,
    visitor: &Visitor,
    filter: &Filter,
    from: usize,
) -> Result<Markup, Failure> {
    let all = glances(app, board);
    let chosen: Vec<_> = all.iter().filter(|glance| filter.selects(glance, board)).collect();
    let (drift, hours) = app
        .query(|database| Ok((database.local_drift(None, DRIFT)?, database.drift_by_hour(now(), HOURS)?)))?;
    let rollout = board.rollout.as_ref().map(|_| rollout::describe(app, board, &all)).transpose()?;
    let gaps = gap::api::among(&all, |glance| filter.selects(glance, board));
    let gaps = gap::api::describe(app, &gaps, attention::CAUSES)?;
    let pending = if filter.0.is_empty() { pending::all(app)? } else { Vec::new() };
    Ok(html! {
        div.top {
            h1 {
                @if !filter.0.is_empty() { (chosen.len()) " of " }
                (counted(all.len(), "device"))
                @if !filter.0.is_empty() { a.aside href="/" { "Show all" } }
            }
            (list::search(filter))
        }
        (tiles(&all, &chosen, board, filter))
        div.pair {
            (attention::causes(&chosen, &gaps, filter, &pending, visitor))
            @if let Some(rollout) = &rollout { (waves::progress(rollout, filter, visitor)) }
        }
        div {
            @if !chosen.is_empty() {
                (spread::map(&chosen, board))
                div.pair { (spread::version_spread(&chosen, filter)) (spread::drift_over_time(&hours)) }
                (list::table(&chosen, board, filter, from))
            } @else {
                section { p.card.muted {
                    @if board.repo.inventory.commit.is_none() { "The server has not read the repo yet." }
                    @else if all.is_empty() { "The inventory is empty. Add " code { "devices/ID.toml" } " and push." }
                    @else { "No device matches." }
                } }
            }
        }
        (drift_history(&drift, true))
    })
}

/// Each is a filter itself, so they count without the one that is chosen.
fn tiles(all: &[Glance], selected: &[&Glance], board: &Board, filter: &Filter) -> Markup {
    let chosen = filter.get("status").unwrap_or_default();
    let (others, mut counts) = (filter.without("status", chosen), [0; Standing::ALL.len()]);
    let mut count = |glance: &Glance| counts[glance.standing as usize] += 1;
    match chosen {
        "" => selected.iter().for_each(|glance| count(glance)),
        _ => all.iter().filter(|glance| others.selects(glance, board)).for_each(count),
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
