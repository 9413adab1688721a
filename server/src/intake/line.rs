//! A device's kept-alive connection: its reports and heartbeats in, and hints out.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    extract::{Path, Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, sleep_until, timeout_at};
use trimtab_fleet::report::{self, Answer, Guidance};
use trimtab_git::web::line::{self, Line};

use super::{Refusal, decoded_header, guidance_for, take_heartbeat, take_report};
use crate::{
    app::{App, Failure, lock},
    roster::Heard,
};

/// A line that a carrier has dropped lingers here until its device would be offline.
const LINES_PER_DEVICE: usize = 8;

/// Spaces hints out, so that the fleet does not ask the repo all at once.
pub struct Pacers {
    gap: Duration,
    /// The next free instant for devices that may take a commit, and for those that may only look at one.
    next: Mutex<[Instant; 2]>,
}

impl Pacers {
    pub fn new(per_second: u32) -> Self {
        Self { gap: Duration::from_secs(1) / per_second.max(1), next: Mutex::new([Instant::now(); 2]) }
    }

    fn slot(&self, is_offer: bool) -> Instant {
        let next = &mut lock(&self.next)[usize::from(is_offer)];
        let slot = Instant::now().max(*next);
        *next = slot + self.gap;
        slot
    }
}

struct Session {
    app: Arc<App>,
    id: String,
    heard: Heard,
    /// What the device has been told. `None` at first, since that went over another connection.
    told: Option<Guidance>,
}

impl Drop for Session {
    fn drop(&mut self) {
        let mut roster = self.app.roster();
        let lines = &mut roster.presence(&self.id).lines;
        *lines = lines.saturating_sub(1);
        self.app.counters.count_line(-1);
    }
}

/// The signature header holds a heartbeat, so that nobody else can make the server keep a connection.
pub async fn open(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    request: Request,
) -> Result<Response, Refusal> {
    if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != line::PROTOCOL) {
        let message = "this route needs `Upgrade: trimtab/1`: have any proxy pass upgrades on";
        return Err(Failure(StatusCode::UPGRADE_REQUIRED, message.into()).into());
    }
    // Its report may have gone to another server a moment ago.
    app.catch_up()?;
    let heard = take_heartbeat(&app, &id, &decoded_header(request.headers(), report::SIGNATURE_HEADER))?;
    match &mut app.roster().presence(&id).lines {
        lines @ ..LINES_PER_DEVICE => *lines += 1,
        _ => {
            return Err(
                Failure(StatusCode::SERVICE_UNAVAILABLE, "this device has too many lines".into()).into()
            );
        }
    }
    app.counters.count_line(1);
    let mut session = Session { app, id, heard, told: None };
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            let _ = session.serve(Line::new(TokioIo::new(upgraded))).await;
        }
    });
    Ok((
        StatusCode::SWITCHING_PROTOCOLS,
        [(header::CONNECTION, "upgrade"), (header::UPGRADE, line::PROTOCOL)],
    )
        .into_response())
}

impl Session {
    async fn serve(&mut self, mut line: Line<TokioIo<Upgraded>>) -> io::Result<()> {
        let (mut board, mut deadline) = (self.app.board.subscribe(), Instant::now() + self.heard.patience());
        let mut hint_at = Some(Instant::now());
        loop {
            let outgoing = tokio::select! {
                frame = timeout_at(deadline, line.receive()) => {
                    let (kind, body) = frame??;
                    match self.take(kind, &body) {
                        Ok(heard) => (deadline, self.heard) = (Instant::now() + heard.patience(), heard),
                        Err(refusal) => {
                            let body = serde_json::to_vec(&refusal.into_answer().1)?;
                            return timeout_at(deadline, line.send(line::ANSWER, &body)).await?;
                        }
                    }
                    matches!(kind, line::REPORT | line::PING).then(|| (line::ANSWER, self.news().unwrap_or_default()))
                }
                _ = board.changed() => None,
                () = sleep_until(hint_at.unwrap_or(deadline)), if hint_at.is_some() => {
                    hint_at = None;
                    self.news().map(|body| (line::HINT, body))
                }
            };
            if let Some((kind, body)) = outgoing {
                self.app.roster().presence(&self.id).count_bytes(body.len() as u64);
                timeout_at(deadline, line.send(kind, &body)).await??;
            }
            let guidance = guidance_for(&self.app, &self.heard);
            if let Some(told) = self.told.as_ref().filter(|told| hint_at.is_none() && **told != guidance) {
                // What is taken back must not wait in line.
                let is_withdrawal =
                    (told.tip == guidance.tip && told.open == told.tip && guidance.open != told.open)
                        || guidance.remedies.len() < told.remedies.len();
                hint_at = Some(if is_withdrawal {
                    Instant::now()
                } else {
                    self.app.pacers.slot(told.open != guidance.open)
                });
            }
        }
    }

    fn take(&self, kind: u8, body: &[u8]) -> Result<Heard, Refusal> {
        let heard = match kind {
            line::REPORT => {
                let (signature, body) = body.split_at_checked(64).unwrap_or_default();
                take_report(&self.app, body, signature)?
            }
            line::HEARTBEAT | line::PING => take_heartbeat(&self.app, &self.id, body)?,
            _ => {
                return Err(
                    Failure(StatusCode::BAD_REQUEST, "this server knows no such message".into()).into()
                );
            }
        };
        match heard.report.status.device == self.id {
            true => Ok(heard),
            false => Err(Failure(StatusCode::FORBIDDEN, "this is another device's line".into()).into()),
        }
    }

    /// An answer with the present guidance, unless the device has that.
    fn news(&mut self) -> Option<Vec<u8>> {
        let guidance = Some(guidance_for(&self.app, &self.heard))
            .filter(|guidance| self.told.as_ref() != Some(guidance))?;
        self.told = Some(guidance.clone());
        serde_json::to_vec(&Answer { guidance: Some(guidance), ..Answer::default() }).ok()
    }
}
