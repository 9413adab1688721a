//! The search for a link: when to try what, and what came of it. It reads no clock and no device.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, resource::ResourceId};

use crate::{
    deployment::{
        stopwatch::Stopwatch,
        trial::{Contact, RETRIES},
    },
    state::stored_id,
};

/// The wait between two rounds doubles up to this multiple of `confirm`, which is a day by default.
const LONGEST_WAIT: u32 = 144;

/// The state that an attempt takes resources from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Base {
    /// The one that the deployment would enforce.
    Home,
    /// The one that was rolled back for a lost link.
    Rejected,
    /// The last one that had a link after a boot.
    Booted,
}

/// What makes a change count, beside the watchers that the commit declares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activation {
    pub reboots: bool,
    #[serde(with = "stored_id")]
    pub restarts: BTreeSet<ResourceId>,
}

/// One thing to try.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub base: Base,
    /// Of the set of secrets that the base is rendered with.
    pub secrets: Digest,
    #[serde(with = "stored_id")]
    pub ids: BTreeSet<ResourceId>,
    pub activation: Activation,
}

impl Attempt {
    fn digest(&self) -> Digest {
        Digest::of_value(&(self.base, self.secrets, self.ids.is_empty()))
    }
}

/// How far a change of state has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// It began in this boot.
    Placing(String),
    Restarting,
    /// It has asked for a reboot in this boot.
    Rebooting(String),
    Listening,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The device is at home, and has no link.
    Waiting,
    Trying(Attempt, Step),
    /// The link came back during this attempt.
    Keeping(Attempt),
    /// The device is at home again, since the link may only have come back by chance.
    Checking(Attempt, Step),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    pub stage: Stage,
    /// For the present stage or step.
    stopwatch: Stopwatch,
    pub round: u32,
    /// The attempts of this round that are over. They are not counted, since each may change what else is worth trying.
    tried: BTreeSet<Digest>,
    /// The checks that have failed.
    checks: usize,
}

/// What a turn of the agent has shown.
pub struct Moment<'a> {
    pub boot: &'a str,
    pub now: Duration,
    pub confirm: Duration,
    /// The last poll, if it began after the present stage or step did.
    pub contact: Option<Contact>,
    /// Nothing is on its way to a change.
    pub is_calm: bool,
    /// The link depends on the state in force, and not on what is left of another.
    pub is_in_place: bool,
    /// For how long a pause, a window or a lock puts off an attempt.
    pub deferral: Duration,
    /// The deployment tries the newest state again by itself, so there is no need to check the home state.
    pub is_retried: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// Look again after this long at the latest, if there is anything to wait for.
    Stay(Option<Duration>),
    /// The stage or step has changed.
    Moved,
    /// As `Moved`, and the device has to reboot.
    Reboot,
    /// The home state has a link.
    Over,
}

impl Search {
    pub fn begin(boot: &str, now: Duration) -> Self {
        Self {
            stage: Stage::Waiting,
            stopwatch: Stopwatch::start(boot, now),
            round: 0,
            tried: BTreeSet::new(),
            checks: 0,
        }
    }

    /// Users notice a reboot, so it is part of four rounds on the first day, and then of one round a week.
    pub fn may_reboot(&self) -> bool {
        matches!(self.round, 0 | 2 | 4) || self.round % 7 == 6
    }

    pub fn is_at_start(&self) -> bool {
        self.round == 0 && self.tried.is_empty()
    }

    /// After about a week, anything that a reboot might cure is worth one.
    pub fn is_last_resort(&self) -> bool {
        self.round > 7 && self.may_reboot()
    }

    /// A fleet's own programs seldom carry the link, so they are set back only twice in the first week.
    pub fn may_disturb_programs(&self) -> bool {
        self.round >= 4 && self.may_reboot()
    }

    /// The attempt in force no longer fits the home state. Only a link ends the search, so that it cannot begin
    /// anew, with its early reboots, again and again.
    pub fn abandon_round(&mut self, boot: &str, now: Duration) {
        *self = Self { round: self.round.saturating_add(1), ..Self::begin(boot, now) };
    }

    /// The attempt that is in force in place of the home state.
    pub fn attempt(&self) -> Option<&Attempt> {
        if let Stage::Trying(attempt, _) | Stage::Keeping(attempt) = &self.stage {
            Some(attempt)
        } else {
            None
        }
    }

