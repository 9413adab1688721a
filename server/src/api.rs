//! `GET /api/v1/devices`

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};

use crate::{
    app::{App, Failure},
    database::Entry,
    device::Device,
};

const PAGE: usize = 200;
const LARGEST_PAGE: usize = 1000;
const EVENTS: u32 = 200;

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
    device: Device,
    events: Vec<Entry>,
}

pub async fn devices(
    State(app): State<Arc<App>>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Page>, Failure> {
    let paging =
        paging.ok().filter(|paging| paging.limit.is_none_or(|limit| (1..=LARGEST_PAGE).contains(&limit)));
    let paging = paging.ok_or_else(|| {
        Failure(StatusCode::BAD_REQUEST, format!("`limit` must be a number from 1 to {LARGEST_PAGE}"))
    })?;
    let limit = paging.limit.unwrap_or(PAGE);
    let mut devices = app.devices(paging.cursor.as_deref().unwrap_or_default(), limit + 1)?;
    let next = devices.drain(limit.min(devices.len())..).next().map(|device| device.device);
    Ok(Json(Page { devices, next }))
}

pub async fn device(State(app): State<Arc<App>>, Path(id): Path<String>) -> Result<Json<Detail>, Failure> {
    Ok(Json(Detail { device: app.device(&id)?, events: app.query(|database| database.events(&id, EVENTS))? }))
}
