//! Judging a slot that has just booted. It is a commit's trial, in which everything counts as new.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use trimtab_fleet::{Desired, duration::roughly, resource::ResourceId};

use crate::{
    deployment::trial::{Case, Contact, Times, Trial, Verdict},
    engine::{Engine, Findings},
    host::uptime,
    state::in_force::InForce,
};

pub struct SlotTrial {
    pub state: Arc<InForce>,
    /// What the trial compares with.
    blank: Desired,
    trial: Trial,
    times: Times,
    /// When an action last worked.
    advanced: Duration,
    /// The agent has changed the device since it started.
    pub has_changed: bool,
    silent_since: Option<Duration>,
    /// A step that is not reversible has begun, so only a lost link leads back.
    pub is_one_way: bool,
}

impl SlotTrial {
    pub fn new(state: &Arc<InForce>, baseline: &[String]) -> Self {
        let mut broken = BTreeSet::new();
        broken.extend(baseline.iter().filter_map(|id| id.parse().ok()));
        let (mut trial, mut blank, now) =
            (Trial::new(broken, state.bundled), state.desired.clone(), uptime());
        trial.arm();
        blank.resources = Vec::new();
        let times = Times { changed: now, restless: now };
        Self {
            state: state.clone(),
            blank,
            trial,
            times,
            advanced: now,
            has_changed: false,
            silent_since: None,
            is_one_way: false,
        }
    }

    /// `home` is the state of the old slot.
    pub fn judge(
        &mut self,
        home: Option<&Desired>,
        engine: &Engine,
        findings: &Findings,
        contact: Option<Contact>,
        hurried: bool,
    ) -> Verdict {
        let (state, now, mut evidence) = (&self.state.desired, uptime(), findings.evidence.clone());
        let digest = |state: &Desired, id: &ResourceId| {
            state.resources.iter().find(|own| own.id == *id).map(|own| own.digest)
        };
        let is_new = |id: &ResourceId| home.and_then(|home| digest(home, id)) != digest(state, id);
        self.is_one_way |= std::mem::take(&mut evidence.past_return).iter().any(is_new);
        self.has_changed |= evidence.changed;
        if findings.actions.iter().any(|action| action.ok) || !evidence.held.is_empty() {
            self.advanced = now;
        }
        let (good, boot) = ((!self.is_one_way).then_some(&self.blank), &engine.host().boot);
        let case =
            Case { state, good, evidence: &evidence, kinds: engine.kinds(), contact, boot, now, hurried };
        let verdict = self.trial.judge(&mut self.times, &case);
        self.silent_since = self.trial.is_silent().then(|| self.silent_since.unwrap_or(now));
        let Verdict::Open { wake, ask } = verdict else { return verdict };
        // A commit may stay on trial for ever. A slot may not, since the next power cut would end its trial.
        let mut lacking = evidence.unready.iter().chain(evidence.ill.keys()).chain(&evidence.undecided);
        if self.is_one_way || lacking.all(|id| self.trial.baseline.contains(id)) {
            return verdict;
        }
        let patience = state.settings.settle.get() + state.settings.confirm.get();
        let until = self.advanced + patience;
        if now < until || findings.unfinished {
            return Verdict::Open { wake: wake.into_iter().chain((now < until).then_some(until)).min(), ask };
        }
        let reason = findings.sync.reason().or(findings.health.reason()).unwrap_or_default();
        Verdict::Bad(format!("it got no further for {}: {reason}", roughly(patience)))
    }

    pub fn is_silent(&self) -> bool {
        self.silent_since.is_some()
    }

    pub fn is_long_silent(&self) -> bool {
        let patience = self.state.desired.settings.confirm.get() / 4;
        self.silent_since.is_some_and(|since| uptime() >= since + patience)
    }
}
