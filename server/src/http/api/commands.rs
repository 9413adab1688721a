//! The routes that change something.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State},
    response::Response,
};
use trimtab_protocol::api::ApprovalResult;

use super::{bearer::Bearer, queries};
use crate::{
    auth::Operator,
    command::Command,
    devices::Filter,
    error::Result,
    http::operator::{GapParameters, OperatorService, RolloutParameters, TaskParameters},
};

pub async fn rollout(
    State(service): State<Arc<OperatorService>>,
    Bearer(operator): Bearer,
    Path(verb): Path<String>,
    Query(parameters): Query<RolloutParameters>,
) -> Result<Response> {
    service.clone().execute(operator, parameters.command(&verb)?).await?;
    Ok(queries::rollout(State(service)).await)
}

pub async fn gap(
    State(service): State<Arc<OperatorService>>,
    Bearer(operator): Bearer,
    Path((id, verb)): Path<(String, String)>,
    Query(parameters): Query<GapParameters>,
    filter: Filter,
) -> Result<Json<ApprovalResult>> {
    let operator = Operator { name: parameters.by.clone(), ..operator };
    service.execute(operator, parameters.command(id, &verb, filter)?).await.map(Json)
}

pub async fn task(
    State(service): State<Arc<OperatorService>>,
    Bearer(operator): Bearer,
    Path((name, verb)): Path<(String, String)>,
    Query(parameters): Query<TaskParameters>,
    filter: Filter,
) -> Result<Json<ApprovalResult>> {
    let operator = Operator { name: parameters.get("by"), ..operator };
    service.execute(operator, parameters.command(name, &verb, filter)?).await.map(Json)
}

pub async fn reject_enrolment(
    State(service): State<Arc<OperatorService>>,
    Bearer(operator): Bearer,
    Path(device): Path<String>,
) -> Result<Response> {
    service.clone().execute(operator, Command::RejectEnrolment { device }).await?;
    Ok(queries::enrolments(State(service)).await)
}
