//! What the agent tells systemd: that it is ready, and that its loop still turns.

use std::{
    env,
    os::{
        linux::net::SocketAddrExt,
        unix::net::{SocketAddr, UnixDatagram},
    },
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use super::uptime;

static FEED_EVERY: LazyLock<Option<Duration>> = LazyLock::new(|| {
    env::var("WATCHDOG_USEC").ok()?.parse().ok().map(|micros| Duration::from_micros(micros) / 4)
});
/// When the watchdog was last fed. `None` once it is meant to bite.
static FED: Mutex<Option<Duration>> = Mutex::new(Some(Duration::ZERO));

/// Each [`must_end`] holds a clone.
static WATCHED: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

fn send(message: &str) -> Option<()> {
    let socket = env::var("NOTIFY_SOCKET").ok()?;
    let address = socket
        .strip_prefix('@')
        .map_or_else(|| SocketAddr::from_pathname(&socket), SocketAddr::from_abstract_name);
    UnixDatagram::unbound().ok()?.send_to_addr(message.as_bytes(), &address.ok()?).ok().map(drop)
}

pub fn ready() {
    send("READY=1");
}

/// How long the loop may sleep between two calls of [`progress`].
pub fn patience() -> Duration {
    FEED_EVERY.unwrap_or(Duration::from_secs(3600))
}

/// Only the loop's own thread calls this, so a loop that hangs gets the agent restarted.
pub fn progress() {
    let Some(period) = FEED_EVERY.filter(|_| Arc::strong_count(&WATCHED) == 1) else { return };
    let mut fed = FED.lock().unwrap_or_else(PoisonError::into_inner);
    if fed.is_some_and(|at| uptime() >= at + period / 2) && send("WATCHDOG=1").is_some() {
        *fed = Some(uptime());
    }
}

/// Has the watchdog cover work beside the loop that takes only a moment: it is not fed while the result is held.
pub fn must_end() -> impl Send {
    WATCHED.clone()
}

/// For when something beside the loop hangs.
pub fn starve() {
    *FED.lock().unwrap_or_else(PoisonError::into_inner) = None;
}
