//! Git's smart HTTP protocol, answered from the mirror.

mod resume;
mod spool;

use std::{process::Stdio, sync::Arc};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Semaphore,
};
use trimtab_protocol::{Digest, report::from_header};

use self::spool::{Spool, Writer};
use super::DeviceService;
use crate::{
    error::{Error, Result},
    http::{blocking::Pool, peer::credential},
};

/// Git writes to the spool, so how long it keeps its place does not depend on any device.
static PROCESSES: Semaphore = Semaphore::const_new(32);
static SPOOL: Spool = Spool::new(1 << 30);
/// Of an advertisement in version 0 of the protocol.
const HEADING: &[u8] = b"001e# service=git-upload-pack\n0000";

pub async fn advertise(State(service): State<Arc<DeviceService>>, headers: HeaderMap) -> Result<Response> {
    serve(&service, &headers, None).await
}

pub async fn upload(
    State(service): State<Arc<DeviceService>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    serve(&service, &headers, Some(body)).await
}

/// Without `request`, it is the advertisement.
async fn serve(service: &DeviceService, headers: &HeaderMap, request: Option<Bytes>) -> Result<Response> {
    let offered = from_header(credential(headers, "basic").unwrap_or_default().as_bytes());
    match service.intake.check_mirror_token(&String::from_utf8_lossy(&offered)) {
        Err(error @ Error::Unauthenticated(_)) => {
            return Ok(([(header::WWW_AUTHENTICATE, "Basic realm=\"trimtab\"")], error).into_response());
        }
        checked => checked?,
    }
    // Another server may have told the device of a commit that this one has yet to fetch.
    service.catch_up(|state| state.catch_up()).await?;
    let state = &service.intake.state;
    state.refresh.wait_for_announced().await;
    let repo = state.snapshots.get().repo;
    let mirror = service.mirror.as_ref().filter(|_| repo.mirrored);
    let mirror =
        mirror.ok_or_else(|| Error::Unavailable("the mirror is not served: see the server's log".into()))?;

    let is_version_2 = headers.get("git-protocol").is_some_and(|protocol| protocol == "version=2");
    let mut command = tokio::process::Command::from(mirror.upload_pack(request.is_none(), is_version_2));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let kind = if request.is_some() { "result" } else { "advertisement" };
    let key = Digest::of_value(&(&repo.inventory.commit, is_version_2, request.as_deref().map(Digest::of)));
    let (answer, writer) = SPOOL.answer(key, mirror.folder());
    if let Some(writer) = writer {
        let heading = if request.is_none() && !is_version_2 { HEADING } else { &[] };
        // A task of its own, since other devices may share the answer after this one has gone.
        tokio::spawn(async move {
            writer.finish(run(command, request.unwrap_or_default(), heading, &writer)).await;
        });
    }
    let body = Body::from_stream(answer.chunks().await.map_err(Error::Unavailable)?);
    Ok(([(header::CONTENT_TYPE, format!("application/x-git-upload-pack-{kind}"))], body).into_response())
}

/// What git has against a request is part of its output, so its exit status adds nothing.
async fn run(
    mut command: tokio::process::Command,
    request: Bytes,
    heading: &[u8],
    writer: &Writer,
) -> Result<(), String> {
    let failed = |error| format!("the server cannot run git: {error}");
    let _place = PROCESSES.acquire().await;
    let mut child = Pool::System.run(move || command.spawn()).await.map_err(failed)?;
    if let Some(mut input) = child.stdin.take() {
        // If git stops reading, its output says why.
        let _ = input.write_all(&request).await;
    }
    if let Some(mut output) = child.stdout.take() {
        let start = resume::skip(&mut output, resume::offset_in(&request)).await.map_err(failed)?;
        writer.copy(heading.chain(start.as_slice()).chain(output)).await?;
    }
    child.wait().await.map(drop).map_err(failed)
}
