//! `POST /api/v1/reports`

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use trimtab_fleet::{
    report::{self, Answer, Report},
    text::{clipped, is_plain_name},
};
use trimtab_git::wire::is_commit_id;

use crate::app::{App, Failure, now};

const MOST_EVENTS: usize = 1000;
const LONGEST_EVENT: usize = 8 << 10;

pub async fn receive(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Answer>), Failure> {
    let report = parse(&body).map_err(|message| Failure(StatusCode::BAD_REQUEST, message))?;
    let refuse = |message: String| Failure(StatusCode::FORBIDDEN, message);
    if report.fleet != app.fleet {
        return Err(refuse("this server is for another fleet: check `server` and `fleet`".into()));
    }
    let (repo, id) = (app.repo(), &report.status.device);
    let signature =
        headers.get(report::SIGNATURE_HEADER).and_then(|value| value.to_str().ok()).unwrap_or_default();
    const FIX: &str = "put the lines from `trimtab-agent identity` into its inventory entry, and push";
    let objection = match repo.inventory.devices.get(id).map(|listed| &listed.key) {
        None => Some(format!("the server's inventory has no device {id}: add it, and push")),
        Some(None) => Some(format!("device {id} has no `key` in the inventory: {FIX}")),
        Some(Some(key)) if !key.signed(&body, signature) => {
            Some(format!("the report is not signed by the `key` of device {id}: {FIX}"))
        }
        Some(Some(_)) => None,
    };
    // The device may have seen a push before we have.
    if objection.is_some() || report.status.commit != repo.inventory.commit {
        app.look_now();
    }
    if let Some(objection) = objection {
        return Err(refuse(objection));
    }
    // Under the database's lock, so that reports are stored in the order in which they were admitted.
    let answer = app.query(|database| match app.nonces.admit(&report) {
        Ok(()) => database.record(report, now()).map(|()| (StatusCode::OK, None)),
        Err(nonce) => Ok((StatusCode::CONFLICT, Some(nonce))),
    });
    answer.map(|(code, nonce)| (code, Json(Answer { nonce, error: None })))
}

fn parse(body: &[u8]) -> Result<Report, String> {
    let report: Report = serde_json::from_slice(body)
        .map_err(|error| format!("this is not a report: {}", clipped(&error.to_string(), 200)))?;
    if report.format > report::FORMAT {
        return Err(format!(
            "this server reads reports of format {}, not {}: upgrade it",
            report::FORMAT,
            report.format
        ));
    }
    let too_long = |event| serde_json::to_vec(event).is_ok_and(|json| json.len() > LONGEST_EVENT);
    if !is_plain_name(&report.status.device)
        || !report.status.commit.as_deref().is_none_or(is_commit_id)
        || report.events.len() > MOST_EVENTS
        || report.events.iter().any(too_long)
    {
        return Err("the report's device, commit or events are malformed".into());
    }
    Ok(report)
}
