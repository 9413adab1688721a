//! What devices send: greetings, reports and heartbeats. Each counts once, and only if the inventory's key signed it.

pub mod line;

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::de::DeserializeOwned;
use trimtab_fleet::{
    Digest,
    report::{self, Answer, Greeting, Guidance, Heartbeat, Purpose, Report},
    text::{clipped, is_plain_name},
};
use trimtab_git::wire::is_commit_id;

use crate::{
    app::{App, Board, Failure, now},
    gap, limits,
    replica::{Change, Writing},
    roster::{Heard, Message, Said},
};

const MOST_EVENTS: usize = 1000;
const LONGEST_EVENT: usize = 8 << 10;
/// No device has used more since its last report.
const MOST_BYTES: u64 = 1 << 40;

pub enum Refusal {
    /// It may be a replay. With the nonce, if there is one, the next message will count.
    Stale(Option<String>),
    Failed(Failure),
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Refusal {
    fn into_answer(self) -> (StatusCode, Answer) {
        match self {
            Self::Stale(nonce) => {
                let error =
                    nonce.is_none().then(|| "the heartbeat stands for no known report: send one".into());
                (StatusCode::CONFLICT, Answer { nonce, error, guidance: None })
            }
            Self::Failed(Failure(code, error)) => (code, Answer { error: Some(error), ..Answer::default() }),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (code, answer) = self.into_answer();
        (code, Json(answer)).into_response()
    }
}

pub fn decoded_header(headers: &HeaderMap, name: &str) -> Vec<u8> {
    headers.get(name).map(|value| report::from_header(value.as_bytes())).unwrap_or_default()
}

pub fn parse<T: DeserializeOwned>(body: &[u8], what: &str) -> Result<T, Failure> {
    serde_json::from_slice(body).map_err(|error| {
        Failure(StatusCode::BAD_REQUEST, format!("this is not {what}: {}", clipped(&error.to_string(), 200)))
    })
}

/// Whether it is for this fleet, and names a possible device.
pub fn check_sender(app: &App, fleet: Digest, id: &str) -> Result<(), Failure> {
    if !is_plain_name(id) {
        return Err(Failure(StatusCode::BAD_REQUEST, "the device's id is malformed".into()));
    }
    check_fleet(app, fleet)
}

pub fn check_fleet(app: &App, fleet: Digest) -> Result<(), Failure> {
    match fleet == app.fleet {
        true => Ok(()),
        false => Err(Failure(
            StatusCode::FORBIDDEN,
            "this server is for another fleet: check `server` and `fleet`".into(),
        )),
    }
}

fn check_signature(
    app: &App,
    id: &str,
    purpose: Purpose,
    body: &[u8],
    signature: &[u8],
) -> Result<(), Failure> {
    const FIX: &str = "put the lines from `trimtab-agent identity` into its inventory entry, and push";
    let repo = app.board().repo;
    let objection = match repo.inventory.devices.get(id).map(|listed| &listed.key) {
        Some(Some(key)) if key.has_signed(purpose, body, signature) => return Ok(()),
        None if repo.inventory.commit.is_none() => {
            return Err(Failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server has not read the repo yet: see its log".into(),
            ));
        }
        None => format!("the server's inventory has no device {id}: add it, and push"),
        Some(None) => format!("device {id} has no `key` in the inventory: {FIX}"),
        Some(Some(_)) => format!("the report is not signed by the `key` of device {id}: {FIX}"),
    };

    Err(Failure(StatusCode::FORBIDDEN, objection))
}

/// Returns the session's serial.
fn admit(app: &App, id: &str, boot: &str, nonce: &str, counter: u64) -> Result<u64, Refusal> {
    let mut roster = app.roster();
    let presence = roster.presence(id);
    let serial = app
        .nonces
        .serial_of(nonce, id, boot)
        .filter(|serial| presence.admit(*serial, nonce, counter, app.nonces.void()));
    let serial = serial.ok_or_else(|| Refusal::Stale(Some(app.nonces.issue(id, boot))))?;
    // Only now, so that replays cannot use up a device's share.
    presence.bucket.take(limits::DEVICE)?;
    Ok(serial)
}

fn check_shape(report: &Report) -> Result<(), Failure> {
    let too_long = |event| serde_json::to_vec(event).is_ok_and(|json| json.len() > LONGEST_EVENT);
    let mut commits =
        report.status.commit.iter().chain(report.progress.iter().flat_map(|progress| &progress.opened));
    let message = if report.format > report::FORMAT {
        format!("this server reads reports of format {}, not {}: upgrade it", report::FORMAT, report.format)
    } else if !commits.all(|commit| is_commit_id(commit))
        || report.bytes > MOST_BYTES
        || report.events.len() > MOST_EVENTS
        || report.events.iter().any(too_long)
    {
        "the report's commits, bytes or events are malformed".into()
    } else {
        return Ok(());
    };
    Err(Failure(StatusCode::BAD_REQUEST, message))
}

/// When it returns, the report is on disk.
fn take_report(app: &App, body: &[u8], signature: &[u8]) -> Result<Heard, Refusal> {
    let take = || {
        let mut report: Report = parse(body, "a report")?;
        let id = report.status.device.clone();
        check_shape(&report)?;
        check_sender(app, report.fleet, &id)?;
        // The device may have seen the push with its key before we have.
        check_signature(app, &id, Purpose::Report, body, signature)
            .inspect_err(|_| report.status.commit.iter().for_each(|commit| app.bell.suggest_once(commit)))?;
        // In the transaction, so that reports are stored in the order in which they were admitted, by any server.
        let mut writing = Writing::begin(app).map_err(Failure::of_database)?;
        let serial = admit(app, &id, &report.boot, &report.nonce, report.counter)?;
        gap::tidy(&mut report.status.gaps);
        let answered = app.approvals.answered(&id, &mut report.events);
        let (events, before) =
            (std::mem::take(&mut report.events), app.roster().presence(&id).heard_before(serial));
        let heard = Heard::new(Arc::new(report), now());
        let Heard { report, received, .. } = &heard;
        let mut store = || {
            writing.record(report, &events, before.as_ref().map(|before| &*before.report), *received)?;
            let message =
                Message::new(&id, serial, &report.nonce, report.counter, Said::Report(report.clone()));
            writing.announce(&Change::Heard(vec![message]), *received)?;
            if !answered.is_empty() {
                writing.set_approvals(&answered)?;
                writing.announce(&Change::Outcomes(answered.clone()), *received)?;
            }
            writing.commit()
        };
        store().map_err(Failure::of_database)?;
        app.approvals.learn(answered);
        app.roster().note(&id, serial, heard.clone(), report.bytes + body.len() as u64);
        Ok(heard)
    };
    let heard = tokio::task::block_in_place(take).inspect_err(|refusal| app.counters.refused(refusal))?;
    let (Board { repo, rollout }, commit) = (app.board(), heard.report.status.commit.as_ref());
    let is_known = commit == repo.tip.as_ref()
        || rollout.is_some_and(|rollout| {
            rollout.has_waves() || rollout.offer(&heard.report.status.device).is_none()
        });
    if !is_known {
        app.bell.suggest();
    }
    app.counters.reported();
    app.director.stir();
    Ok(heard)
}

fn take_heartbeat(app: &App, id: &str, bytes: &[u8]) -> Result<Heard, Refusal> {
    let take = || {
        let heartbeat = Heartbeat::from_bytes(bytes)
            .ok_or_else(|| Failure(StatusCode::BAD_REQUEST, "a heartbeat has 72 bytes".into()))?;
        app.check_database()?;
        let (repo, sessions) = (app.board().repo, app.roster().sessions_below(id, heartbeat.counter));
        let key = repo.inventory.devices.get(id).and_then(|listed| listed.key.as_ref());
        let session =
            sessions.into_iter().find(|(_, nonce)| key.is_some_and(|key| heartbeat.is_from(key, nonce)));
        let (serial, nonce) = session.ok_or(Refusal::Stale(None))?;
        let mut roster = app.roster();
        let presence = roster.presence(id);
        let before = presence
            .heard_before(serial)
            .filter(|_| presence.admit(serial, &nonce, heartbeat.counter, u64::MAX));
        let heard = Heard { received: now(), ..before.ok_or(Refusal::Stale(None))? };
        presence.bucket.take(limits::DEVICE)?;
        roster.note(id, serial, heard.clone(), bytes.len() as u64);
        app.replica.pass_on(|| Message::new(id, serial, &nonce, heartbeat.counter, Said::Heartbeat));
        Ok(heard)
    };
    take().inspect(|_| app.counters.beat()).inspect_err(|refusal| app.counters.refused(refusal))
}

fn guidance_for(app: &App, heard: &Heard) -> Guidance {
    let opened = heard.report.progress.as_ref().and_then(|progress| progress.opened.as_deref());
    app.guidance(&heard.report.status.device, opened)
}

fn guided(guidance: Guidance) -> Json<Answer> {
    Json(Answer { guidance: Some(guidance), ..Answer::default() })
}

pub async fn report(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    let heard = take_report(&app, &body, &decoded_header(&headers, report::SIGNATURE_HEADER))?;
    Ok(guided(guidance_for(&app, &heard)))
}

pub async fn heartbeat(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    Ok(guided(guidance_for(&app, &take_heartbeat(&app, &id, &body)?)))
}

pub async fn greeting(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Answer>, Refusal> {
    let Greeting { fleet, device, nonce, boot, counter, opened } = parse(&body, "a greeting")?;
    check_sender(&app, fleet, &device)?;
    check_signature(
        &app,
        &device,
        Purpose::Greeting,
        &body,
        &decoded_header(&headers, report::SIGNATURE_HEADER),
    )?;
    let serial = admit(&app, &device, &boot, &nonce, counter)?;
    app.replica.pass_on(|| Message::new(&device, serial, &nonce, counter, Said::Greeting));
    app.roster().presence(&device).greet();
    app.director.stir();
    Ok(guided(app.guidance(&device, opened.as_deref())))
}
