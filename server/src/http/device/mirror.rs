//! Git's smart HTTP protocol, answered from the mirror.

use std::{io, process::Stdio, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{Semaphore, mpsc},
};
use trimtab_protocol::report::from_header;

use super::DeviceService;
use crate::{
    error::{Error, Result},
    http::{blocking::Pool, peer::credential},
};

/// Each request is a process.
static PROCESSES: Semaphore = Semaphore::const_new(32);
/// A device that takes nothing for this long gives up its place.
const STALL: Duration = Duration::from_secs(60);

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
    service.catch_up().await?;
    let state = &service.intake.state;
    state.refresh.wait_for_announced().await;
    let mirror = service.mirror.as_ref().filter(|_| state.snapshots.get().repo.mirrored);
    let mirror =
        mirror.ok_or_else(|| Error::Unavailable("the mirror is not served: see the server's log".into()))?;

    let is_version_2 = headers.get("git-protocol").is_some_and(|protocol| protocol == "version=2");
    let mut command = tokio::process::Command::from(mirror.upload_pack(request.is_none(), is_version_2));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let place = PROCESSES.acquire().await;
    let spawned = Pool::System.run(move || command.spawn()).await;
    let mut child =
        spawned.map_err(|error| Error::Unavailable(format!("the server cannot run git: {error}")))?;

    let (kind, (sender, mut chunks)) =
        (if request.is_some() { "result" } else { "advertisement" }, mpsc::channel(2));
    // A task of its own, so that a stalled device's process ends although nobody asks for the next chunk.
    tokio::spawn(async move {
        let (_place, mut input, mut output) = (place, child.stdin.take()?, child.stdout.take()?);
        if request.is_none() && !is_version_2 {
            sender.send(b"001e# service=git-upload-pack\n0000".to_vec()).await.ok()?;
        }
        input.write_all(&request.unwrap_or_default()).await.ok()?;
        drop(input);
        loop {
            let mut chunk = Vec::with_capacity(64 << 10);
            if output.read_buf(&mut chunk).await.ok()? == 0 {
                return child.wait().await.ok();
            }
            sender.send_timeout(chunk, STALL).await.ok()?;
        }
    });
    let body = futures_util::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(io::Result::Ok))
    });
    Ok(([(header::CONTENT_TYPE, format!("application/x-git-upload-pack-{kind}"))], Body::from_stream(body))
        .into_response())
}
