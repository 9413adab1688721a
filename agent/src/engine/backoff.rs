//! When a verb that is needed is not tried yet: back-off, and the budget of repairs.
//!
//! A *round* is one attempt to bring a resource into sync, however many different verbs that takes.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::settings::Budget;

use super::plan::Mismatch;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// What went wrong with a resource lately. It counts in uptime.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    /// When the latest rounds began, oldest first.
    rounds: VecDeque<Duration>,
    /// Those of the present round. One that is needed again begins the next.
    verbs: Vec<&'static str>,
    /// Failures since it was last in sync.
    failures: u32,
    last: Option<Failure>,
    escalated: bool,
    /// A remedy has earned it one round, whatever its budget says.
    granted: bool,
    /// From 0 to 1. It stretches each delay, so that devices that fail together do not retry together.
    jitter: f64,
}

#[derive(Clone, Debug)]
struct Failure {
    at: Duration,
    reason: String,
    /// What the action itself said, if one failed.
    error: Option<String>,
    /// Mismatches that the verb left just as they were, without failing.
    futile_for: Option<Vec<Mismatch>>,
}

/// The part of a [`Backoff`] that outlasts the agent. Each time is an age.
#[derive(Serialize, Deserialize)]
pub struct StoredBackoff {
    rounds: Vec<Duration>,
    failures: u32,
    last: Option<(Duration, String)>,
    escalated: bool,
}

impl StoredBackoff {
    /// `elapsed` has passed since it was stored. With `granted`, the next round need not wait.
    pub fn restore(self, now: Duration, elapsed: Duration, granted: bool) -> Backoff {
        let at = |age: Duration| now.checked_sub(age.saturating_add(elapsed));
        let failure = |(age, reason)| Failure {
            at: at(age).unwrap_or_default(),
            reason,
            error: None,
            futile_for: None,
        };
        Backoff {
            rounds: self.rounds.into_iter().filter_map(at).collect(),
            failures: self.failures.min(u32::MAX - 1),
            last: self.last.filter(|_| self.failures > 0).map(failure),
            escalated: self.escalated,
            granted,
            ..Backoff::default()
        }
    }
}

/// `failure` is why the last round failed. Without one, the rounds have worked and something undoes them.
#[derive(Debug, PartialEq, Eq)]
pub enum Delay<'a> {
    BackingOff {
        failure: Option<&'a str>,
        until: Duration,
    },
    Escalated {
        failure: Option<&'a str>,
        until: Duration,
    },
    /// Trying again is useless until the mismatches or the spec change.
    Futile {
        reason: &'a str,
    },
}

impl Backoff {
    fn begins_round(&self, verb: &str) -> bool {
        self.verbs.is_empty() || self.verbs.contains(&verb)
    }

    fn rounds_within(&self, budget: &Budget, now: Duration) -> u32 {
        self.rounds.iter().filter(|at| now < **at + budget.per.get()).map(|_| 1).sum()
    }

