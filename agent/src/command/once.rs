//! `once`, `plan` and `status`: pass until settled, then say how it went.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use trimtab_fleet::status::Status;

use super::{intent, runtime, socket};
use crate::{
    config::Config,
    history::History,
    host::uptime,
    identity::Identity,
    pull::{Pulled, Puller},
    reconcile::{Intent, Reconciler},
    reporter::{Reporter, Update},
    store::Lock,
};

/// How long a dry run waits for its probes.
const DRY_PATIENCE: Duration = Duration::from_secs(45);

pub fn once(config: &Config, bundle: Option<&Path>, timeout: Duration) -> Result<Status> {
    let _lock = Lock::take(&config.state_dir)?;
    let (identity, runtime) = (Identity::load_or_create(&config.state_dir)?, runtime()?);
    let mut puller = Puller::new(config, &identity.age, &runtime, None);
    let before = puller.pulled().in_force.as_ref().map(|state| state.commit.clone());
    let pulled = match bundle {
        Some(bundle) => puller.import(bundle),
        None => puller.poll(),
    };
    let mut update = settle(config, &runtime, pulled, before, intent(pulled), timeout);
    if let Some(mut reporter) = Reporter::new(config, &identity.signer)
        && let Err(error) = runtime.block_on(reporter.deliver(&mut update))
    {
        tracing::warn!("{error}");
        update.status.warnings.push(error);
    }
    Ok(update.status)
}

/// What `once` would do with the branch's tip. It writes only to a temporary folder, so it needs no lock.
pub fn plan(config: &Config) -> Result<Status> {
    let (identity, runtime) = (Identity::load_or_pretend(&config.state_dir)?, runtime()?);
    let scratch = tempfile::tempdir().context("cannot make a temporary folder to fetch into (set TMPDIR)")?;
    let mut puller = Puller::new(config, &identity.age, &runtime, Some(scratch.path()));
    Ok(settle(config, &runtime, puller.poll(), None, Intent::Predict, DRY_PATIENCE).status)
}

/// Asks the running agent. Without one, it looks at the device itself, and does not pull.
pub fn status(config: &Config) -> Result<Status> {
    if let Some(status) = socket::ask(&config.state_dir) {
        return Ok(status);
    }
    let pulled = Pulled::load(&config.state_dir, &Identity::load_or_pretend(&config.state_dir)?.age);
    let mut status = settle(config, &runtime()?, &pulled, None, Intent::Observe, DRY_PATIENCE).status;
    status.warnings.push("no agent is running, so `source` is from the last pull".into());
    Ok(status)
}

fn settle(
    config: &Config,
    runtime: &Handle,
    pulled: &Pulled,
    before: Option<String>,
    intent: Intent,
    timeout: Duration,
) -> Update {
    let (wake, woken) = mpsc::channel();
    let mut reconciler =
        Reconciler::new(config, runtime, Arc::new(move || wake.send(()).unwrap_or_default()));
    let mut history = History::new(&config.device, before, usize::MAX);
    let desired = pulled.in_force.as_ref().map(|state| &state.desired);
    let (deadline, mut events) = (uptime() + timeout, Vec::new());
    loop {
        let findings = desired.map(|desired| reconciler.pass(desired, intent));
        let (status, new) = history.add(pulled, findings.as_ref(), intent);
        events.extend(new);
        let Some(findings) = findings.filter(|findings| findings.busy && uptime() < deadline) else {
            return Update {
                status,
                digest: desired.map(|desired| desired.digest),
                heartbeat: pulled.settings().heartbeat.get(),
                events,
            };
        };
        let _ = woken.recv_timeout(findings.wake.unwrap_or(deadline).min(deadline).saturating_sub(uptime()));
    }
}
