//! A device's kept-alive connection, which the manual calls a line: its reports and heartbeats in, and hints out.

use std::{io, sync::Arc};

use axum::{
    extract::{Path, Request, State},
    http::{StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until, timeout_at};
use tracing::Instrument;
use trimtab_protocol::{
    frame::{self, FrameStream, Role},
    report::{Answer, Guidance, SIGNATURE_HEADER},
};

use super::{
    DeviceService,
    messages::{decoded_header, refused},
};
use crate::{
    error::Error,
    http::{blocking::Pool, failure::Failure},
    intake::Refusal,
    presence::ReceivedReport,
};

/// A stream that a carrier has dropped lingers here until its device would be offline.
const STREAMS_PER_DEVICE: usize = 8;

struct DeviceStream {
    service: Arc<DeviceService>,
    id: String,
    heard: ReceivedReport,
    /// What the device has been told. `None` at first, since that went over another connection.
    told: Option<Guidance>,
}

impl Drop for DeviceStream {
    fn drop(&mut self) {
        let intake = &self.service.intake;
        intake
            .state
            .presence
            .with(&self.id, |presence| presence.streams = presence.streams.saturating_sub(1));
        intake.counters.open_streams.decrement();
    }
}

/// The signature header holds a heartbeat, so that nobody else can make the server keep a connection.
pub async fn open(
    State(service): State<Arc<DeviceService>>,
    Path(id): Path<String>,
    request: Request,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    let asks_for = |protocol: &str| {
        headers
            .get(header::UPGRADE)
            .is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(protocol.as_bytes()))
    };
    let key = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| asks_for(frame::WEBSOCKET));
    let accept = key.map(|key| frame::websocket_accept(key.as_bytes()));
    let is_websocket = accept.is_some();
    if !is_websocket && !asks_for(frame::PROTOCOL) {
        let message =
            "this route needs a WebSocket, or `Upgrade: trimtab/1`: have any proxy pass upgrades on";
        return Ok(Failure(StatusCode::UPGRADE_REQUIRED, message.into()).into_response());
    }
    // Its report may have gone to another server a moment ago.
    service.catch_up().await?;
    let intake = &service.intake;
    let heard = intake.take_heartbeat(&id, &decoded_header(request.headers(), SIGNATURE_HEADER))?;
    intake.state.presence.with(&id, |presence| {
        if presence.streams >= STREAMS_PER_DEVICE {
            return Err(Error::Unavailable("this device has too many lines".into()));
        }
        presence.streams += 1;
        Ok(())
    })?;
    intake.counters.open_streams.increment();
    let span = tracing::debug_span!(parent: None, "stream", device = %id);
    let mut stream = DeviceStream { service, id, heard, told: None };
    let serve = async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await.map(TokioIo::new) else { return };
        let frames = match is_websocket {
            true => Box::pin(FrameStream::over_websocket(upgraded, Role::Server)).await,
            false => FrameStream::new(upgraded),
        };
        if let Err(error) = stream.serve(frames).await {
            tracing::debug!("it has ended: {error}");
        }
    };
    tokio::spawn(serve.instrument(span));
    Ok((
        StatusCode::SWITCHING_PROTOCOLS,
        [
            (header::CONNECTION, "upgrade"),
            (header::UPGRADE, if is_websocket { frame::WEBSOCKET } else { frame::PROTOCOL }),
        ],
        AppendHeaders(accept.map(|accept| (header::SEC_WEBSOCKET_ACCEPT, accept))),
    )
        .into_response())
}

impl DeviceStream {
    async fn serve(&mut self, mut frames: FrameStream<TokioIo<Upgraded>>) -> io::Result<()> {
        let (mut snapshots, mut deadline) =
            (self.service.intake.state.snapshots.subscribe(), Instant::now() + self.heard.timeout());
        let mut hint_at = Some(Instant::now());
        loop {
            let outgoing = tokio::select! {
                received = timeout_at(deadline, frames.receive()) => {
                    let (kind, body) = received??;
                    match self.take(kind, body).await {
                        Ok(heard) => (deadline, self.heard) = (Instant::now() + heard.timeout(), heard),
                        Err(refusal) => {
                            let body = serde_json::to_vec(&refused(refusal).1)?;
                            return timeout_at(deadline, frames.send(frame::ANSWER, &body)).await?;
                        }
                    }
                    matches!(kind, frame::REPORT | frame::PING).then(|| (frame::ANSWER, self.changed_guidance().unwrap_or_default()))
                }
                _ = snapshots.changed() => None,
                () = sleep_until(hint_at.unwrap_or(deadline)), if hint_at.is_some() => {
                    hint_at = None;
                    self.changed_guidance().map(|body| (frame::HINT, body))
                }
            };
            if let Some((kind, body)) = outgoing {
                self.service
                    .intake
                    .state
                    .presence
                    .with(&self.id, |presence| presence.count_bytes(body.len() as u64));
                timeout_at(deadline, frames.send(kind, &body)).await??;
            }
            let guidance = self.service.intake.guidance(&self.heard);
            if let Some(told) = self.told.as_ref().filter(|told| hint_at.is_none() && **told != guidance) {
                // What is taken back must not wait its turn.
                let is_withdrawal =
                    (told.tip == guidance.tip && told.open == told.tip && guidance.open != told.open)
                        || guidance.remedies.len() < told.remedies.len();
                hint_at = Some(if is_withdrawal {
                    Instant::now()
                } else {
                    self.service.pacer.slot(told.open != guidance.open)
                });
            }
        }
    }

    async fn take(&self, kind: u8, body: Vec<u8>) -> Result<ReceivedReport, Refusal> {
        let heard = match kind {
            frame::REPORT => {
                let service = self.service.clone();
                let take = move || {
                    let (signature, body) = body.split_at_checked(64).unwrap_or_default();
                    service.intake.take_report(body, signature)
                };
                Pool::Intake.run(take).await?
            }
            frame::HEARTBEAT | frame::PING => self.service.intake.take_heartbeat(&self.id, &body)?,
            _ => return Err(Error::Invalid("this server knows no such message".into()).into()),
        };
        match heard.report.status.device == self.id {
            true => Ok(heard),
            false => Err(Error::Forbidden("this is another device's line".into()).into()),
        }
    }

    /// An answer with the present guidance, unless the device has that.
    fn changed_guidance(&mut self) -> Option<Vec<u8>> {
        let guidance = Some(self.service.intake.guidance(&self.heard))
            .filter(|guidance| self.told.as_ref() != Some(guidance))?;
        self.told = Some(guidance.clone());
        serde_json::to_vec(&Answer { guidance: Some(guidance), ..Answer::default() }).ok()
    }
}
