//! A remedy that the device has taken, from its start to its outcome.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use trimtab_fleet::{
    duration::roughly,
    report::Outcome,
    resource::{Refresh, ResourceId},
    status::Cause,
};

use super::{
    Intent, Pass,
    gaps::Assessment,
    job::{Readiness, Sampling},
    kind::Trigger,
};
use crate::{
    host::{capture::Captured, task::Task, uptime},
    state::remedies::{RemedyLog, RemedyRun},
};

/// How long a resource may stay neither faulty nor well, once its remedy has had its time.
const GRACE: Duration = Duration::from_secs(120);
/// Somebody waits for the end of a task, and it holds up the next.
const TASK_PATIENCE: Duration = Duration::from_secs(30);
const SOON: Duration = Duration::from_secs(1);

pub type Answer = (Outcome, String);

#[derive(Default)]
pub struct RemedyMemory {
    /// When each was given, for which approval, and what it was. Oldest first.
    pub answers: VecDeque<(Duration, String, Answer)>,
    /// The resources whose remedy waits only for a new sample, and since when. An older one may show a gap that has closed.
    pub rechecks: BTreeMap<ResourceId, Duration>,
    pub stage: Stage,
}

/// What this process knows of the present remedy.
#[derive(Default)]
pub enum Stage {
    /// If there is one, an earlier agent began it.
    #[default]
    Inherited,
    Begun,
    /// It is a task with a command of its own.
    Running(Task<Captured>),
    /// When it was first seen to have ended.
    Ended(Duration),
}

