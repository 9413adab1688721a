//! Judging a new state: whether it is good, bad or not known yet. It reads no clock and no device.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired,
    resource::{Resource, ResourceId},
};

use super::stopwatch::Stopwatch;
use crate::{
    engine::{Evidence, Kinds},
    state::stored_id,
};

/// A state that was rolled back is tried again after these multiples of `confirm`, and then never.
pub const RETRIES: [u32; 3] = [3, 12, 48];
/// More than a few power cuts and a declared reboot come to.
const MOST_INTERRUPTIONS: u32 = 5;

/// The last poll of the repo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    /// As an uptime.
    pub began: Duration,
    pub answered: bool,
    /// It got no answer, for a reason that says nothing against the link, as when the host asks for patience.
    pub is_unsure: bool,
}

/// What the loop should do about a trial, or about a lost link.
#[derive(Default)]
pub struct Advice {
    pub wake: Option<Duration>,
    /// Poll now, over a new connection.
    pub ask: bool,
    /// The repo has not answered since the last change, and a rollback may follow.
    pub is_silent: bool,
    /// The next pass has something else to do than the last.
    pub is_moving: bool,
    pub reboot: bool,
}

/// What must outlast a reboot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// What was broken before, and is not held against the new state.
    #[serde(with = "stored_id")]
    pub baseline: BTreeSet<ResourceId>,
    /// Its last change has had `settle`, and broke nothing.
    watched: bool,
    /// The repo has yet to answer since the last change.
    unconfirmed: bool,
    /// It came in a bundle.
    linkless: bool,
    /// What a pause, a window or a lock is holding. A power cut may bring that about, without any action.
    #[serde(default, with = "stored_id")]
    held: BTreeSet<ResourceId>,
    /// For how long polls have been failing.
    silence: Option<Stopwatch>,
    /// An action has changed the device.
    #[serde(default)]
    has_changed: bool,
    /// How often the agent was interrupted during the watch.
    #[serde(default)]
    interruptions: u32,
    /// The runbook that has made the last good state useless.
    pub past_return: Option<ResourceId>,
}

/// What one process knows of a trial.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// The last change, or else the start of this process.
    pub changed: Duration,
    /// When something was last seen to be under way, or the watch ended. Only a later answer confirms the link.
    pub restless: Duration,
}

pub struct Case<'a> {
    pub state: &'a Desired,
    /// The state to go back to. Without one, a state whose link works is good enough, whatever is broken in it.
    pub good: Option<&'a Desired>,
    pub evidence: &'a Evidence,
    pub kinds: &'a Kinds,
    pub contact: Option<Contact>,
    pub boot: &'a str,
    pub now: Duration,
    /// Do not wait out `settle` once all is well, since the process or the state is about to end.
    pub hurried: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    /// Why, as a sentence.
    Bad(String),
    /// The repo has not answered for `confirm`.
    CutOff,
    Open {
        /// When to judge again, at the latest.
        wake: Option<Duration>,
        /// An answer from the repo would help.
        ask: bool,
    },
}

impl Trial {
    pub fn new(baseline: BTreeSet<ResourceId>, linkless: bool) -> Self {
        Self { baseline, linkless, ..Self::default() }
    }

    /// A trial that is still open goes on under the next commit, which is measured against the same good state.
    pub fn continued(mut self, baseline: BTreeSet<ResourceId>, linkless: bool) -> Self {
        self.baseline.extend(baseline);
        Self { watched: false, silence: None, interruptions: 0, linkless, ..self }
    }

    pub fn is_watching(&self) -> bool {
        !self.watched
    }

    pub fn is_silent(&self) -> bool {
        self.silence.is_some()
    }

    /// Whether the repo has yet to answer since the last change.
    pub fn is_unconfirmed(&self) -> bool {
        self.unconfirmed
    }

    /// The agent before this one was cut off, or the device has rebooted. Returns why that is once too often.
    pub fn interrupted(&mut self) -> Option<String> {
        self.interruptions += u32::from(!self.watched || self.unconfirmed);
        (self.interruptions >= MOST_INTERRUPTIONS).then(|| {
            format!(
                "the agent has ended or the device has rebooted {} times before it had settled",
                self.interruptions
            )
        })
    }

    /// Call it before the first change too, since the agent may not live to see that end.
    pub fn arm(&mut self) {
        (self.watched, self.unconfirmed) = (false, !self.linkless);
    }

