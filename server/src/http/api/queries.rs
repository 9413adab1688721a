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
    let (cursor, limit) = page(paging)?;
    Ok(service.query(move |query| query.device_page(&filter, &cursor, limit).map(Json)).await)
}

fn page(paging: Result<Query<Paging>, QueryRejection>) -> Result<(String, usize)> {
    let paging = paging.ok().map(|Query(Paging { cursor, limit })| (cursor, limit.unwrap_or(PAGE)));
    paging
        .filter(|(_, limit)| (1..=LARGEST_PAGE).contains(limit))
        .ok_or_else(|| Error::Invalid(format!("`limit` must be a number from 1 to {LARGEST_PAGE}")))
}

pub async fn vitals(State(service): State<Arc<OperatorService>>, Path(id): Path<String>) -> Response {
    service
        .query(move |query| query.vitals(&id).map(|samples| Json(serde_json::json!({"samples": samples}))))
        .await
}

pub async fn tasks(State(service): State<Arc<OperatorService>>, filter: Filter) -> Response {
    service.query(move |query| Json(query.tasks(&filter))).await
}

pub async fn task_runs(
    State(service): State<Arc<OperatorService>>,
    Path(name): Path<String>,
    filter: Filter,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response> {
    let (cursor, limit) = page(paging)?;
    Ok(service.query(move |query| Json(query.task_runs(&name, &filter, &cursor, limit))).await)
}

pub async fn csv(State(service): State<Arc<OperatorService>>, filter: Filter) -> Response {
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"devices.csv\""),
    ];
    service.query(move |query| query.csv(&filter).map(|sheet| (headers, sheet))).await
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
