//! A read-only copy of the branch for enrolled devices. Stock `git` keeps it and serves it.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use axum::{
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{Semaphore, mpsc},
};
use trimtab_fleet::{report::from_header, text::clipped};
use trimtab_git::{Follower, PullError, Remote};

use crate::{
    app::{App, Failure, lock, now},
    auth::credential,
    limits,
};

/// Each request is a process.
const AT_ONCE: usize = 32;
/// A device that takes nothing for this long gives up its place.
const STALL: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(300);

pub struct Mirror {
    folder: PathBuf,
    reference: String,
    places: Arc<Semaphore>,
    /// The tip that it was last asked to have, and when that failed, if it did.
    tried: Mutex<Option<(String, Option<Instant>)>>,
}

impl Mirror {
    pub fn open(data: &Path, branch: &str) -> Result<Self> {
        let mirror = Self {
            folder: std::path::absolute(data.join("mirror.git"))?,
            reference: format!("refs/heads/{branch}"),
            places: Arc::new(Semaphore::new(AT_ONCE)),
            tried: Mutex::default(),
        };
        mirror.run(&["version"]).context("--mirror needs `git`: install it")?;
        Ok(mirror)
    }

    fn git(&self) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("GIT_DIR", &self.folder).env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.git().args(arguments).output()?;
        ensure!(
            output.status.success(),
            "git says \"{}\"",
            clipped(&String::from_utf8_lossy(&output.stderr), 300)
        );
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub fn tip(&self) -> Option<String> {
        self.run(&["rev-parse", "--verify", &format!("{}^{{commit}}", self.reference)]).ok()
    }

    /// Whether it has `tip`, the follower's. Whatever is wrong with the copy is mended by making it again.
    pub fn catch_up(&self, tip: &str, follower: &Follower, remote: &mut Remote) -> bool {
        match lock(&self.tried).as_ref().filter(|(tried, _)| tried == tip) {
            Some((_, None)) => return true,
            Some((_, Some(failed))) if failed.elapsed() < RETRY => return false,
            _ => {}
        }
        let updated = self.update(tip, follower, remote).or_else(|error| match error.is::<PullError>() {
            true => Err(error),
            false => fs::remove_dir_all(&self.folder)
                .map_err(Into::into)
                .and_then(|()| self.update(tip, follower, remote)),
        });
        updated
            .iter()
            .for_each(|()| drop(self.run(&["-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"])));
        let failed = updated
            .inspect_err(|error| tracing::warn!("the mirror is not served: {error:#}"))
            .err()
            .map(|_| Instant::now());
        *lock(&self.tried) = Some((tip.into(), failed));
        failed.is_none()
    }

    fn update(&self, tip: &str, follower: &Follower, remote: &mut Remote) -> Result<()> {
        self.run(&["init", "--quiet", "--bare", "--template="])?;
        let have = self.tip();
        if have.as_deref() != Some(tip) {
            let mut index = self.git();
            index
                .args(["index-pack", "--stdin", "--fix-thin"])
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::piped());
            let mut child = index.spawn()?;
            let mut input = child.stdin.take();
            // If git stops reading, its own message says why.
            let copied = follower.copy(remote, have.as_deref(), |bytes| {
                input.take_if(|input| input.write_all(bytes).is_err());
                Ok(())
            });
            drop(input);
            let output = child.wait_with_output()?;
            copied?;
            ensure!(
                output.status.success(),
                "git says \"{}\"",
                clipped(&String::from_utf8_lossy(&output.stderr), 300)
            );
        }
        self.run(&["rev-list", "--objects", "--quiet", "--max-count=1", tip])?;
        self.run(&["update-ref", &self.reference, tip])?;
        self.run(&["symbolic-ref", "HEAD", &self.reference]).map(drop)
    }
}

async fn admit<'a>(app: &'a App, headers: &HeaderMap) -> Result<&'a Mirror, Response> {
    let repo = app.board().repo;
    let offered = from_header(credential(headers, "basic").unwrap_or_default().as_bytes());
    let offered = String::from_utf8_lossy(&offered);
    let id = offered.split_once(':').unwrap_or_default().0;
    let key = repo.inventory.devices.get(id).and_then(|listed| listed.key.as_ref());
    if !key.is_some_and(|key| app.nonces.is_ticket(&offered, id, key, now())) {
        let failure = Failure(
            StatusCode::UNAUTHORIZED,
            "the mirror is for enrolled devices, whose signed reports earn them a token".into(),
        );
        return Err(([(header::WWW_AUTHENTICATE, "Basic realm=\"trimtab\"")], failure).into_response());
    }
    app.roster().presence(id).bucket.take(limits::DEVICE).map_err(IntoResponse::into_response)?;
    // Another server may have told the device of a commit that this one has yet to fetch.
    app.catch_up().map_err(IntoResponse::into_response)?;
    app.bell.answered().await;
    let mirror = app.mirror.as_ref().filter(|_| app.board().repo.mirrored);
    mirror.ok_or_else(|| {
        Failure(StatusCode::SERVICE_UNAVAILABLE, "the mirror is not served: see the server's log".into())
            .into_response()
    })
}

pub async fn advertise(State(app): State<Arc<App>>, headers: HeaderMap) -> Result<Response, Response> {
    serve(admit(&app, &headers).await?, &headers, None).await
}

pub async fn upload(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Response> {
    serve(admit(&app, &headers).await?, &headers, Some(body)).await
}

/// Without `request`, it is the greeting.
async fn serve(mirror: &Mirror, headers: &HeaderMap, request: Option<Bytes>) -> Result<Response, Response> {
    let is_version_2 = headers.get("git-protocol").is_some_and(|protocol| protocol == "version=2");
    let mut command = tokio::process::Command::from(mirror.git());
    command.args([
        "-c",
        "uploadpack.allowFilter=true",
        "-c",
        "pack.threads=1",
        "upload-pack",
        "--stateless-rpc",
    ]);
    command.args(request.is_none().then_some("--advertise-refs")).arg(&mirror.folder);
    command.envs(is_version_2.then_some(("GIT_PROTOCOL", "version=2")));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let place = mirror.places.clone().acquire_owned().await;
    let mut child = command.spawn().map_err(|error| {
        Failure(StatusCode::SERVICE_UNAVAILABLE, format!("the server cannot run git: {error}"))
            .into_response()
    })?;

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