    pub fn judge(&mut self, times: &mut Times, case: &Case) -> Verdict {
        let &Case { state, evidence, now, .. } = case;
        let is_new_trouble = |id: &&ResourceId| !self.baseline.contains(*id);
        let changed = evidence.changed || !self.held.is_subset(&evidence.held);
        let is_restless = changed || evidence.undecided.iter().any(|id| is_new_trouble(&id));
        let is_whole = !evidence.unready.iter().chain(evidence.ill.keys()).any(|id| is_new_trouble(&id));
        let is_ready = !is_restless && (is_whole || case.good.is_none());
        self.held.clone_from(&evidence.held);
        if changed {
            (times.changed, self.has_changed) = (now, self.has_changed || evidence.changed);
            self.arm();
        }
        if is_restless {
            times.restless = now;
        }
        let one_way = evidence.past_return.iter().find(|id| !case.is_unchanged(id));
        self.past_return = self.past_return.take().or(one_way.cloned());
        let fatal = evidence
            .fatal
            .iter()
            .find(|(id, _)| !self.baseline.contains(id))
            .map(|(_, sentence)| &**sentence);
        let regression = || self.regression(case).filter(|_| !self.watched);
        let fault = fatal.or_else(regression).or_else(|| self.victim_of_half_a_release(case));
        if let Some(sentence) = fault.filter(|_| case.good.is_some()) {
            return Verdict::Bad(sentence.into());
        }

        let settled_at =
            if case.hurried { times.changed } else { times.changed + state.settings.settle.get() };
        if !self.watched && now >= settled_at && !is_restless && (is_ready || !case.hurried) {
            (self.watched, times.restless) = (true, now);
        }
        let confirm = state.settings.confirm.get();
        match case.contact.filter(|_| self.unconfirmed) {
            Some(Contact { is_unsure: true, .. }) => self.silence = None,
            Some(Contact { answered: false, .. }) if self.silent_for(case, confirm) >= confirm => {
                return Verdict::CutOff;
            }
            Some(Contact { answered: true, began, .. }) => {
                self.silence = None;
                // What was broken before the commit can still cut the link, once it takes the commit in.
                self.unconfirmed = !self.watched
                    || began < times.restless
                    || evidence.is_acting
                    || !evidence.pending.is_empty();
            }
            _ => {}
        }
        if self.watched && !self.unconfirmed && is_ready {
            return Verdict::Good;
        }
        let asked_at = case.contact.map(|contact| contact.began);
        let is_due = asked_at < Some(times.restless);
        let ask = self.unconfirmed
            && (is_due && !is_restless
                || asked_at.is_some_and(|at| self.is_silent() && now >= at + confirm / 10));
        let wake = [
            (changed && !evidence.changed).then_some(now),
            (!self.watched && now < settled_at).then_some(settled_at),
            self.is_silent().then(|| now + confirm / 10),
        ];
        Verdict::Open { wake: wake.into_iter().flatten().min(), ask }
    }

    /// Something that was healthy or is new, and that has had what it needs to be well.
    fn regression<'c>(&self, case: &'c Case) -> Option<&'c str> {
        let Evidence { ill, waiting, stalled, excused, changed, .. } = case.evidence;
        // Nothing says which package a unit comes from, or what a probe checks.
        let may_lack_something = |id: &ResourceId| {
            stalled.iter().filter(|other| !self.baseline.contains(other)).any(|other| {
                match case.kinds.of(id).traits.checks {
                    true => !case.is_unchanged(id),
                    false => case.kinds.of(other).traits.provides && case.before(id).is_none(),
                }
            })
        };
        // What it checks may have come after it in this pass.
        let is_early =
            |id: &ResourceId| *changed && case.kinds.of(id).traits.checks && !case.is_unchanged(id);
        let is_excused = |id: &ResourceId| {
            [&self.baseline, waiting, stalled, excused].iter().any(|set| set.contains(id))
                || may_lack_something(id)
                || is_early(id)
        };
        ill.iter().find(|(id, _)| !is_excused(id)).map(|(_, sentence)| sentence.as_str())
    }

    /// A workload of the good state that has died while only a part of the new one is in place. The watch does
    /// not limit this, since a process may first meet its new files weeks later. What is still on its way has `settle`.
    fn victim_of_half_a_release<'c>(&self, case: &'c Case) -> Option<&'c str> {
        let Evidence { ill, unready, undecided, waiting, stalled, held, excused, .. } = case.evidence;
        let is_missing = |id: &ResourceId| {
            !ill.contains_key(id)
                && [&self.baseline, undecided, waiting, held].iter().all(|set| !set.contains(id))
                && (self.watched || !stalled.contains(id))
        };
        let is_victim = |id: &ResourceId| {
            id.kind().is_workload()
                && case.before(id).is_some()
                && [&self.baseline, excused].iter().all(|set| !set.contains(id))
        };
        let (_, sentence) = ill.iter().find(|(id, _)| is_victim(id))?;
        (self.has_changed && self.past_return.is_none() && unready.iter().any(is_missing)).then_some(sentence)
    }

    fn silent_for(&mut self, case: &Case, confirm: Duration) -> Duration {
        let silence = self.silence.get_or_insert_with(|| Stopwatch::start(case.boot, case.now));
        silence.read(case.boot, case.now, confirm)
    }
}

impl Case<'_> {
    fn before(&self, id: &ResourceId) -> Option<&Resource> {
        self.good?.resources.iter().find(|resource| resource.id == *id)
    }

    fn is_unchanged(&self, id: &ResourceId) -> bool {
        self.before(id).is_some_and(|old| {
            self.state.resources.iter().any(|new| new.id == *id && new.digest == old.digest)
        })
    }
}
