//! A device's kept-alive connection, which the manual calls a line: its reports and heartbeats in, and hints out.

use std::{io, sync::Arc, time::Duration};

use axum::{
    extract::{Path, Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::Instrument;
use trimtab_protocol::{
    frame::{self, FrameStream, Role},
    report::{Answer, Guidance, SIGNATURE_HEADER},
};

use super::{
    DeviceService,
    messages::{decoded_header, refused},
    pacer::Urgency,
};
use crate::{
    clock::{now, now_in_micros},
    error::Error,
    http::{blocking::Pool, failure::Failure, websocket},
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
    let acceptance = websocket::acceptance(request.headers());
    let is_websocket = acceptance.is_some();
    if !is_websocket && !websocket::asks_for(request.headers(), frame::PROTOCOL) {
        let message =
            "this route needs a WebSocket, or `Upgrade: trimtab/1`: have any proxy pass upgrades on";
        return Ok(Failure(StatusCode::UPGRADE_REQUIRED, message.into()).into_response());
    }
    // Its report may have gone to another server a moment ago.
    service.catch_up(|state| state.catch_up_on_devices()).await?;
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
    let bare = [(header::CONNECTION, "upgrade"), (header::UPGRADE, frame::PROTOCOL)];
    Ok(acceptance.unwrap_or_else(|| (StatusCode::SWITCHING_PROTOCOLS, bare).into_response()))
}

impl DeviceStream {
    async fn serve(&mut self, mut frames: FrameStream<TokioIo<Upgraded>>) -> io::Result<()> {
        let (mut snapshots, mut deadline) =
            (self.service.intake.state.snapshots.subscribe(), Instant::now() + self.heard.timeout());
        let wake = self.service.intake.state.presence.with(&self.id, |presence| presence.wake.clone());
        let mut hint = Some((Instant::now(), Urgency::AtOnce));
        loop {
            // It is heard from now on, so that no change slips in behind the look at the guidance.
            let woken = wake.notified();
            let held_back = self.service.intake.state.approvals.next_start(&self.id, now());
            hint = self.schedule_hint(hint);
            let held_back = held_back.map(|start| {
                Duration::from_secs(start.unsigned_abs())
                    .saturating_sub(Duration::from_micros(now_in_micros()))
            });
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
                () = woken => None,
                () = sleep(held_back.unwrap_or_default()), if held_back.is_some() => None,
                () = sleep_until(hint.map_or(deadline, |(at, _)| at)), if hint.is_some() => {
                    hint = None;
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
        }
    }

    /// When the device is to be told of new guidance, given the time that is `planned` so far.
    fn schedule_hint(&self, planned: Option<(Instant, Urgency)>) -> Option<(Instant, Urgency)> {
        let guidance = self.service.intake.guidance(&self.heard);
        let Some(told) = self.told.as_ref().filter(|told| **told != guidance) else { return planned };
        // What is taken back must not wait its turn, and neither must an operator who waits for a channel.
        let is_withdrawal = (told.tip == guidance.tip && told.open == told.tip && guidance.open != told.open)
            || told.remedies.iter().any(|order| !guidance.remedies.contains(order));
        let urgency = match () {
            () if is_withdrawal || told.channels != guidance.channels => Urgency::AtOnce,
            () if told.remedies != guidance.remedies => Urgency::Order,
            () if told.open != guidance.open => Urgency::Offer,
            () => Urgency::Look,
        };
        if planned.is_some_and(|(_, old)| old >= urgency) {
            return planned;
        }
        let slot = self.service.pacer.slot(urgency);
        Some((planned.map_or(slot, |(at, _)| at.min(slot)), urgency))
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