impl Pass<'_> {
    pub(super) fn remedy_log(&self) -> RemedyLog {
        self.records.get::<RemedyLog>(RemedyLog::NAME).cloned().unwrap_or_default()
    }

    /// The remedy that is under way, or whose effect is still awaited.
    pub(super) fn present_remedy(&self) -> Option<&RemedyRun> {
        self.records
            .get::<RemedyLog>(RemedyLog::NAME)?
            .present
            .as_ref()
            .filter(|_| self.intent == Intent::Enforce)
    }

    pub(super) fn sampling(&self, id: &ResourceId) -> Option<Sampling> {
        self.memory.jobs.get(&id.to_string())?.sampling
    }

    /// Since when a remedy has been waiting for a new sample of `id`.
    pub fn awaited_sample(&self, id: &ResourceId) -> Option<Duration> {
        self.memory.remedies.rechecks.get(id).copied()
    }

    pub fn is_being_remedied(&self, id: &ResourceId) -> bool {
        self.present_remedy().is_some_and(|run| run.resource == *id)
    }

    /// Whether `id` has a trigger to answer for no other reason than an approval.
    pub fn is_owed(&self, id: &ResourceId) -> bool {
        let run = self.present_remedy().filter(|run| run.remedy == *id);
        run.is_some_and(|run| (self.kinds.of(id).pending_trigger)(self, id) == Some(trigger_of(run)))
    }

    /// The record goes first: a crash may lose a remedy, and cannot repeat one.
    pub(super) fn begin(&mut self, run: RemedyRun) {
        let mut log = self.remedy_log();
        log.take(run.clone(), &self.desired.settings.budget, &self.host.boot, uptime());
        self.records.put_anyway(RemedyLog::NAME, log);
        self.memory.remedies.stage = Stage::Begun;
        self.findings.steps.push(run.step(Outcome::Started, None));
        self.grant_a_try(&run.remedy);
        let begun = match run.has_command() {
            true => self.start_command(&run),
            false => self.trigger(&run.remedy, Refresh::Restart, trigger_of(&run)),
        };
        if let Err(error) = begun {
            self.close(&run, Outcome::Failed, Some(error));
        }
        self.look_again(Duration::ZERO);
    }

    /// Comes first in a pass. What an earlier agent saw may be days old, and is no ground for acting now.
    pub(super) fn drop_inherited_remedy(&mut self) {
        let inherited =
            self.present_remedy().filter(|_| matches!(self.memory.remedies.stage, Stage::Inherited));
        if let Some(run) = inherited.filter(|own| self.is_owed(&own.remedy)).cloned() {
            let reason = "the agent was cut off before it had carried it out: approve it again";
            self.close(&run, Outcome::Failed, Some(reason.into()));
        }
    }

    fn grant_a_try(&mut self, id: &ResourceId) {
        self.memory.jobs.get_mut(&id.to_string()).into_iter().for_each(|memory| memory.backoff.grant());
    }

    pub(super) fn follow_up(&mut self, run: &RemedyRun) {
        if run.has_command() {
            return self.follow_command(run);
        }
        // A task has no gap to close, so it is judged by how the resource is that it has called on.
        let (remedy, now) = (&run.remedy, uptime());
        let resource = if run.is_task() { remedy } else { &run.resource };
        let ended_at = if let Stage::Ended(at) = self.memory.remedies.stage {
            at
        } else {
            let failure = self.failure_of(run).map(|reason| (Outcome::Failed, reason));
            if let Some((outcome, reason)) = failure.or_else(|| self.second_thoughts(run)) {
                return self.close(run, outcome, Some(reason));
            }
            if self.readiness(remedy) == Some(Readiness::Underway)
                || self.findings.evidence.stalled.contains(remedy)
            {
                return;
            }
            // What has spent its budget would not be tried again for a long time.
            if resource != remedy {
                self.grant_a_try(resource);
            }
            now
        };
        self.memory.remedies.stage = Stage::Ended(ended_at);
        let least = if run.is_task() { TASK_PATIENCE } else { self.desired.settings.settle.get() };
        let patience = least.max(self.traits(resource).recovery);
        let deadline = ended_at + patience;
        let seen_at = self.sampling(resource).map_or(Some(now), |sampling| sampling.taken_at);
        match self.assessment(resource) {
            Assessment::Well if !run.is_task() => self.close(run, Outcome::Helped, None),
            Assessment::Well if !self.is_owed(remedy) => self.close(run, Outcome::Succeeded, None),
            seen if (seen == Assessment::Faulty && seen_at >= Some(deadline)) || now >= deadline + GRACE => {
                let (outcome, what) = match run.is_task() {
                    true => (Outcome::Failed, format!("{remedy} is not well")),
                    false => (Outcome::NoEffect, "the gap is still there".into()),
                };
                self.close(run, outcome, Some(format!("{what} after {}", roughly(patience))))
            }
            _ => {
                self.findings.busy = true;
                self.findings.wake_at(now + SOON);
            }
        }
    }

    /// Why a remedy that has not been carried out yet no longer should be.
    fn second_thoughts(&self, run @ RemedyRun { resource, remedy, .. }: &RemedyRun) -> Option<Answer> {
        if self.in_background().any(|id| id == remedy) || !self.is_owed(remedy) {
            None
        } else if !run.is_task() && self.assessment(resource) == Assessment::Well {
            Some((Outcome::Refused, "the gap closed before it was carried out".into()))
        } else {
            let is_held =
                self.findings.evidence.held.contains(remedy) || self.paused(resource, remedy).is_some();
            let reason = "a pause, a window or a lock came before it was carried out: approve it again";
            is_held.then(|| (Outcome::Failed, reason.into()))
        }
    }

    fn failure_of(&self, RemedyRun { resource, remedy, .. }: &RemedyRun) -> Option<String> {
        if !self.declared.get(resource).is_some_and(|resource| resource.remedies.contains(remedy)) {
            return Some("the commit in force no longer lists it".into());
        }
        let mut own = self.findings.actions.iter().filter(|action| action.resource == remedy.to_string());
        let is_blocked = self.due(remedy).is_some() && self.readiness(remedy) == Some(Readiness::Failed);
        let blocked = || {
            self.findings
                .faults
                .get(remedy)
                .map_or("what it needs has failed".into(), |fault| fault.sentence.clone())
        };
        own.find_map(|action| action.error.clone()).or_else(|| is_blocked.then(blocked))
    }

    pub(super) fn close(&mut self, run: &RemedyRun, outcome: Outcome, reason: Option<String>) {
        self.memory.remedies.stage = Stage::Begun;
        // The loop must not go on trying what was approved once.
        if self.is_owed(&run.remedy) {
            (self.kinds.of(&run.remedy).withdraw_trigger)(self, &run.remedy);
        }
        let log = self.remedy_log().closed();
        self.records.put_anyway(RemedyLog::NAME, log);
        if let Some(gap) = self.memory.gaps.get_mut(&run.resource) {
            gap.failed_remedies = gap.failed_remedies.saturating_add(1);
        }
        self.findings.steps.push(run.step(outcome, reason));
        self.look_again(Duration::ZERO);
    }
}

fn trigger_of(run: &RemedyRun) -> Trigger {
    Trigger { because: run.resource.clone(), cause: Cause::Local }
}
