//! A remedy that the device has taken, from its start to its outcome.

use std::time::Duration;

use trimtab_fleet::{
    duration::roughly,
    report::Outcome,
    resource::{Refresh, ResourceId},
    spec::Kind,
    status::Cause,
};

use super::{Intent, Pass, Standing, gaps::Sight, remedies::Answer};
use crate::{
    host::uptime,
    kind::service::{RECOVERED, STEADY},
    store::remedies::{Treatment, Treatments},
};

/// How long a resource may stay neither faulty nor well, once its remedy has had its time.
const GRACE: Duration = Duration::from_secs(120);
const SOON: Duration = Duration::from_secs(1);

/// What this process knows of the present remedy.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// If there is one, an earlier agent began it.
    #[default]
    Inherited,
    Begun,
    /// When it was first seen to have ended.
    Ended(Duration),
}

impl Pass<'_> {
    pub(super) fn treatments(&self) -> Treatments {
        self.ledger.treatments().cloned().unwrap_or_default()
    }

    /// The remedy that is under way, or whose effect is still awaited.
    pub(super) fn treatment(&self) -> Option<&Treatment> {
        self.ledger.treatments()?.present.as_ref().filter(|_| self.intent == Intent::Enforce)
    }

    pub(super) fn is_treating(&self, id: &ResourceId) -> bool {
        self.treatment().is_some_and(|treatment| treatment.resource == *id)
    }

    /// Whether `id` has yet to restart, run or reboot, for no other reason than an approval.
    pub(super) fn is_owed(&self, id: &ResourceId) -> bool {
        let note = match id.kind() {
            Kind::Service => {
                let stale = self.ledger.services.get(id.name()).and_then(|owned| owned.stale.as_ref());
                stale.map(|stale| (&stale.because, stale.cause))
            }
            kind => {
                let due = self.ledger.due.get(&id.to_string());
                let due = due.filter(|due| kind != Kind::Reboot || due.boot == self.host.boot);
                due.map(|due| (&due.because, due.cause))
            }
        };
        self.treatment().is_some_and(|own| own.remedy == *id && note == Some((&own.resource, Cause::Local)))
    }

    /// The record goes first: a crash may lose a remedy, and cannot repeat one.
    pub(super) fn begin(&mut self, treatment: Treatment) {
        let mut treatments = self.treatments();
        treatments.take(treatment.clone(), &self.desired.settings.budget, &self.host.boot, uptime());
        self.ledger.set_treatments(treatments);
        self.remedies.stage = Stage::Begun;
        self.findings.steps.push(treatment.step(Outcome::Started, None));
        self.grant_a_try(&treatment.remedy);
        if let Err(error) =
            self.outdate(&treatment.remedy, Refresh::Restart, &treatment.resource, Cause::Local)
        {
            self.close(&treatment, Outcome::Failed, Some(error));
        }
        self.look_again(Duration::ZERO);
    }

    /// Comes first in a pass. What an earlier agent saw may be days old, and is no ground for acting now.
    pub(super) fn drop_inherited_remedy(&mut self) {
        let inherited = self.treatment().filter(|_| self.remedies.stage == Stage::Inherited);
        if let Some(treatment) = inherited.filter(|own| self.is_owed(&own.remedy)).cloned() {
            let reason = "the agent was cut off before it had carried it out: approve it again";
            self.close(&treatment, Outcome::Failed, Some(reason.into()));
        }
    }

    fn grant_a_try(&mut self, id: &ResourceId) {
        self.memory.get_mut(&id.to_string()).into_iter().for_each(|memory| memory.setbacks.grant());
    }

    pub(super) fn follow_up(&mut self, treatment: &Treatment) {
        let (Treatment { resource, remedy, .. }, now) = (treatment, uptime());
        let ended_at = if let Stage::Ended(at) = self.remedies.stage {
            at
        } else {
            let failure = self.failure_of(treatment).map(|reason| (Outcome::Failed, reason));
            if let Some((outcome, reason)) = failure.or_else(|| self.second_thoughts(treatment)) {
                return self.close(treatment, outcome, Some(reason));
            }
            if self.standings.get(remedy) == Some(&Standing::Underway)
                || self.findings.evidence.stalled.contains(remedy)
            {
                return;
            }
            // A service that has spent its budget would not be started again for a long time.
            if resource != remedy {
                self.grant_a_try(resource);
            }
            now
        };
        self.remedies.stage = Stage::Ended(ended_at);
        let settle = self.desired.settings.settle.get();
        let patience =
            if resource.kind() == Kind::Service { settle.max(RECOVERED + STEADY * 2) } else { settle };
        let deadline = ended_at + patience;
        let seen_at = self.probes.get(resource).map_or(Some(now), |probe| probe.read_at);
        match self.sight(resource) {
            Sight::Well => self.close(treatment, Outcome::Helped, None),
            sight if (sight == Sight::Faulty && seen_at >= Some(deadline)) || now >= deadline + GRACE => self
                .close(
                    treatment,
                    Outcome::NoEffect,
                    Some(format!("the gap is still there after {}", roughly(patience))),
                ),
            _ => {
                self.findings.busy = true;
                self.findings.wake_at(now + SOON);
            }
        }
    }

    /// Why a remedy that has not been carried out yet, such as a reboot behind a download, no longer should be.
    fn second_thoughts(&self, Treatment { resource, remedy, .. }: &Treatment) -> Option<Answer> {
        let has_acted =
            self.host.going_down.is_some() || self.errands.iter().any(|(_, sent)| sent.id == *remedy);
        if has_acted || !self.is_owed(remedy) {
            None
        } else if self.sight(resource) == Sight::Well {
            Some((Outcome::Refused, "the gap closed before it was carried out".into()))
        } else {
            let is_held =
                self.findings.evidence.held.contains(remedy) || self.paused(resource, remedy).is_some();
            let reason = "a pause, a window or a lock came before it was carried out: approve it again";
            is_held.then(|| (Outcome::Failed, reason.into()))
        }
    }

    fn failure_of(&self, Treatment { resource, remedy, .. }: &Treatment) -> Option<String> {
        if !self.declared.get(resource).is_some_and(|resource| resource.remedies.contains(remedy)) {
            return Some("the commit in force no longer lists it".into());
        }
        let mut own = self.findings.actions.iter().filter(|action| action.resource == remedy.to_string());
        let is_blocked = self.due(remedy).is_some() && self.standings.get(remedy) == Some(&Standing::Failed);
        let blocked = || {
            self.findings
                .faults
                .get(remedy)
                .map_or("what it needs has failed".into(), |fault| fault.sentence.clone())
        };
        own.find_map(|action| action.error.clone()).or_else(|| is_blocked.then(blocked))
    }

    fn close(&mut self, treatment: &Treatment, outcome: Outcome, reason: Option<String>) {
        // The loop must not go on trying what was approved once.
        let remedy = &treatment.remedy;
        match remedy.kind() {
            _ if !self.is_owed(remedy) => {}
            Kind::Service => self.ledger.update_service(remedy.name(), |owned| owned.stale = None),
            _ => self.ledger.due.remove(&remedy.to_string()),
        }
        let treatments = self.treatments().closed();
        self.ledger.set_treatments(treatments);
        if let Some(gap) = self.gaps.get_mut(&treatment.resource) {
            gap.failed_remedies = gap.failed_remedies.saturating_add(1);
        }
        self.findings.steps.push(treatment.step(outcome, reason));
        self.look_again(Duration::ZERO);
    }
}