    /// `attempts` lists those of the present round.
    pub fn advance(&mut self, at: &Moment, attempts: impl FnOnce(&Self) -> Vec<Attempt>) -> Next {
        let has_link = at.contact.map(|contact| contact.answered || contact.is_unsure);
        let placing = || Step::Placing(at.boot.into());
        match (self.stage.clone(), has_link) {
            (Stage::Waiting, Some(true)) => Next::Over,
            (Stage::Checking(_, Step::Listening), Some(true)) if at.is_in_place => Next::Over,
            (Stage::Waiting, _) => {
                let times =
                    if !self.tried.is_empty() { 0 } else { 2u32.pow(self.round.min(8)).min(LONGEST_WAIT) };
                self.after(at, at.confirm.saturating_mul(times).saturating_add(at.deferral), |this| {
                    has_link?;
                    Some(
                        match attempts(this)
                            .into_iter()
                            .find(|attempt| !this.tried.contains(&attempt.digest()))
                        {
                            Some(attempt) => Stage::Trying(attempt, placing()),
                            None => {
                                (this.round, this.tried) = (this.round.saturating_add(1), BTreeSet::new());
                                Stage::Waiting
                            }
                        },
                    )
                })
            }
            (Stage::Trying(attempt, _), Some(true)) if attempt.ids.is_empty() => Next::Over,
            (Stage::Trying(attempt, _), Some(true)) => self.enter(at, Stage::Keeping(attempt)),
            (Stage::Trying(attempt, Step::Listening), _) => self.after(at, at.confirm / 2, |this| {
                this.tried.extend(has_link.map(|_| attempt.digest()));
                has_link.map(|_| Stage::Waiting)
            }),
            (Stage::Checking(attempt, Step::Listening), _) => self.after(at, at.confirm / 2, |this| {
                this.checks += usize::from(has_link.is_some());
                has_link.map(|_| Stage::Trying(attempt, placing()))
            }),
            (Stage::Trying(attempt, step), _) => self.step(at, attempt, step, Stage::Trying),
            (Stage::Checking(attempt, step), _) => self.step(at, attempt, step, Stage::Checking),
            (Stage::Keeping(attempt), Some(true)) => {
                match RETRIES.get(self.checks).filter(|_| !at.is_retried) {
                    Some(times) => {
                        let wait = at.confirm.saturating_mul(*times).saturating_add(at.deferral);
                        self.after(at, wait, |_| Some(Stage::Checking(attempt, placing())))
                    }
                    None => Next::Stay(None),
                }
            }
            (Stage::Keeping(_), _) => Next::Stay(None),
        }
    }

    fn step(&mut self, at: &Moment, attempt: Attempt, step: Step, stage: fn(Attempt, Step) -> Stage) -> Next {
        let is_overdue = self.stopwatch.read(at.boot, at.now, at.confirm) >= at.confirm;
        let is_placed = at.is_calm && at.is_in_place;
        let Activation { reboots, restarts } = &attempt.activation;
        let next = match step {
            Step::Rebooting(boot) if boot == at.boot && !is_overdue => {
                return Next::Stay(Some(at.confirm / 10));
            }
            Step::Placing(_) | Step::Restarting if !is_placed && !is_overdue => {
                return Next::Stay(Some(at.confirm / 10));
            }
            // In another boot, a reboot that the commit declares has done it.
            Step::Placing(boot) if *reboots && boot == at.boot => {
                self.enter(at, stage(attempt, Step::Rebooting(boot)));
                return Next::Reboot;
            }
            Step::Placing(_) if !restarts.is_empty() => Step::Restarting,
            Step::Placing(_) | Step::Restarting | Step::Rebooting(_) | Step::Listening => Step::Listening,
        };
        self.enter(at, stage(attempt, next))
    }

    /// Once `wait` has passed, goes on to the stage that `next` gives, if it gives one.
    fn after(&mut self, at: &Moment, wait: Duration, next: impl FnOnce(&mut Self) -> Option<Stage>) -> Next {
        let left =
            wait.saturating_sub(self.stopwatch.read(at.boot, at.now, wait.saturating_sub(at.deferral)));
        match left.is_zero().then(|| next(self)).flatten() {
            Some(stage) => self.enter(at, stage),
            None => Next::Stay(Some(if left.is_zero() { at.confirm / 10 } else { left.min(wait / 10) })),
        }
    }

    fn enter(&mut self, at: &Moment, stage: Stage) -> Next {
        (self.stage, self.stopwatch) = (stage, Stopwatch::start(at.boot, at.now));
        Next::Moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    /// The hours at which a search without a link begins an attempt that is offered whenever `is_offered`.
    fn hours_of_attempts(days: u32, is_offered: fn(&Search) -> bool) -> Vec<u64> {
        let attempt = Attempt {
            base: Base::Home,
            secrets: Digest::of(b""),
            ids: BTreeSet::new(),
            activation: Activation::default(),
        };
        let (mut search, mut now, mut hours) =
            (Search::begin("boot", Duration::ZERO), Duration::ZERO, Vec::new());
        while now < HOUR * 24 * days {
            let moment = Moment {
                boot: "boot",
                now,
                confirm: HOUR / 6,
                contact: Some(Contact { began: now, answered: false, is_unsure: false }),
                is_calm: true,
                is_in_place: true,
                deferral: Duration::ZERO,
                is_retried: false,
            };
            match search
                .advance(&moment, |search| Vec::from_iter(is_offered(search).then(|| attempt.clone())))
            {
                Next::Stay(wait) => now += wait.unwrap(),
                _ if matches!(search.stage, Stage::Trying(_, Step::Placing(_))) => {
                    hours.push(now.as_secs() / 3600)
                }
                _ => {}
            }
        }
        hours
    }

    #[test]
    fn attempts_grow_rarer_until_there_is_one_a_day_and_never_end() {
        let hours = hours_of_attempts(365, |_| true);
        assert_eq!(hours[..9], [0, 0, 1, 2, 5, 10, 21, 43, 67]);
        assert!(hours.windows(2).all(|pair| pair[1] - pair[0] <= 25) && hours.last() > Some(&(363 * 24)));
    }

    #[test]
    fn what_users_would_notice_is_rare_and_the_last_resort_waits_for_over_a_week() {
        assert_eq!(hours_of_attempts(16, Search::may_reboot), [0, 1, 5, 21, 186, 354]);
        assert_eq!(hours_of_attempts(16, Search::may_disturb_programs), [5, 21, 186, 354]);
        assert_eq!(hours_of_attempts(16, Search::is_last_resort), [186, 354]);
    }
}
