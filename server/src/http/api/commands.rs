//! The routes that give an order.

use axum::{
    Json,
    extract::{Path, Query},
    response::Response,
};
use trimtab_protocol::api::ApprovalResult;

use super::{
    bearer::{Bearer, Reader},
    queries,
};
use crate::{devices::Filter, error::Result, http::parameters::OrderParameters};

pub async fn rollout(
    Bearer(caller): Bearer,
    Path(verb): Path<String>,
    Query(parameters): Query<OrderParameters>,
) -> Result<Response> {
    caller.execute(parameters.rollout(&verb)?).await?;
    Ok(queries::rollout(Reader(caller)).await)
}

pub async fn gap(
    Bearer(caller): Bearer,
    Path((id, verb)): Path<(String, String)>,
    Query(parameters): Query<OrderParameters>,
    filter: Filter,
) -> Result<Json<ApprovalResult>> {
    caller
        .calling_themselves(parameters.get("by"))
        .execute(parameters.gap(id, &verb, filter)?)
        .await
        .map(Json)
}

pub async fn task(
    Bearer(caller): Bearer,
    Path((name, verb)): Path<(String, String)>,
    Query(parameters): Query<OrderParameters>,
    filter: Filter,
) -> Result<Json<ApprovalResult>> {
    caller
        .calling_themselves(parameters.get("by"))
        .execute(parameters.task(name, &verb, filter)?)
        .await
        .map(Json)
}

pub async fn reject_enrolment(
    Bearer(caller): Bearer,
    Path(device): Path<String>,
    Query(parameters): Query<OrderParameters>,
) -> Result<Response> {
    caller.execute(parameters.rejection(device)?).await?;
    Ok(queries::enrolments(Reader(caller)).await)
}
