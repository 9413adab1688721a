//! Every route, and who may use it.

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderValue, StatusCode, header},
    middleware::{from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::{delete, get, post},
};
use trimtab_fleet::report;

use crate::{
    api,
    app::{App, Failure},
    auth, dashboard, export, gap, hook, intake, limits, metrics, mirror, pending, rollout,
};

const SMALL: usize = 16 << 10;
/// A forge lists the commits of a push.
const HOOK: usize = 5 << 20;

pub fn router(app: Arc<App>) -> Router {
    let signed = Router::new()
        .route(report::PATH, post(intake::report).layer(DefaultBodyLimit::max(report::LARGEST)))
        .route(report::GREETING_PATH, post(intake::greeting))
        .route(&format!("{}/{{id}}", report::HEARTBEAT_PATH), post(intake::heartbeat))
        .route(&format!("{}/{{id}}", report::LINE_PATH), get(intake::line::open))
        .route(report::ENROLMENT_PATH, post(pending::receive))
        .route(report::INQUIRY_PATH, post(pending::introduce))
        .route(&format!("{}/info/refs", report::MIRROR_PATH), get(mirror::advertise))
        .route(&format!("{}/git-upload-pack", report::MIRROR_PATH), post(mirror::upload))
        .route("/hooks/git", post(hook::receive).layer(DefaultBodyLimit::max(HOOK)));
    let api = Router::new()
        .route("/api/v1/devices", get(api::devices))
        .route("/api/v1/devices.csv", get(export::devices))
        .route("/api/v1/devices/{id}", get(api::device))
        .route(report::ENROLMENT_PATH, get(pending::list))
        .route(&format!("{}/{{id}}", report::ENROLMENT_PATH), delete(pending::reject))
        .route("/api/v1/gaps", get(gap::api::list))
        .route("/api/v1/gaps/{id}/{order}", post(gap::api::command))
        .route("/api/v1/rollout", get(rollout::status))
        .route("/api/v1/rollout/{order}", post(rollout::command))
        .route("/metrics", get(metrics::scrape))
        .route_layer(from_fn_with_state(app.clone(), auth::require_token));
    let pages = Router::new()
        .route("/", get(dashboard::fleet))
        .route("/devices/{id}", get(dashboard::device))
        .route("/rollout/{order}", post(dashboard::steer))
        .route("/gaps/{id}/{order}", post(dashboard::treat))
        .route("/sign-out", post(auth::sign_out))
        .route_layer(from_fn_with_state(app.clone(), auth::require_session));
    Router::new()
        .route("/healthz", get(async |State(app): State<Arc<App>>| app.check_database().map(|()| "ok\n")))
        .route("/sign-in", post(auth::sign_in))
        .route("/style.css", get(dashboard::style))
        .route("/live.js", get(dashboard::script))
        .merge(signed.layer(map_response(in_json)))
        .merge(api.layer(map_response(in_json)).merge(pages).layer(map_response(private)))
        .fallback(async || Failure(StatusCode::NOT_FOUND, "there is no such route".into()))
        .layer(DefaultBodyLimit::max(SMALL))
        .layer(from_fn_with_state(app.clone(), limits::bound))
        .with_state(app)
}

/// What the framework refuses by itself, it refuses in plain text.
async fn in_json(response: Response) -> Response {
    let (code, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !code.is_client_error() || !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), SMALL).await.unwrap_or_default();
    let message = match code {
        StatusCode::PAYLOAD_TOO_LARGE => "the request is larger than the server takes".into(),
        _ => String::from_utf8_lossy(&text).into(),
    };
    Failure(code, message).into_response()
}

async fn private(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
