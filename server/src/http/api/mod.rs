//! `/api/v1` and `/metrics`, for the CLI and for scripts.

mod bearer;
mod channels;
mod commands;
mod openapi;
mod queries;
mod team;

use std::sync::Arc;

use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    routing::{delete, get, post},
};
use trimtab_protocol::report::ENROLMENT_PATH;

use super::{failure::in_json, operator::OperatorService};

pub fn routes(service: &Arc<OperatorService>) -> Router<Arc<OperatorService>> {
    Router::new()
        .route("/api/v1/audit", get(queries::audit))
        .route("/api/v1/audit.csv", get(queries::audit_csv))
        .route("/api/v1/devices", get(queries::devices))
        .route("/api/v1/devices.csv", get(queries::csv))
        .route("/api/v1/devices/{id}", get(queries::device))
        .route("/api/v1/devices/{id}/logs", get(channels::log))
        .route("/api/v1/devices/{id}/tunnels/{name}", get(channels::tunnel))
        .route("/api/v1/devices/{id}/vitals", get(queries::vitals))
        .route(ENROLMENT_PATH, get(queries::enrolments))
        .route(&format!("{ENROLMENT_PATH}/{{id}}"), delete(commands::reject_enrolment))
        .route("/api/v1/gaps", get(queries::gaps))
        .route("/api/v1/gaps/{id}/{order}", post(commands::gap))
        .route("/api/v1/operators", get(team::list))
        .route("/api/v1/operators/{name}", post(team::add).delete(team::remove))
        .route("/api/v1/rollout", get(queries::rollout))
        .route("/api/v1/rollout/{order}", post(commands::rollout))
        .route("/api/v1/tasks", get(queries::tasks))
        .route("/api/v1/tasks/{name}", get(queries::task_runs))
        .route("/api/v1/tasks/{name}/{order}", post(commands::task))
        .route("/metrics", get(queries::metrics))
        .route_layer(from_fn_with_state(service.clone(), bearer::require_identity))
        .route("/api/v1/openapi.json", get(openapi::serve))
        .layer(map_response(in_json))
}
