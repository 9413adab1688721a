//! `once`, `plan` and `status`: pass until settled, then say how it went.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use trimtab_fleet::{report::Order, status::Status};

use crate::{
    config::Config,
    cycle::{Cycle, Duty},
    daemon::socket,
    deployment::Contact,
    host::{
        task::{Executor, runtime},
        uptime,
    },
    identity::Identity,
    pull::{Pulled, Puller},
    report::{Reporter, ServerStatus, Update},
    state::{Lock, in_force::InForce, starts::Starts},
};

/// How long a dry run waits for its probes.
const DRY_PATIENCE: Duration = Duration::from_secs(45);

pub fn once(config: &Config, bundle: Option<&Path>, timeout: Duration) -> Result<Status> {
    let _lock = Lock::take(&config.state_dir)?;
    let (identity, runtime) = (Identity::load_or_create(&config.state_dir)?, runtime()?);
    let mut reporter = Reporter::new(config, &identity);
    let server_status = reporter.as_ref().map_or_else(ServerStatus::absent, Reporter::server_status);
    let mut puller = Puller::new(config, &identity.age, &runtime, server_status.clone(), None);
    reporter.iter_mut().filter(|_| bundle.is_none()).for_each(|reporter| runtime.block_on(reporter.greet()));
    let contact = match bundle {
        Some(bundle) => {
            puller.import(bundle);
            Contact { began: uptime(), answered: false, is_unsure: false }
        }
        None => puller.contact(false),
    };
    let (pulled, orders) = (puller.pulled().clone(), server_status.borrow().orders());
    let ask = || (bundle.is_none()).then(|| (puller.contact(true), puller.pulled().clone()));
    let mut update = Run { config, identity: &identity, runtime: &runtime, duty: Duty::Once, timeout }
        .settle(pulled, Some(contact), &orders, ask);
    if let Some(wanted) =
        puller.pulled().update.as_ref().filter(|wanted| wanted.version != env!("CARGO_PKG_VERSION"))
    {
        update
            .status
            .warnings
            .push(format!("only `trimtab-agent run` takes up the agent {}", wanted.version));
    }
    if let Some(mut reporter) = reporter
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
    let server_status = runtime.block_on(Reporter::peek(config, &identity));
    let mut puller = Puller::new(config, &identity.age, &runtime, server_status, Some(scratch.path()));
    let run = Run { config, identity: &identity, runtime: &runtime, duty: Duty::Plan, timeout: DRY_PATIENCE };
    Ok(run.settle(puller.poll().clone(), None, &[], || None).status)
}

/// What an agent that owns nothing yet would do to reach `state`.
pub fn predict(config: &Config, state: InForce) -> Result<Status> {
    let (scratch, mut config) =
        (tempfile::tempdir().context("cannot make a temporary folder (set TMPDIR)")?, config.clone());
    config.state_dir = scratch.path().into();
    let identity = Identity::load_or_pretend(&config.state_dir)?;
    let pulled = Pulled { in_force: Some(Arc::new(state)), ..Pulled::load(&config.state_dir, &identity.age) };
    let run = Run {
        config: &config,
        identity: &identity,
        runtime: &runtime()?,
        duty: Duty::Plan,
        timeout: DRY_PATIENCE,
    };
    Ok(run.settle(pulled, None, &[], || None).status)
}

/// Passes over what the device has already until it is settled. It neither pulls nor reports.
pub fn converge(config: &Config, timeout: Duration) -> Result<Status> {
    let _lock = Lock::take(&config.state_dir)?;
    without_pulling(config, Duty::Once, timeout)
}

/// Beside a running agent, it only looks.
pub fn second_pass(config: &Config, timeout: Duration) -> Result<Status> {
    match socket::ask(&config.state_dir) {
        Some(_) => without_pulling(config, Duty::Status, DRY_PATIENCE),
        None => converge(config, timeout),
    }
}

fn without_pulling(config: &Config, duty: Duty, timeout: Duration) -> Result<Status> {
    let identity = Identity::load_or_pretend(&config.state_dir)?;
    let run = Run { config, identity: &identity, runtime: &runtime()?, duty, timeout };
    Ok(run.settle(Pulled::load(&config.state_dir, &identity.age), None, &[], || None).status)
}

/// Asks the running agent. Without one, it looks at the device itself, and does not pull.
pub fn status(config: &Config) -> Result<Status> {
    if let Some(status) = socket::ask(&config.state_dir) {
        return Ok(status);
    }
    let mut status = without_pulling(config, Duty::Status, DRY_PATIENCE)?;
    status.warnings.push("no agent is running, so `source` is from the last pull".into());
    Ok(status)
}

struct Run<'a> {
    config: &'a Config,
    identity: &'a Identity,
    runtime: &'a Handle,
    duty: Duty,
    timeout: Duration,
}

impl Run<'_> {
    /// `ask` polls again, to confirm that a change has left the link working.
    fn settle(
        &self,
        mut pulled: Pulled,
        mut contact: Option<Contact>,
        orders: &[Order],
        mut ask: impl FnMut() -> Option<(Contact, Pulled)>,
    ) -> Update {
        let (wake, woken) = mpsc::channel();
        let wake = Arc::new(move || wake.send(()).unwrap_or_default());
        let hosts = self.config.hosts(Executor::threads(self.runtime.clone(), wake));
        let mut cycle =
            Cycle::new(self.config, &self.identity.age, &pulled, self.duty, Starts::default(), hosts);
        let (deadline, mut events) = (uptime() + self.timeout, Vec::new());
        // Only the process that has cut the link waits for it. A later one adds to the time, and goes.
        let had_link = contact.is_some_and(|contact| contact.answered);
        loop {
            let mut turn = cycle.turn(&pulled, contact, orders.into());
            let mut update = cycle.report(&pulled, &mut turn);
            events.append(&mut update.events);
            let is_in_time = uptime() < deadline;
            if let Some((newer, news)) =
                (turn.advice.ask && had_link && is_in_time && !turn.findings.busy).then(&mut ask).flatten()
            {
                // What was wrong with a source in the first poll may not show in the second.
                let mut warnings = std::mem::take(&mut pulled.outcome.warnings);
                warnings.retain(|warning| !news.outcome.warnings.contains(warning));
                (contact, pulled) = (Some(newer), news);
                pulled.outcome.warnings.extend(warnings);
            } else if is_in_time && (turn.findings.busy || (turn.advice.is_silent && had_link)) {
                let _ = woken.recv_timeout(
                    turn.findings.wake.unwrap_or(deadline).min(deadline).saturating_sub(uptime()),
                );
            } else {
                cycle.finish(&turn);
                return Update { events, ..update };
            }
        }
    }
}
