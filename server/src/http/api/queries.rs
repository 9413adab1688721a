//! The routes that read.

use axum::{
    Json,
    extract::{Path, Query, rejection::QueryRejection},
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use trimtab_protocol::api::{PendingList, VitalHistory};

use super::bearer::Reader;
use crate::{
    devices::Filter,
    error::{Error, Result},
    query::AuditFilter,
};

pub const PAGE: usize = 200;
pub const LARGEST_PAGE: usize = 1000;
const GAPS: usize = 1000;

#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    cursor: String,
    limit: Option<usize>,
}

pub async fn devices(
    Reader(caller): Reader,
    filter: Filter,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response> {
    let (cursor, limit) = page(paging)?;
    Ok(caller.query(move |query| query.device_page(&filter, &cursor, limit).map(Json)).await)
}

fn page(paging: Result<Query<Paging>, QueryRejection>) -> Result<(String, usize)> {
    let paging = paging.ok().map(|Query(Paging { cursor, limit })| (cursor, limit.unwrap_or(PAGE)));
    paging
        .filter(|(_, limit)| (1..=LARGEST_PAGE).contains(limit))
        .ok_or_else(|| Error::Invalid(format!("`limit` must be a number from 1 to {LARGEST_PAGE}")))
}

pub async fn vitals(Reader(caller): Reader, Path(id): Path<String>) -> Response {
    caller.query(move |query| query.vitals(&id).map(|samples| Json(VitalHistory { samples }))).await
}

pub async fn tasks(Reader(caller): Reader, filter: Filter) -> Response {
    caller.query(move |query| Json(query.tasks(&filter))).await
}

pub async fn task_runs(
    Reader(caller): Reader,
    Path(name): Path<String>,
    filter: Filter,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response> {
    let (cursor, limit) = page(paging)?;
    Ok(caller.query(move |query| Json(query.task_runs(&name, &filter, &cursor, limit))).await)
}

pub async fn csv(Reader(caller): Reader, filter: Filter) -> Response {
    caller.query(move |query| query.csv(&filter).map(|sheet| download("devices.csv", sheet))).await
}

fn download(name: &str, sheet: Vec<u8>) -> impl IntoResponse + use<> {
    let attachment = format!("attachment; filename=\"{name}\"");
    ([(CONTENT_TYPE, "text/csv; charset=utf-8".into()), (CONTENT_DISPOSITION, attachment)], sheet)
}

/// The number below which the entries are.
fn audit_cursor(cursor: &str) -> Result<i64> {
    let number = if cursor.is_empty() { Ok(i64::MAX) } else { cursor.parse() };
    number.map_err(|_| {
        Error::Invalid("`cursor` is not from this server: send the `next` of the last page".into())
    })
}

pub async fn audit(
    Reader(caller): Reader,
    Query(filter): Query<AuditFilter>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Response> {
    let (cursor, limit) = page(paging)?;
    Ok(caller.query(move |query| query.audit(&filter, audit_cursor(&cursor)?, limit).map(Json)).await)
}

pub async fn audit_csv(
    Reader(caller): Reader,
    Query(filter): Query<AuditFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let before = audit_cursor(&paging.cursor)?;
    Ok(caller
        .query(move |query| query.audit_csv(&filter, before).map(|sheet| download("audit.csv", sheet)))
        .await)
}

pub async fn device(Reader(caller): Reader, Path(id): Path<String>) -> Response {
    caller.query(move |query| query.device(&id).map(Json)).await
}

pub async fn enrolments(Reader(caller): Reader) -> Response {
    caller.query(|query| query.pending().map(|enrolments| Json(PendingList { enrolments }))).await
}

pub async fn gaps(Reader(caller): Reader, filter: Filter) -> Response {
    caller
        .query(move |query| {
            let all = query.devices();
            query.gaps(&all, &filter.choose(&all), GAPS).map(Json)
        })
        .await
}

pub async fn rollout(Reader(caller): Reader) -> Response {
    caller.query(|query| query.rollout(&query.devices()).map(Json)).await
}

pub async fn metrics(Reader(caller): Reader) -> Response {
    let headers = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    caller.query(|query| query.metrics().map(|page| (headers, page))).await
}
