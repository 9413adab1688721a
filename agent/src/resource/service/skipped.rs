//! A unit that a condition of its own has kept from running. That is what its author has asked for, so it is healthy.

use std::time::Duration;

use trimtab_fleet::spec::Kind;

use crate::{
    engine::{Job, Pass},
    host::{
        init::{Operation, unit::Unit},
        uptime,
    },
};

/// What the status shows in the place of a version.
pub const VERSION: &str = "skipped";
/// systemd logs each try.
const RETRY: Duration = Duration::from_secs(600);

pub fn warning(job: &Job, unit: &Unit) -> Option<String> {
    (!unit.oneshot)
        .then(|| format!("{} does not run: it is skipped, as a condition in its unit is not met", job.id))
}

/// systemd looks at a condition only when the unit is started. So one that should stay up is started again now and
/// then, and after the agent has changed something that the condition may be about.
pub fn retry(pass: &mut Pass, job: &Job, unit: &Unit) {
    let changed = pass.last_change(|id| id.kind() != Kind::Service).map(|at| uptime().saturating_sub(at));
    let is_due = unit.since >= RETRY || changed.is_some_and(|ago| ago < unit.since);
    let is_free = job.blocker.is_none() && !job.is_outdated && pass.conditions.pause(Some(job.id)).is_none();
    if is_due
        && is_free
        && !unit.oneshot
        && let Ok(applied) = pass.host.init.apply(job.id.name(), unit, &Operation::Start(None))
    {
        applied.detach();
        pass.look_again(Duration::ZERO);
    }
}
