//! `service`: which verbs a unit needs, and whether it is well.

use std::time::Duration;

use trimtab_fleet::{
    resource::Refresh,
    spec::service::{Service, State},
    status::Health,
};

use super::Plan;
use crate::{
    host::unit::{Load, Run, Unit},
    store::owned::Stale,
    verb::{ServiceVerb, Verb},
};

/// A process is healthy once it has stayed up this long.
pub const STEADY: Duration = Duration::from_secs(3);
/// Earlier exits are forgotten once it has stayed up this long.
pub const RECOVERED: Duration = Duration::from_secs(30);

/// `stale` counts only if it names the unit's present invocation.
pub fn plan(want: &Service, unit: &Unit, stale: Option<&Stale>, reload_daemon: bool) -> Plan {
    let mut plan = Plan::default();
    let mut add = |verb, want: &str, have: &str| {
        plan.gap(want, have);
        plan.verbs.push(Verb::Service(verb));
    };
    let run = want.state == State::Running;
    let unmask = unit.load == Load::Masked && (run || want.enabled);
    if unmask {
        add(ServiceVerb::Unmask, "unmasked", "masked");
    }
    match (want.enabled, unit.enabled) {
        (true, Some(false)) => add(ServiceVerb::Enable, "enabled", "disabled"),
        (false, Some(true)) if want.state != State::Masked => {
            add(ServiceVerb::Disable, "disabled", "enabled")
        }
        _ => {}
    }

    let stale = stale.filter(|stale| Some(&stale.invocation) == unit.invocation.as_ref());
    let outdated = stale.map(|stale| format!("started before {} changed", stale.because));
    let outdated = outdated.or_else(|| unit.redefined.then(|| "started with another definition".into()));
    let reloads =
        stale.is_some_and(|stale| stale.refresh == Refresh::Reload) && unit.can_reload && !unit.redefined;
    match (&unit.run, run, outdated) {
        // Its timer starts it. Only a process from before it had one is ended.
        (state, ..) if want.schedule.is_some() && *state != Run::Running => {}
        (Run::Stopping { overdue: true }, ..) => add(ServiceVerb::Kill, "stopped", "ignoring SIGTERM"),
        (Run::Stopping { overdue: false }, ..) => {}
        (Run::Stopped, true, _) => add(ServiceVerb::Start(want.definition.clone()), "running", "stopped"),
        (Run::Failed(how), true, _) => {
            add(ServiceVerb::Start(want.definition.clone()), "running", &format!("stopped ({how})"))
        }
        // A second reload would be merged into the one under way, which may have read the old files.
        (Run::Reloading, true, _) if reloads => {}
        (Run::Running | Run::Active, true, Some(have)) if reloads => {
            add(ServiceVerb::Reload, "reloaded", &have)
        }
        (_, true, Some(have)) => add(ServiceVerb::Restart, "restarted", &have),
        (_, true, None) | (Run::Stopped | Run::Failed(_) | Run::Finished, false, _) => {}
        (Run::Starting | Run::Respawning(_), false, _) => add(ServiceVerb::Stop, "stopped", "starting"),
        (Run::Running | Run::Active | Run::Reloading, false, _) => {
            add(ServiceVerb::Stop, "stopped", "running")
        }
    }
    if want.state == State::Masked && unit.load != Load::Masked {
        add(ServiceVerb::Mask, "masked", "unmasked");
    }

    if reload_daemon || (unit.unread_changes && plan.verbs.iter().any(Verb::outdates_watchers)) {
        plan.verbs.insert(0, Verb::DaemonReload);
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

/// Counts the exits that nobody asked for.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    expected: Expected,
    exits: u32,
    last_ending: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Expected {
    #[default]
    Nothing,
    /// We started it, and have not seen it run yet.
    Launch,
    Invocation(Option<String>),
}

impl Watch {
    /// For a start or a stop whose process is not seen through an init system.
    pub fn expect(&mut self, launch: bool) {
        self.expected = if launch { Expected::Launch } else { Expected::Nothing };
    }

    pub fn applied(&mut self, verb: &ServiceVerb) {
        match verb {
            ServiceVerb::Start(_) => self.expected = Expected::Launch,
            ServiceVerb::Restart | ServiceVerb::Stop | ServiceVerb::Kill => self.expected = Expected::Nothing,
            _ => {}
        }
    }

    /// Returns whether it has just been found to have exited again.
    pub fn observed(&mut self, unit: &Unit) -> bool {
        let exited = match &unit.run {
            Run::Running | Run::Active | Run::Reloading => {
                let before =
                    std::mem::replace(&mut self.expected, Expected::Invocation(unit.invocation.clone()));
                matches!(before, Expected::Invocation(old) if old != unit.invocation)
            }
            Run::Failed(how) | Run::Respawning(how) => {
                self.last_ending = Some(how.clone());
                let unseen = matches!(unit.run, Run::Respawning(_)) && self.exits == 0;
                std::mem::take(&mut self.expected) != Expected::Nothing || unseen
            }
            Run::Stopped => std::mem::take(&mut self.expected) != Expected::Nothing,
            Run::Starting => {
                // One that fails before it ever runs is seen only here and between its attempts.
                if self.expected == Expected::Nothing {
                    self.expected = Expected::Launch;
                }
                false
            }
            Run::Stopping { .. } | Run::Finished => false,
        };
        self.exits = self.exits.saturating_add(u32::from(exited));
        if matches!(unit.run, Run::Active | Run::Finished)
            || (unit.run == Run::Running && unit.since >= RECOVERED)
        {
            (self.exits, self.last_ending) = (0, None);
        }
        exited && self.is_looping()
    }

    /// One exit is drift. Two in a row are a fault.
    pub fn is_looping(&self) -> bool {
        self.exits >= 2
    }

    pub fn fault(&self) -> String {
        self.last_ending
            .as_ref()
            .map_or("keeps stopping".into(), |how| format!("keeps stopping, and last {how}"))
    }

    /// For a service that should be running. `settle` is how long it may take to start.
    pub fn health(&self, unit: &Unit, settle: Duration) -> (Health, String) {
        match &unit.run {
            _ if self.is_looping() => (Health::Degraded, self.fault()),
            Run::Running | Run::Active if unit.reload_failed => {
                (Health::Degraded, "failed to reload, so it runs on its old configuration".into())
            }
            Run::Running if unit.since < STEADY => (Health::Progressing, "has just started".into()),
            Run::Running | Run::Active | Run::Finished => (Health::Healthy, String::new()),
            Run::Starting if self.exits > 0 && unit.since >= settle && !unit.oneshot => {
                (Health::Degraded, self.fault())
            }
            Run::Respawning(how) if unit.since < settle => {
                (Health::Progressing, format!("{how}, and is starting again"))
            }
            Run::Respawning(how) | Run::Failed(how) => (Health::Degraded, how.clone()),
            Run::Stopped => (Health::Degraded, "is not running".into()),
            _ if unit.since >= settle.max(STEADY) && !unit.oneshot => {
                (Health::Degraded, "is stuck starting or stopping".into())
            }
            Run::Starting => (Health::Progressing, "is starting".into()),
            Run::Reloading => (Health::Progressing, "is reloading".into()),
            Run::Stopping { .. } => (Health::Progressing, "is stopping".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(run: Run, seconds: u64) -> Unit {
        Unit { since: Duration::from_secs(seconds), ..Unit::new(Load::Loaded, run) }
    }

    #[test]
    fn a_short_settle_does_not_make_an_ordinary_stop_a_fault() {
        let health = |seconds| {
            Watch::default()
                .health(&unit(Run::Stopping { overdue: false }, seconds), Duration::from_secs(1))
                .0
        };
        assert_eq!([2, 3].map(health), [Health::Progressing, Health::Degraded]);
    }

    #[test]
    fn a_unit_that_never_gets_to_run_is_known_by_its_exit_also_during_an_attempt() {
        let mut watch = Watch::default();
        watch.observed(&unit(Run::Respawning("exited with status 203".into()), 0));
        assert_eq!(
            watch.health(&unit(Run::Starting, 9), Duration::from_secs(5)),
            (Health::Degraded, "keeps stopping, and last exited with status 203".into())
        );
    }
}