    pub fn is_blank(&self) -> bool {
        self.rounds.is_empty() && !(self.has_failed() || self.escalated || self.granted)
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub fn is_worth_storing(&self, now: Duration, budget: &Budget) -> bool {
        self.has_failed() || self.escalated || self.rounds_within(budget, now) > 0
    }

    pub fn store(&self, now: Duration, scrub: impl Fn(&str) -> String) -> StoredBackoff {
        let last = self.last.as_ref().filter(|last| last.futile_for.is_none());
        StoredBackoff {
            rounds: self.rounds.iter().map(|at| now.saturating_sub(*at)).collect(),
            failures: self.failures,
            last: last.map(|last| (now.saturating_sub(last.at), scrub(&last.reason))),
            escalated: self.escalated,
        }
    }

    /// Call it before the verb.
    pub fn trying(&mut self, verb: &'static str, now: Duration, budget: &Budget, jitter: f64) {
        if self.begins_round(verb) {
            self.rounds.retain(|at| now < *at + budget.per.get());
            self.rounds.push_back(now);
            self.escalated |= self.rounds_within(budget, now).max(self.failures + 1) >= budget.repairs.get();
            (self.verbs, self.jitter, self.granted) = (Vec::new(), jitter, false);
        }
        self.verbs.push(verb);
    }

    pub fn failed(&mut self, at: Duration, reason: String, futile_for: Option<Vec<Mismatch>>) {
        self.failures = self.failures.saturating_add(1).min(u32::MAX - 1);
        self.last = Some(Failure { at, reason, error: None, futile_for });
        self.verbs.clear();
    }

    /// Rounds stay on the books, since a resource is in sync between any two rounds of a fight.
    pub fn in_sync(&mut self, now: Duration, budget: &Budget) {
        (self.failures, self.last, self.granted) = (0, None, false);
        self.verbs.clear();
        self.escalated &= self.rounds_within(budget, now) > 0;
    }

    /// For a failure that is too costly to repeat soon.
    pub fn escalate(&mut self) {
        self.escalated = true;
    }

    /// The last failure goes, so that the same one is news again.
    pub fn grant(&mut self) {
        (self.granted, self.last) = (true, None);
    }

    /// The rounds that have failed, or have not lasted.
    pub fn tries(&self) -> u32 {
        self.failures.max(self.rounds.len().try_into().unwrap_or(u32::MAX))
    }

    pub fn set_last_error(&mut self, error: String) {
        self.last.iter_mut().for_each(|last| last.error = Some(error.clone()));
    }

    pub fn last_error(&self) -> Option<&str> {
        self.last.as_ref()?.error.as_deref()
    }

    pub fn delay(
        &self,
        verb: &str,
        mismatches: &[Mismatch],
        now: Duration,
        budget: &Budget,
    ) -> Option<Delay<'_>> {
        if let Some(Failure { reason, futile_for: Some(futile_for), .. }) = &self.last
            && futile_for == mismatches
        {
            return Some(Delay::Futile { reason });
        }
        if self.granted || !self.begins_round(verb) {
            return None;
        }
        let last = self.last.as_ref().filter(|last| last.futile_for.is_none());
        let (failure, began) = (last.map(|last| last.reason.as_str()), self.rounds.back().copied());
        let stretched = |delay: Duration| delay.mul_f64(1.0 + self.jitter / 4.0);
        let doubled = |times: u32| stretched((FIRST_DELAY * 2u32.pow(times.min(16))).min(LONGEST_DELAY));
        if let Some(began) = began.filter(|_| self.escalated) {
            let until = began + stretched(budget.rarely());
            return (now < until).then_some(Delay::Escalated { failure, until });
        }
        // The first half of the budget is spent without delay.
        let repeats = self.rounds_within(budget, now).checked_sub(budget.repairs.get().div_ceil(2));
        let until = last
            .map(|last| last.at + doubled(self.failures - 1))
            .max(began.zip(repeats).map(|(began, repeats)| began + doubled(repeats)))?;
        (now < until).then_some(Delay::BackingOff { failure, until })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a verb is tried in a day, if it is needed every `period` and `fails` or not.
    fn tries(period: usize, fails: bool) -> Vec<u64> {
        let (mut backoff, budget) = (Backoff::default(), Budget::default());
        let attempt = |&second: &u64| {
            let now = Duration::from_secs(second);
            let is_free = backoff.delay("write", &[], now, &budget).is_none();
            if is_free {
                backoff.trying("write", now, &budget, 0.0);
                if fails { backoff.failed(now, "no".into(), None) } else { backoff.in_sync(now, &budget) }
            }
            is_free
        };
        (0..86_400).step_by(period).filter(attempt).collect()
    }

    #[test]
    fn a_failing_verb_is_tried_ever_less_often_and_then_rarely() {
        assert_eq!(tries(1, true)[..12], [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 2311, 4111]);
    }

    #[test]
    fn a_fight_spends_the_budget_and_an_occasional_repair_is_never_held() {
        assert_eq!(tries(1, false)[..12], [0, 1, 2, 3, 4, 5, 7, 11, 19, 35, 1835, 3635]);
        assert_eq!(tries(120, false).len(), 720);
    }

    #[test]
    fn a_futile_verb_waits_for_another_gap_and_not_for_time() {
        let gap = |have: &str| vec![Mismatch::new("mode 0600", have)];
        let (mut backoff, budget) = (Backoff::default(), Budget::default());
        backoff.failed(Duration::ZERO, "FAT".into(), Some(gap("mode 0755")));
        assert_eq!(
            backoff.delay("set-mode", &gap("mode 0755"), Duration::MAX, &budget),
            Some(Delay::Futile { reason: "FAT" })
        );
        assert_eq!(backoff.delay("write", &gap("absent"), Duration::ZERO, &budget), None);
    }
}
