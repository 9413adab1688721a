//! An operator's end of a log or a tunnel.

use axum::{
    Json,
    extract::{Path, Query, Request},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use trimtab_protocol::channel::Subject;

use super::bearer::Bearer;
use crate::{
    error::Error,
    http::{
        failure::Failure,
        logs::{self, LogParameters},
        websocket,
    },
};

#[derive(Deserialize)]
pub struct TunnelParameters {
    challenge: Option<String>,
}

/// Without a WebSocket, the answer is JSON.
pub async fn log(
    Bearer(caller): Bearer,
    Path(device): Path<String>,
    Query(parameters): Query<LogParameters>,
    request: Request,
) -> Result<Response, Failure> {
    let (wanted, acceptance) = (parameters.request()?, websocket::acceptance(request.headers()));
    if wanted.follow && acceptance.is_none() {
        return Err(websocket::required());
    }
    let end = caller.open_channel(device, Subject::Log(wanted)).await?;
    let Some(acceptance) = acceptance else { return Ok(Json(logs::collect(end).await).into_response()) };
    websocket::relay(request, end, |_| (), caller.dismissed());
    Ok(acceptance)
}

pub async fn tunnel(
    Bearer(caller): Bearer,
    Path((device, name)): Path<(String, String)>,
    Query(TunnelParameters { challenge }): Query<TunnelParameters>,
    request: Request,
) -> Result<Response, Failure> {
    if challenge.as_ref().is_some_and(|challenge| !trimtab_protocol::text::is_plain_name(challenge)) {
        return Err(Error::Invalid("`challenge` is up to 64 letters and digits".into()).into());
    }
    let acceptance = websocket::acceptance(request.headers()).ok_or_else(websocket::required)?;
    let end = caller.open_channel(device, Subject::Tunnel { name, challenge }).await?;
    websocket::relay(request, end, |_| (), caller.dismissed());
    Ok(acceptance)
}
