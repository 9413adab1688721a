//! The routes of devices, the forge and the load balancer. None takes an operator's token.

mod channel;
mod messages;
mod mirror;
mod pacer;
mod stream;

use std::sync::Arc;

use axum::{
    Extension, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    middleware::map_response,
    routing::{get, post},
};
use trimtab_protocol::report;

use self::pacer::HintPacer;
use super::{blocking::Pool, failure::in_json, peer::Peer};
use crate::{
    auth::Auth,
    error::{Error, Result},
    intake::Intake,
    repo::Mirror,
    state, store,
};

/// A forge lists the commits of a push.
const LARGEST_WEBHOOK: usize = 5 << 20;

pub struct DeviceService {
    auth: Arc<Auth>,
    intake: Intake,
    mirror: Option<Arc<Mirror>>,
    pacer: HintPacer,
}

impl DeviceService {
    pub fn new(auth: Arc<Auth>, intake: Intake, mirror: Option<Arc<Mirror>>, hints_per_second: u32) -> Self {
        Self { auth, intake, mirror, pacer: HintPacer::new(hints_per_second) }
    }

    /// A server that is alone has nothing to catch up on, and must not queue behind reports for that.
    async fn catch_up(&self, how: fn(&state::State) -> store::Result<()>) -> Result<()> {
        let state = self.intake.state.clone();
        if state.store.is_shared() {
            Pool::Intake.run(move || how(&state)).await?;
        }
        Ok(())
    }
}

pub fn routes(service: DeviceService) -> Router {
    Router::new()
        .route(report::PATH, post(messages::report).layer(DefaultBodyLimit::max(report::LARGEST)))
        .route(report::GREETING_PATH, post(messages::greeting))
        .route(&format!("{}/{{id}}", report::HEARTBEAT_PATH), post(messages::heartbeat))
        .route(&format!("{}/{{id}}", report::LINE_PATH), get(stream::open))
        .route(&format!("{}/{{id}}/{{request}}", trimtab_protocol::channel::PATH), get(channel::open))
        .route(report::ENROLMENT_PATH, post(messages::enrolment))
        .route(report::INQUIRY_PATH, post(messages::inquiry))
        .route(&format!("{}/info/refs", report::MIRROR_PATH), get(mirror::advertise))
        .route(&format!("{}/git-upload-pack", report::MIRROR_PATH), post(mirror::upload))
        .route("/hooks/git", post(webhook).layer(DefaultBodyLimit::max(LARGEST_WEBHOOK)))
        .route("/healthz", get(health))
        .layer(map_response(in_json))
        .with_state(Arc::new(service))
}

async fn health(State(service): State<Arc<DeviceService>>) -> Result<&'static str> {
    service.intake.state.database_problem().map_or(Ok("ok\n"), |problem| Err(Error::Unavailable(problem)))
}

/// A forge says that something was pushed. The payload is checked, and never read.
async fn webhook(
    State(service): State<Arc<DeviceService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, &'static str)> {
    service.auth.check_webhook(peer.address, |name| headers.get(name)?.to_str().ok(), &body)?;
    service.intake.state.refresh.request();
    Ok((StatusCode::ACCEPTED, "ok\n"))
}
