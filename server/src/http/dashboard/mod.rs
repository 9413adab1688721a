//! The pages. They are plain HTML, and maud escapes every text that goes into them. The one script only keeps them fresh.

mod attention;
mod charts;
mod device;
mod fleet;
mod forms;
mod gaps;
mod layout;
mod list;
mod logs;
mod outdated;
mod parts;
mod session;
mod spread;
mod tasks;
mod viewer;
mod vitals;
mod waves;

use std::sync::Arc;

use axum::{
    Router,
    http::header,
    middleware::from_fn_with_state,
    routing::{get, post},
};

use super::operator::OperatorService;

pub fn routes(service: &Arc<OperatorService>) -> Router<Arc<OperatorService>> {
    Router::new()
        .route("/", get(fleet::page))
        .route("/devices/{id}", get(device::page))
        .route("/devices/{id}/logs", post(logs::page))
        .route("/tasks/{name}/{order}", post(forms::task))
        .route("/rollout/{order}", post(forms::rollout))
        .route("/gaps/{id}/{order}", post(forms::gap))
        .route("/sign-out", post(session::sign_out))
        .route_layer(from_fn_with_state(service.clone(), session::require))
}

/// What the sign-in page needs.
pub fn public_routes() -> Router<Arc<OperatorService>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], text))
    };
    Router::new()
        .route("/sign-in", post(session::sign_in))
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("live.js")))
}
