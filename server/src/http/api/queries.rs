//! The routes that read.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State, rejection::QueryRejection},
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::Response,
};
use serde::Deserialize;
use trimtab_protocol::api::PendingList;

use crate::{
    devices::Filter,
    error::{Error, Result},
    http::operator::OperatorService,
};

const PAGE: usize = 200;
const LARGEST_PAGE: usize = 1000;
const GAPS: usize = 1000;

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    cursor: String,
    limit: Option<usize>,
}

pub async fn devices(
    State(service): State<Arc<OperatorService>>,
    filter: Filter,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response> {
    let paging =
        paging.ok().filter(|paging| paging.limit.is_none_or(|limit| (1..=LARGEST_PAGE).contains(&limit)));
    let Query(Paging { cursor, limit }) =
        paging.ok_or_else(|| Error::Invalid(format!("`limit` must be a number from 1 to {LARGEST_PAGE}")))?;
    Ok(service.query(move |query| Json(query.device_page(&filter, &cursor, limit.unwrap_or(PAGE)))).await)
}

pub async fn csv(State(service): State<Arc<OperatorService>>, filter: Filter) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"devices.csv\""),
    ];
    service.query(move |query| (headers, query.csv(&filter))).await
}

pub async fn device(State(service): State<Arc<OperatorService>>, Path(id): Path<String>) -> Response {
    service.query(move |query| query.device(&id).map(Json)).await
}

pub async fn enrolments(State(service): State<Arc<OperatorService>>) -> Response {
    service.query(|query| query.pending().map(|enrolments| Json(PendingList { enrolments }))).await
}

pub async fn gaps(State(service): State<Arc<OperatorService>>, filter: Filter) -> Response {
    service
        .query(move |query| {
            query.gaps(&query.devices(), |view| filter.selects(view, &query.snapshot), GAPS).map(Json)
        })
        .await
}

pub async fn rollout(State(service): State<Arc<OperatorService>>) -> Response {
    service.query(|query| query.rollout(&query.devices()).map(Json)).await
}

pub async fn metrics(State(service): State<Arc<OperatorService>>) -> Response {
    let headers = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    service.query(|query| query.metrics().map(|page| (headers, page))).await
}
