//! What an agent does when the runs before it have ended early: it asks the repo first, and at worst does nothing else.

use std::time::Duration;

use trimtab_fleet::{
    Digest,
    duration::roughly,
    settings::Budget,
    status::{Health, Sync},
};

use crate::{
    deployment::Contact,
    engine::{Conditions, Findings},
    host::uptime,
    pull::Pulled,
    state::{in_force::InForce, starts::Starts},
};

/// The longest that the agent waits for the repo. At boot, a modem may need most of it.
const ASKING: Duration = Duration::from_secs(60);
/// From this many short runs in a row, not even the first pass comes before the first poll.
const WARY: u32 = 3;
/// From this many, the device is escalated.
const ALARMING: u32 = 5;
/// From this many failed starts, no pass is made. A state on trial has been rolled back two starts earlier.
const HOPELESS: u32 = 7;
/// After that, one start in this many makes its pass at once. What ends the agent may be something that only a pass
/// would remove, and may end it before any wait is over.
const BOLD: u32 = 4;

pub struct Survival {
    starts: Starts,
    began: Duration,
    /// While no pass is made: the newest state as it was at the start.
    halted_on: Option<Option<Digest>>,
}

fn newest(pulled: &Pulled) -> Option<Digest> {
    pulled.in_force.as_ref().map(|state| state.desired.digest)
}

/// A run has lasted once it has got through one period of the budget.
fn lasting(state: Option<&InForce>) -> Duration {
    state.map_or_else(Budget::default, |state| state.desired.settings.budget).per.get()
}

impl Survival {
    pub fn new(starts: Starts, pulled: &Pulled) -> Self {
        Self {
            halted_on: (starts.failed_starts() >= HOPELESS).then(|| newest(pulled)),
            starts,
            began: uptime(),
        }
    }

    pub fn conditions(&self, pulled: &Pulled, has_answered: bool) -> Conditions {
        let is_early = || uptime() < self.began + ASKING.min(pulled.settings().confirm.get());
        Conditions {
            has_link: has_answered,
            follows_unclean_end: self.starts.is_unclean,
            is_asking_repo: self.starts.is_counting() && !has_answered && is_early(),
            ..Conditions::default()
        }
    }

    pub fn is_wary(&self) -> bool {
        self.starts.short_runs() >= WARY
    }

    pub fn resume(&mut self) {
        self.halted_on = None;
    }

    /// Whether this turn must do without a pass.
    pub fn holds_back(&mut self, pulled: &Pulled, contact: Option<Contact>, notes: &mut Findings) -> bool {
        notes.warnings.extend(self.starts.damage.clone());
        if self.halted_on.is_some_and(|state| state != newest(pulled)) {
            self.halted_on = None;
            self.starts.passed(Duration::MAX);
        }
        let failed_starts = self.starts.failed_starts();
        if failed_starts > HOPELESS && (failed_starts - HOPELESS).is_multiple_of(BOLD) {
            self.halted_on = None;
            return false;
        }
        let rarely = || pulled.settings().budget.rarely();
        self.halted_on.take_if(|_| uptime() >= self.began.saturating_add(rarely()));
        let (until, value, reason) = if self.halted_on.is_some() {
            let (count, wait) = (self.starts.failed_starts(), roughly(rarely()));
            let reason = format!(
                "the agent has ended {count} times before its first pass was over, so for {wait} it only pulls and reports: push a fix, or run `trimtab-agent resume`"
            );
            (self.began.saturating_add(rarely()), Sync::Escalated, reason)
        } else if self.is_wary() && contact.is_none() && uptime() < self.began + ASKING {
            (
                self.began + ASKING,
                Sync::Waiting,
                "the agent asks the repo first, since its last runs ended early".into(),
            )
        } else {
            return false;
        };
        notes.sync.note(value, reason);
        notes
            .health
            .note(Health::Progressing, "the agent has not looked at the device since it started".into());
        notes.wake_at(until);
        true
    }

    /// Call it after each pass, with what that has found.
    pub fn passed(&mut self, state: Option<&InForce>, findings: &mut Findings) {
        let lasting = lasting(state);
        self.starts.passed(lasting);
        self.starts.lasts_at(lasting).into_iter().for_each(|at| findings.wake_at(at));
        if let count @ ALARMING.. = self.starts.short_runs() {
            let reason = format!(
                "the agent has ended or the device has rebooted {count} times in a row, each within {} of the start: check its power, its memory and its journal",
                roughly(lasting)
            );
            // A rollback has dealt with the likely cause, and says so.
            match findings.sync.value {
                Sync::RolledBack | Sync::Escalated => findings.warnings.push(reason),
                _ => findings.sync.note(Sync::Escalated, reason),
            }
        }
    }

    /// A run whose end `is_planned` is not a short one, however soon that comes.
    pub fn end(&mut self, state: Option<&InForce>, is_planned: bool) {
        self.starts.end(if is_planned { Duration::ZERO } else { lasting(state) });
    }
}
