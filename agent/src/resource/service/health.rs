//! How a declared service is doing.

use std::time::Duration;

use trimtab_fleet::{
    spec::service::{Service, State},
    status::Health,
};

use super::{
    exits::{ExitCounter, STEADY},
    generated,
    plan::is_changing,
    skipped,
};
use crate::{
    engine::{Job, Pass, Readiness},
    host::{
        init::unit::{Load, Run, Unit},
        uptime,
    },
};

/// Notes the service's health, and returns how that leaves it for what needs it. `sync` is how its job has ended.
pub fn judge(pass: &mut Pass, job: &mut Job, want: &Service, unit: &Unit, sync: Readiness) -> Readiness {
    let (id, settle, is_changing) = (job.id, pass.desired.settings.settle.get(), is_changing(want, unit));
    let host = pass.host;
    let log = || host.init.log_location(id.name());
    let since = if is_changing { changing_for(job, unit, host.is_own_unit(id)) } else { unit.since };
    let unit = Unit { since, ..unit.clone() };
    if let (Some(_), Run::Failed(how)) = (&want.schedule, &unit.run) {
        pass.findings.judge(id, Health::Degraded, format!("{id} {how} on its last run: see {}", log()));
    }
    if !want.enabled
        && unit.enabled.is_none()
        && unit.load == Load::Loaded
        && want.definition.is_none()
        && generated::starts_at_boot(pass, id.name())
    {
        pass.findings.warnings.push(format!(
            "{id} starts at boot all the same, as the file that it is generated from says: remove its [Install] section, or add `noauto`"
        ));
    }
    if want.state != State::Running {
        if is_changing && unit.since < settle {
            pass.look_again(unit.since);
        }
        return Readiness::Ready;
    }
    if matches!(unit.run, Run::Running | Run::Active | Run::Finished) {
        pass.findings.evidence.started.insert(id.clone(), uptime().saturating_sub(unit.since));
    }
    if unit.run == Run::Skipped {
        pass.findings.warnings.extend(skipped::warning(job, &unit));
    }
    let exits = job.memory::<ExitCounter>();
    let (health, how) = match sync == Readiness::Underway && !exits.is_looping() && !is_changing {
        true => (Health::Progressing, "is starting".into()),
        // Its old process may run on, but nothing could start it again.
        false if unit.load == Load::Broken && sync == Readiness::Failed => {
            (Health::Degraded, "has a unit file that systemd refuses, so it could not start at boot".into())
        }
        false if unit.load == Load::Missing && sync == Readiness::Failed && unit.invocation.is_some() => {
            (Health::Degraded, "could not start at boot".into())
        }
        false => exits.health(&unit, settle),
    };
    let hint = match health {
        Health::Degraded if unit.load == Load::Missing => ", since the device has no such unit".into(),
        Health::Degraded if unit.reload_failed && id.name().ends_with(".mount") => {
            ", or could not be unmounted: find what keeps it busy, and restart it".into()
        }
        Health::Degraded => format!(": see {}", log()),
        Health::Healthy | Health::Progressing => String::new(),
    };
    pass.findings.judge(id, health, format!("{id} {how}{hint}"));
    match (health, &unit.run) {
        (Health::Progressing, Run::Running) if sync == Readiness::Ready => {
            pass.findings.busy = true;
            pass.findings.wake_at(uptime() + STEADY.saturating_sub(unit.since));
            Readiness::Ready
        }
        (Health::Progressing, _) => {
            pass.look_again(unit.since);
            Readiness::Underway
        }
        (Health::Degraded, _) => Readiness::Failed,
        (Health::Healthy, _) => Readiness::Ready,
    }
}

/// For how long a unit is known to have been on its way to another state.
fn changing_for(job: &Job, unit: &Unit, is_own: bool) -> Duration {
    // systemd cannot say how long a job has only waited in its queue. An old answer says nothing of the time since.
    let watched = if job.is_outdated { Duration::ZERO } else { job.underway_for() };
    match unit.run {
        // An agent that gets here is not stuck, however long it has taken to start or to end its last pass.
        Run::Starting if is_own => watched,
        Run::Stopping { .. } if is_own => Duration::ZERO,
        _ => unit.since.max(watched),
    }
}

/// For a service that should be running, and that the init system has said nothing about in this pass.
pub fn judge_unseen(pass: &mut Pass, job: &mut Job, is_busy: bool) {
    let (id, exits) = (job.id, job.memory::<ExitCounter>());
    let (health, how) = match (is_busy, exits.is_looping()) {
        (false, _) => (Health::Degraded, "cannot be observed".into()),
        (true, true) => {
            (Health::Degraded, format!("{}: see {}", exits.fault(), pass.host.init.log_location(id.name())))
        }
        (true, false) => (Health::Progressing, "is starting".into()),
    };
    pass.findings.judge(id, health, format!("{id} {how}"));
}
