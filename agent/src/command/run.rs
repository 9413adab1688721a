//! `run`: the loop. Pulls, probes and reports go on beside it, and only wake it.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use super::{intent, runtime, socket};
use crate::{
    config::Config,
    history::History,
    host::{jittered, uptime},
    identity::Identity,
    pull::{Pulled, Puller},
    reconcile::Reconciler,
    reporter::{Reporter, Update},
    store::Lock,
};

/// Repairs and actions that the status lists.
const RECENT: usize = 50;
/// How long the first report waits for the first pull, so as not to open with old news.
const FIRST_PULL: Duration = Duration::from_secs(10);

enum Wake {
    Look,
    Pulled(Pulled),
    Stop,
}

pub fn run(config: &Config) -> Result<()> {
    let _lock = Lock::take(&config.state_dir)?;
    let (identity, runtime) = (Identity::load_or_create(&config.state_dir)?, runtime()?);
    let ((wake, woken), (poll_now, poll_requests)) = (mpsc::channel(), mpsc::channel());
    forward_signals(&runtime, wake.clone(), poll_now).context("cannot listen for signals")?;

    let puller = Puller::new(config, &identity.age, &runtime, None);
    let mut pulled = puller.pulled().clone();
    let pull_wake = wake.clone();
    thread::Builder::new()
        .name("pull".into())
        .spawn(move || keep_pulling(puller, &pull_wake, &poll_requests))
        .context("cannot start a thread")?;
    let (updates, queued) = tokio::sync::mpsc::unbounded_channel();
    if let Some(reporter) = Reporter::new(config, &identity.signer) {
        runtime.spawn(reporter.serve(queued));
    } else {
        drop(queued);
    }
    let (latest, for_socket) = watch::channel(None);
    socket::serve(&runtime, &config.state_dir, for_socket);

    let mut reconciler =
        Reconciler::new(config, &runtime, Arc::new(move || wake.send(Wake::Look).unwrap_or_default()));
    let mut history =
        History::new(&config.device, pulled.in_force.as_ref().map(|state| state.commit.clone()), RECENT);
    let (mut report_from, mut events) = (uptime() + FIRST_PULL, Vec::new());
    tracing::info!("trimtab-agent {} is running as device {}", env!("CARGO_PKG_VERSION"), config.device);
    loop {
        let (settings, desired) = (pulled.settings(), pulled.in_force.as_ref().map(|state| &state.desired));
        let findings = desired.map(|desired| reconciler.pass(desired, intent(&pulled)));
        let (status, new) = history.add(&pulled, findings.as_ref(), intent(&pulled));
        events.extend(new);
        latest.send_replace(Some(status.clone()));
        let mut next = uptime() + jittered(settings.interval.get());
        if uptime() >= report_from {
            let (digest, heartbeat) = (desired.map(|desired| desired.digest), settings.heartbeat.get());
            let _ = updates.send(Update { status, digest, heartbeat, events: std::mem::take(&mut events) });
        } else {
            next = next.min(report_from);
        }

        let next = findings.and_then(|findings| findings.wake).map_or(next, |wake| wake.min(next));
        let first = woken.recv_timeout(next.saturating_sub(uptime())).ok();
        for wake in first.into_iter().chain(woken.try_iter()) {
            match wake {
                Wake::Look => {}
                Wake::Pulled(newer) => (pulled, report_from) = (newer, Duration::ZERO),
                Wake::Stop => return Ok(()),
            }
        }
    }
}

/// Wakes the loop after the first pull, and then only for news.
fn keep_pulling(mut puller: Puller, wake: &Sender<Wake>, requests: &mpsc::Receiver<()>) {
    let mut told = None;
    loop {
        let pulled = puller.poll();
        let news = Some((pulled.in_force.as_ref().map(Arc::as_ptr), pulled.outcome.clone()));
        if news != told && wake.send(Wake::Pulled(pulled.clone())).is_err() {
            return;
        }
        told = news;
        match requests.recv_timeout(jittered(puller.next_poll_in())) {
            Ok(()) => {
                requests.try_iter().for_each(drop);
                puller.forgive();
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

/// SIGHUP means "pull and look now". SIGTERM and SIGINT end the loop between two passes.
fn forward_signals(runtime: &Handle, wake: Sender<Wake>, poll_now: Sender<()>) -> std::io::Result<()> {
    let _context = runtime.enter();
    let (mut hangup, mut terminate, mut interrupt) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    runtime.spawn(async move {
        loop {
            let message = tokio::select! {
                _ = hangup.recv() => {
                    let _ = poll_now.send(());
                    Wake::Look
                }
                _ = terminate.recv() => Wake::Stop,
                _ = interrupt.recv() => Wake::Stop,
            };
            let _ = wake.send(message);
        }
    });
    Ok(())
}
