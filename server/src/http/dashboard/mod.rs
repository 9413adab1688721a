//! The pages. They are plain HTML, and maud escapes every text that goes into them. They work without their scripts.

// Pieces.
mod attention;
mod charts;
mod controls;
mod finder;
mod gaps;
mod layout;
mod list;
mod outdated;
mod parts;
mod spread;
mod tasks;
mod timeline;
mod viewer;
mod vitals;
mod wanted;
mod waves;

// Routes.
mod activity;
mod device;
mod devices;
mod enrolments;
mod failures;
mod forms;
mod logs;
mod overview;
mod rollouts;
mod session;
mod sso;

use std::sync::Arc;

use axum::{
    Router,
    http::header,
    middleware::from_fn_with_state,
    routing::{get, post},
};

pub use self::failures::failures_as_pages;
use super::operator::OperatorService;

pub fn routes(service: &Arc<OperatorService>) -> Router<Arc<OperatorService>> {
    Router::new()
        .route("/", get(overview::page))
        .route("/activity", get(activity::page))
        .route("/devices", get(devices::page))
        .route("/devices/{id}", get(device::page))
        .route("/devices/{id}/logs", post(logs::page))
        .route("/enrolments", get(enrolments::page))
        .route("/enrolments/{id}/reject", post(forms::reject))
        .route("/gaps/{id}/{order}", post(forms::gap))
        .route("/rollout/{order}", post(forms::rollout))
        .route("/rollouts", get(rollouts::page))
        .route("/rollouts/{commit}", get(rollouts::commit_page))
        .route("/sign-out", post(session::sign_out))
        .route("/tasks/{name}/{order}", post(forms::task))
        .route_layer(from_fn_with_state(service.clone(), session::require))
        .route("/sign-in", get(session::page).post(session::sign_in))
        .route("/sign-in/callback", get(sso::callback))
        .route("/sign-in/sso", get(sso::start))
}

pub fn assets() -> Router<Arc<OperatorService>> {
    // They are small, and a browser must never mix an old one with a new server's pages.
    let asset = |kind: &'static str, text: &'static str| {
        get(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache")], text))
    };
    let script = |text| asset("text/javascript; charset=utf-8", text);
    Router::new()
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/live.js", script(include_str!("assets/live.js")))
        .route("/patch.js", script(include_str!("assets/patch.js")))
}
