//! Which operations a unit needs.

use trimtab_fleet::{
    resource::Refresh,
    spec::service::{Service, State},
};

use super::record::Stale;
use crate::{
    engine::{Mismatch, Plan},
    host::init::{
        Operation,
        unit::{Load, Run, Unit},
    },
};

/// `stale` is about the unit's present invocation.
pub fn plan(want: &Service, unit: &Unit, stale: Option<&Stale>, reload_daemon: bool) -> Plan<Operation> {
    let mut plan = Plan::default();
    let mut add = |operation, want: &str, have: &str| {
        // Starting is only the second half of a restart.
        plan.mismatches
            .push(Mismatch { topic: starts(&operation).then_some("start"), ..Mismatch::new(want, have) });
        plan.actions.push(operation);
    };
    let run = want.state == State::Running;
    let unmask = unit.load == Load::Masked && (run || want.enabled);
    if unmask {
        add(Operation::Unmask, "unmasked", "masked");
    }
    match (want.enabled, unit.enabled) {
        (true, Some(false)) => add(Operation::Enable, "enabled", "disabled"),
        (false, Some(true)) if want.state != State::Masked => add(Operation::Disable, "disabled", "enabled"),
        _ => {}
    }

    let outdated = stale.map(|stale| format!("started before {} changed", stale.because));
    let outdated = outdated.or_else(|| unit.redefined.then(|| "started with another definition".into()));
    let reloads =
        stale.is_some_and(|stale| stale.refresh == Refresh::Reload) && unit.can_reload && !unit.redefined;
    match (&unit.run, run, outdated) {
        // Its timer starts it. Only a process from before it had one is ended.
        (state, ..) if want.schedule.is_some() && *state != Run::Running => {}
        (Run::Stopping { overdue: true }, ..) => add(Operation::Kill, "stopped", "ignoring SIGTERM"),
        (Run::Stopping { overdue: false }, ..) => {}
        (Run::Stopped, true, _) => add(Operation::Start(want.definition.clone()), "running", "stopped"),
        (Run::Failed(how), true, _) => {
            add(Operation::Start(want.definition.clone()), "running", &format!("stopped ({how})"))
        }
        // A second reload would be merged into the one under way, which may have read the old files.
        (Run::Reloading, true, _) if reloads => {}
        (Run::Running | Run::Active, true, Some(have)) if reloads => {
            add(Operation::Reload, "reloaded", &have)
        }
        (_, true, Some(have)) => add(Operation::Restart, "restarted", &have),
        (_, true, None) | (Run::Stopped | Run::Failed(_) | Run::Finished | Run::Skipped, false, _) => {}
        (Run::Starting | Run::Respawning(_), false, _) => add(Operation::Stop, "stopped", "starting"),
        (Run::Running | Run::Active | Run::Reloading, false, _) => add(Operation::Stop, "stopped", "running"),
    }
    if want.state == State::Masked && unit.load != Load::Masked {
        add(Operation::Mask, "masked", "unmasked");
    }

    if reload_daemon || (unit.unread_changes && plan.actions.iter().any(starts)) {
        plan.actions.insert(0, Operation::DaemonReload);
    } else if run || want.enabled {
        match unit.load {
            Load::Missing => {
                return Plan::blocked(
                    "a unit",
                    "no such unit",
                    "the device has no such unit: install it, or give the service a `command`",
                );
            }
            Load::Broken => {
                return Plan::blocked(
                    "a valid unit",
                    "a unit that systemd refuses",
                    "systemd refuses its unit file: see `systemctl status`, and mend it",
                );
            }
            Load::Loaded | Load::Masked => {}
        }
    }
    plan
}

fn starts(operation: &Operation) -> bool {
    matches!(operation, Operation::Start(_) | Operation::Restart)
}

/// Whether the unit is on its way from one state to another.
pub fn is_changing(want: &Service, unit: &Unit) -> bool {
    want.schedule.is_none()
        && matches!(unit.run, Run::Starting | Run::Reloading | Run::Stopping { .. } | Run::Respawning(_))
}
