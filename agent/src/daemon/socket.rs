//! The running agent's status, over a socket in `state_dir`. A status file would wear the flash.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixListener,
    runtime::Handle,
    sync::watch,
};
use trimtab_fleet::status::Status;

use crate::host::task::Waker;

const PATIENCE: Duration = Duration::from_secs(30);

/// A socket's path may be 107 bytes at most, so it is reached through a handle on its folder.
fn at_socket<T>(state_dir: &Path, open: impl FnOnce(&str) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(state_dir)?;
    open(&format!("/proc/self/fd/{}/agent.sock", folder.as_raw_fd()))
}

/// The caller holds the lock, so a socket that is there already is a dead agent's.
pub fn serve(runtime: &Handle, state_dir: &Path, mut latest: watch::Receiver<Option<Status>>, hint: Waker) {
    let _context = runtime.enter();
    let listener = at_socket(state_dir, |path| {
        let _ = fs::remove_file(path);
        UnixListener::bind(path)
    });
    let listener = match listener {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!("`trimtab-agent status` cannot reach this agent: {error}"),
    };
    runtime.spawn(async move {
        loop {
            let Ok((mut stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            };
            let json = latest
                .wait_for(Option::is_some)
                .await
                .ok()
                .and_then(|status| serde_json::to_vec(&*status).ok());
            let hint = hint.clone();
            tokio::spawn(tokio::time::timeout(PATIENCE, async move {
                stream.write_all(&json.unwrap_or_default()).await?;
                stream.shutdown().await?;
                stream.read_u8().await.map(|_| hint())
            }));
        }
    });
}

/// `None` if no agent answers.
pub fn ask(state_dir: &Path) -> Option<Status> {
    exchange(state_dir, b"")
}

/// As [`ask`], and has the agent make a pass soon.
pub fn ask_to_look(state_dir: &Path) -> Option<Status> {
    exchange(state_dir, b"!")
}

fn exchange(state_dir: &Path, wish: &[u8]) -> Option<Status> {
    let mut stream = at_socket(state_dir, |path| UnixStream::connect(path)).ok()?;
    let _ = stream.write_all(wish);
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    serde_json::from_reader(io::BufReader::new(stream)).ok()
}
