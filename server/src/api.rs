//! `GET /api/v1/devices`

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};

use crate::{
    app::{App, Board, Failure, now},
    approval::Approval,
    database::{Entry, Usage},
    device::Device,
    filter::Filter,
    glance,
};

const PAGE: usize = 200;
const LARGEST_PAGE: usize = 1000;
const EVENTS: u32 = 200;
pub const USAGE_DAYS: i64 = 30;

#[derive(Deserialize)]
pub struct Paging {
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub struct Page {
    devices: Vec<Device>,
    next: Option<String>,
}

#[derive(Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub device: Device,
    pub events: Vec<Entry>,
    pub usage: Vec<Usage>,
    pub approvals: Vec<Approval>,
}

pub async fn devices(
    State(app): State<Arc<App>>,
    filter: Filter,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Page>, Failure> {
    let paging =
        paging.ok().filter(|paging| paging.limit.is_none_or(|limit| (1..=LARGEST_PAGE).contains(&limit)));
    let paging = paging.ok_or_else(|| {
        Failure(StatusCode::BAD_REQUEST, format!("`limit` must be a number from 1 to {LARGEST_PAGE}"))
    })?;
    let limit = paging.limit.unwrap_or(PAGE);
    let board = app.board();
    let all = glance::from(&app, &board, paging.cursor.as_deref().unwrap_or_default());
    let mut chosen = all.filter(|glance| filter.selects(glance, &board));
    // A filter may have to go through the whole fleet, and heartbeats must not wait for that.
    tokio::task::block_in_place(|| {
        let devices = chosen.by_ref().take(limit).map(|glance| Device::new(&glance, &board)).collect();
        Ok(Json(Page { devices, next: chosen.next().map(|glance| glance.id.into()) }))
    })
}

pub fn detail(app: &App, board: &Board, id: &str) -> Result<Detail, Failure> {
    let glance = glance::from(app, board, id).next().filter(|glance| glance.id == id);
    let glance =
        glance.ok_or_else(|| Failure(StatusCode::NOT_FOUND, "the inventory has no such device".into()))?;
    // First, so that an approval that has ended is never shown without its event.
    let approvals = app.approvals.of(id);
    let (events, usage) =
        app.query(|database| Ok((database.events(id, EVENTS)?, database.usage(id, now(), USAGE_DAYS)?)))?;
    Ok(Detail { device: Device::new(&glance, board), events, usage, approvals })
}

pub async fn device(State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Json<Detail>, Failure> {
    detail(&app, &app.board(), &id).map(Json)
}
