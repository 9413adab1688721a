//! A device's end of a log or a tunnel.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Path, Request, State},
    response::Response,
};
use trimtab_protocol::report::SIGNATURE_HEADER;

use super::{DeviceService, messages::decoded_header};
use crate::{
    error::Error,
    http::{failure::Failure, websocket},
};

/// The request may have come from another server, whose notice can be a moment late.
const TRIES: u32 = 10;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub async fn open(
    State(service): State<Arc<DeviceService>>,
    Path((device, id)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Failure> {
    let acceptance = websocket::acceptance(request.headers()).ok_or_else(websocket::required)?;
    let signature = decoded_header(request.headers(), SIGNATURE_HEADER);
    for _ in 0..TRIES {
        if let Some(end) = service.intake.take_channel(&device, &id, &signature)? {
            let state = service.intake.state.clone();
            let count = move |bytes| {
                state.presence.with(&device, |presence| presence.count_bytes(bytes as u64));
                state.presence.mark_unsaved(&device);
            };
            websocket::relay(request, end, count, std::future::pending());
            return Ok(acceptance);
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Err(Error::NotFound("nobody waits for that channel".into()).into())
}
