//! A device's messages, each as one request.

use std::sync::Arc;

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use trimtab_protocol::report::{Answer, Guidance, Introduction, JOIN_HEADER, SIGNATURE_HEADER, from_header};

use super::DeviceService;
use crate::{
    clock::now,
    error::Result,
    http::{blocking::Pool, failure::Failure, peer::Peer},
    intake::Refusal,
};

pub fn refused(refusal: Refusal) -> (StatusCode, Answer) {
    let Failure(code, error) = match refusal {
        Refusal::Stale { nonce } => {
            return (StatusCode::CONFLICT, Answer { nonce: Some(nonce), ..Answer::default() });
        }
        Refusal::UnknownSession => Failure(StatusCode::CONFLICT, refusal.to_string()),
        Refusal::Failed(error) => error.into(),
    };
    (code, Answer { error: Some(error), ..Answer::default() })
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, answer) = refused(self);
        (code, Json(answer)).into_response()
    }
}

pub fn decoded_header(headers: &HeaderMap, name: &str) -> Vec<u8> {
    headers.get(name).map(|value| from_header(value.as_bytes())).unwrap_or_default()
}

fn guided(guidance: Guidance) -> Json<Answer> {
    Json(Answer { guidance: Some(guidance), ..Answer::default() })
}

pub async fn report(
    State(service): State<Arc<DeviceService>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    let take = move || {
        let heard = service.intake.take_report(&body, &decoded_header(&headers, SIGNATURE_HEADER))?;
        Ok(guided(service.intake.guidance(&heard)))
    };
    Pool::Intake.run(take).await
}

pub async fn heartbeat(
    State(service): State<Arc<DeviceService>>,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    Ok(guided(service.intake.guidance(&service.intake.take_heartbeat(&id, &body)?)))
}

pub async fn greeting(
    State(service): State<Arc<DeviceService>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    service.intake.take_greeting(&body, &decoded_header(&headers, SIGNATURE_HEADER)).map(guided)
}

pub async fn enrolment(
    State(service): State<Arc<DeviceService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Answer>)> {
    service.auth.check_join_proof(peer.address, &body, &decoded_header(&headers, JOIN_HEADER))?;
    Pool::Intake
        .run(move || service.intake.take_enrolment(&body, &decoded_header(&headers, SIGNATURE_HEADER)))
        .await?;
    Ok((StatusCode::ACCEPTED, Json(Answer::default())))
}

/// For a device or an image that is being provisioned. It changes nothing.
pub async fn inquiry(
    State(service): State<Arc<DeviceService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Introduction>> {
    service.intake.check_inquiry(&body)?;
    if headers.contains_key(JOIN_HEADER) {
        service.auth.check_join_proof(peer.address, &body, &decoded_header(&headers, JOIN_HEADER))?;
    }
    let policy = service.intake.state.snapshots.get().repo.inventory.policy;
    Ok(Json(Introduction { time: now(), mirror: service.mirror.is_some(), policy }))
}
