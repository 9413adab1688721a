//! Whether a process is well, by the exits that have been seen.

use std::time::Duration;

use trimtab_fleet::status::Health;

use crate::host::init::unit::{Run, Unit};

/// A process is healthy once it has stayed up this long.
pub const STEADY: Duration = Duration::from_secs(3);
/// Earlier exits are forgotten once it has stayed up this long.
pub const RECOVERED: Duration = Duration::from_secs(30);
/// How a process ends on SIGKILL or SIGTERM, which come from outside. A container adds 128 to the number.
const KILLED: [&str; 4] = ["signal 9", "signal 15", "status 137", "status 143"];

/// Counts the exits that nobody asked for.
#[derive(Clone, Debug, Default)]
pub struct ExitCounter {
    expected: Expected,
    exits: u32,
    last_ending: Option<String>,
    /// The run that was last seen to have ended.
    ended: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Expected {
    #[default]
    Nothing,
    /// We started it, and have not seen it run yet.
    Launch,
    Invocation(Option<String>),
}

impl ExitCounter {
    /// After a start, with `launch`, or after a stop or a restart.
    pub fn expect(&mut self, launch: bool) {
        self.expected = if launch { Expected::Launch } else { Expected::Nothing };
    }

    /// Returns whether it has just been found to have exited again.
    pub fn observed(&mut self, unit: &Unit) -> bool {
        let exited = match &unit.run {
            Run::Running | Run::Active => {
                let before =
                    std::mem::replace(&mut self.expected, Expected::Invocation(unit.invocation.clone()));
                matches!(before, Expected::Invocation(old) if old != unit.invocation)
            }
            Run::Failed(how) | Run::Respawning(how) => {
                self.last_ending = Some(how.clone());
                // A process that ends at once may never be seen running, but each of its runs has a name.
                let before = std::mem::replace(&mut self.ended, unit.invocation.clone());
                let is_another = before.is_some() && self.ended.is_some() && before != self.ended;
                let unseen = matches!(unit.run, Run::Respawning(_)) && (self.exits == 0 || is_another);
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
            Run::Skipped => {
                self.expected = Expected::Nothing;
                false
            }
            // A restart that is still queued looks like a reload, and the end of that run is no exit.
            Run::Reloading | Run::Stopping { .. } | Run::Finished => false,
        };
        self.exits = self.exits.saturating_add(u32::from(exited));
        if matches!(unit.run, Run::Active | Run::Finished | Run::Skipped)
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

    /// Whether it has lately ended by itself. Where a person `can_stop` it, an end without a cause is taken for that.
    pub fn has_crashed(&self, can_stop: bool) -> bool {
        let is_own = |how: &String| !KILLED.iter().any(|ending| how.ends_with(ending));
        self.exits > 0 && self.last_ending.as_ref().map_or(!can_stop, is_own)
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
            Run::Running | Run::Active | Run::Finished | Run::Skipped => (Health::Healthy, String::new()),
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
    use crate::host::init::unit::Load;

    fn unit(run: Run, seconds: u64) -> Unit {
        Unit { since: Duration::from_secs(seconds), ..Unit::new(Load::Loaded, run) }
    }

    #[test]
    fn a_short_settle_does_not_make_an_ordinary_stop_a_fault() {
        let health = |seconds| {
            ExitCounter::default()
                .health(&unit(Run::Stopping { overdue: false }, seconds), Duration::from_secs(1))
                .0
        };
        assert_eq!([2, 3].map(health), [Health::Progressing, Health::Degraded]);
    }

    #[test]
    fn restarts_that_wait_in_the_queue_are_no_exits() {
        let mut counter = ExitCounter::default();
        for [old, new] in [["a", "b"], ["b", "c"]] {
            counter.expect(false);
            counter.observed(&Unit { invocation: Some(old.into()), ..unit(Run::Reloading, 0) });
            counter.observed(&Unit { invocation: Some(new.into()), ..unit(Run::Running, 0) });
        }
        assert_eq!(counter.exits, 0);
    }

    #[test]
    fn a_loop_is_known_although_every_look_falls_between_two_runs() {
        let mut counter = ExitCounter::default();
        counter.expect(true);
        let looping = ["a", "a", "b"].map(|run| {
            let ended = unit(Run::Respawning("exited with status 1".into()), 0);
            counter.observed(&Unit { invocation: Some(run.into()), ..ended });
            counter.is_looping()
        });
        assert_eq!(looping, [false, false, true]);
    }

    #[test]
    fn a_kill_and_a_stop_are_no_crashes() {
        let has_crashed = |run| {
            let mut counter = ExitCounter::default();
            counter.observed(&unit(Run::Running, 5));
            counter.observed(&unit(run, 0));
            counter.has_crashed(true)
        };
        let endings = ["exited with status 1", "was killed by signal 11", "was killed by signal 15"];
        assert_eq!(endings.map(|how| has_crashed(Run::Failed(how.into()))), [true, true, false]);
        assert!(!has_crashed(Run::Stopped));
    }

    #[test]
    fn a_unit_that_never_gets_to_run_is_known_by_its_exit_also_during_an_attempt() {
        let mut counter = ExitCounter::default();
        counter.observed(&unit(Run::Respawning("exited with status 203".into()), 0));
        assert_eq!(
            counter.health(&unit(Run::Starting, 9), Duration::from_secs(5)),
            (Health::Degraded, "keeps stopping, and last exited with status 203".into())
        );
    }
}
