//! The steps that every job goes through: observe, plan, gate, apply, and observe again.

use std::{any::Any, rc::Rc, time::Duration};

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    status::{Cause, Sync},
};

use super::{
    Intent, Pass,
    background::{BackgroundAction, Collected},
    conclude::End,
    job::{Blocker, Job, Memory, Readiness},
    kind::{Kind, Leftover, Outcome, Unobserved},
    plan::{Action, Effect, Mismatch, Pace, Verb, download_of},
    target::{AnyPlan, Target, Typed},
};
use crate::{
    host::{
        random::chance,
        task::{Applied, FailureClass},
        uptime,
    },
    state::ownership::OwnershipRecord,
};

/// More than any plan needs. It ends a fight with another program.
const MOST_ACTIONS: usize = 8;
const UNDONE: &str = "another program may be undoing it";

/// A job whose next action is only a moment away.
pub struct Postponed {
    awaited: Option<ResourceId>,
    has_download: bool,
}

impl Pass<'_> {
    /// Works on one job, and returns how it stands for those that need it.
    pub fn converge(&mut self, job: Job, kind: &impl Kind) -> Readiness {
        self.run_job(job, &mut Typed::new(kind)).1
    }

    /// For a declared resource whose record is an [`OwnershipRecord`], which this keeps.
    pub fn converge_owned(
        &mut self,
        resource: &Resource,
        blocker: Option<Blocker>,
        kind: &impl Kind,
    ) -> Readiness {
        self.run_owned(resource, blocker, &mut Typed::new(kind))
    }

    /// As [`Pass::converge_owned`], for a kind that works on its resources in [`Kind::end_pass`].
    pub fn converge_late(&mut self, resource: &Resource, kind: &impl Kind) {
        let readiness = self.converge_owned(resource, self.unmet_need(resource), kind);
        self.readiness.insert(resource.id.clone(), readiness);
    }

    /// For a leftover whose record is an [`OwnershipRecord`].
    pub fn converge_leftover(&mut self, leftover: &Leftover, kind: &impl Kind) -> Readiness {
        let watchers =
            self.records.ownership(&leftover.id).map(|record| record.watchers.clone()).unwrap_or_default();
        self.converge(Job::pruning(&leftover.id, &watchers), kind)
    }

    fn run_owned(
        &mut self,
        resource: &Resource,
        blocker: Option<Blocker>,
        target: &mut dyn Target,
    ) -> Readiness {
        let (id, key, spec) = (&resource.id, resource.id.to_string(), Some(resource.digest));
        let is_known = self.records.ownership(id).is_some_and(|record| record.spec == spec);
        let cause =
            if is_known { self.records.due(id).map_or(Cause::Local, |due| due.cause) } else { Cause::Commit };
        let blocker =
            blocker.or_else(|| self.provider_underway().filter(|_| !is_known && !self.traits(id).provides));
        self.records.update(&key, |record: &mut OwnershipRecord| {
            (record.keep, record.watchers) = (resource.keep, resource.watchers.clone())
        });

        let changed_at = self.last_change(|other| resource.needs.contains(other));
        let is_redefined =
            self.traits(id).is_defined_by_needs && !resource.needs.is_disjoint(&self.changed_for_commit);
        let memory = self.remember(&key, spec);
        if is_redefined {
            (memory.backoff, memory.own, memory.is_unstable, memory.episode, memory.is_announced) =
                Default::default();
        }
        memory.is_redefined |= is_redefined;
        let cause = if memory.is_redefined { Cause::Commit } else { cause };
        if changed_at > Some(memory.observations.began) {
            memory.observations = Default::default();
        }
        let was_supplied = memory.is_supplied;
        let (sync, readiness) = self.run_job(Job::declared(resource, cause, blocker), target);
        // What it replaces can be pruned now.
        if !is_known && !was_supplied && self.is_supplied(id) {
            self.look_again(Duration::ZERO);
        }
        if sync == Readiness::Ready {
            self.remember(&key, spec).is_redefined = false;
            self.records.update(&key, |record: &mut OwnershipRecord| record.spec = spec);
        }
        readiness
    }

    /// A new spec starts with a clean slate: what was broken must not delay its own fix.
    fn remember(&mut self, key: &str, spec: Option<Digest>) -> &mut Box<Memory> {
        let memory = self.memory.jobs.entry(key.into()).or_default();
        if memory.spec != spec {
            **memory = Memory { spec, ..Memory::default() };
        }
        if let Some((_, backoff)) = self.memory.inherited.remove(key).filter(|(old, _)| *old == spec) {
            (memory.backoff, memory.is_counted) = (backoff, true);
        }
        memory.pass = self.memory.pass;
        memory
    }

    /// Returns the job's readiness before and after its health has been weighed.
    fn run_job(&mut self, mut job: Job, target: &mut dyn Target) -> (Readiness, Readiness) {
        let _span = tracing::debug_span!("resource", id = %job.id).entered();
        if self.conditions.is_fresh_root {
            job.cause = Cause::Commit;
        }
        std::mem::swap(self.remember(&job.key, job.spec), &mut job.memory);
        job.memory.id.get_or_insert_with(|| job.id.clone());
        job.version = job.memory.version.take();

        let (end, left) = match self.collect(&mut job, target) {
            Some(verb) => (End::running(&verb), job.open_drift()),
            None => match (self.assess(&mut job, target), job.blocker.clone()) {
                (Ok(plan), _) => self.work(&mut job, target, plan),
                (Err(Unobserved::Pending), _) => (End::Busy("is being observed".into()), job.open_drift()),
                (Err(Unobserved::Failed(_)), Some(blocker)) => (End::Waiting(blocker), Vec::new()),
                // It was asked before what it needs was there.
                (Err(Unobserved::Failed(_)), None) if std::mem::take(&mut job.memory.was_blocked) => {
                    job.memory.observations = Default::default();
                    self.look_again(Duration::ZERO);
                    (End::Busy("is being observed".into()), job.open_drift())
                }
                (Err(Unobserved::Failed(error)), None) => {
                    (End::Stuck(unobserved(&error), Readiness::Failed), Vec::new())
                }
            },
        };
        job.memory.was_blocked =
            job.blocker.is_some() || (job.memory.was_blocked && matches!(end, End::Busy(_)));
        self.follow_exposure(&job, &end);
        let (is_in_sync, is_busy) = (matches!(end, End::InSync), matches!(end, End::Busy(_) | End::Changing));
        let outcome =
            Outcome { observed: None, is_in_sync, is_busy, readiness: self.conclude(&mut job, end, &left) };
        let readiness = target.health(self, &mut job, &outcome);
        self.note_repairs(&mut job, is_in_sync);
        if let Some(sentence) = self.findings.evidence.ill.get(job.id) {
            self.explain(format_args!("is degraded: {sentence}"));
        }
        if self.intent == Intent::Enforce {
            target.maintain(self, &mut job, &outcome);
        } else if !is_in_sync {
            self.forecast.unapplied.insert(job.id.clone());
        }

        self.findings.busy |= job.is_outdated;
        self.findings.versions.extend(job.version.clone().map(|version| (job.id.to_string(), version)));
        job.memory.version = job.version;
        if job.is_part && is_in_sync && job.memory.is_blank() {
            self.memory.jobs.remove(&job.key);
        } else {
            self.memory.jobs.insert(job.key, job.memory);
        }
        (outcome.readiness, readiness)
    }

    fn assess(&mut self, job: &mut Job, target: &mut dyn Target) -> Result<AnyPlan, Unobserved> {
        self.records.check(&job.key).and_then(|()| self.records.check(job.id.name()))?;
        let plan = target.assess(self, job)?;
        for Mismatch { want, have, .. } in &plan.mismatches {
            self.explain(format_args!("wants {want}, has {have}"));
        }
        Ok(plan)
    }

    /// Takes in the result of the job's background action. Returns the verb of one that is still running.
    fn collect(&mut self, job: &mut Job, target: &dyn Target) -> Option<Verb> {
        let (BackgroundAction { action, spec, overtaken, .. }, result) =
            match self.memory.background.collect(&job.key, job.spec, self.patience()) {
                Collected::Nothing => return None,
                Collected::Running(verb) => return Some(verb),
                Collected::Ended(ended, result) => (ended, result),
            };
        let (verb, told) =
            (action.verb(), result.as_ref().map(drop).map_err(|failure| failure.message.as_str()));
        let class = result.as_ref().err().map(|failure| failure.class);
        if let Some(FailureClass::Waits(need)) = class {
            target.ended(self, job, &*action, told, overtaken);
            (job.memory.deferred, job.memory.backoff) =
                ((spec == job.spec).then(|| (need, uptime())), Default::default());
            return None;
        }
        self.record(job, &verb, told);
        job.memory.deferred = None;
        job.memory.observations = Default::default();
        if spec != job.spec {
            return None;
        }
        target.ended(self, job, &*action, told, overtaken);
        match result {
            Ok(()) if self.intent == Intent::Fetch => job.memory.is_prefetched = true,
            Ok(()) if overtaken || verb.pace == Pace::Queued => {}
            Ok(()) => {
                if verb.effect == Effect::Refresh {
                    self.records.clear_due(job.id);
                }
                job.memory.just_done = Some(action);
            }
            Err(failure) => {
                match failure.class {
                    FailureClass::NeedsPerson => job.memory.backoff.escalate(),
                    FailureClass::GotFurther => job.memory.backoff = Default::default(),
                    FailureClass::TryAgain | FailureClass::Waits(_) => {}
                }
                job.memory.note_failure(action.clone());
                self.fail(job, &*action, failure.message);
            }
        }
        None
    }

    /// How long a command that is out of date may run on. A way back waits for none.
    fn patience(&self) -> Duration {
        if self.conditions.undoing { Duration::ZERO } else { self.desired.settings.settle.get() }
    }

    /// An action is seen to its end even if its resource has gone from the commit meanwhile, unless it hangs.
    pub(super) fn collect_strays(&mut self) {
        let is_stray =
            |key: &&String| self.memory.jobs.get(*key).is_none_or(|job| job.pass != self.memory.pass);
        let strays = self.memory.background.0.iter().filter(|(key, _)| is_stray(key));
        for (key, id) in strays.map(|(key, running)| (key.clone(), running.id.clone())).collect::<Vec<_>>() {
            match self.memory.background.collect(&key, None, self.patience()) {
                Collected::Nothing => {}
                Collected::Running(Verb { name, .. }) => {
                    self.findings.sync.note(Sync::Waiting, format!("{id} has `{name}` under way"));
                    (self.findings.busy, self.findings.unfinished) = (true, true);
                }
                Collected::Ended(ended, result) => {
                    self.findings.ended(&ended.action.verb(), &id, result.map_err(|failure| failure.message));
                    // Another job may have waited for it.
                    self.look_again(Duration::ZERO);
                }
            }
        }
    }

    /// Returns how it ended, and the mismatches that are left.
    fn work(&mut self, job: &mut Job, target: &mut dyn Target, mut plan: AnyPlan) -> (End, Vec<Mismatch>) {
        let just_done = job.memory.just_done.take_if(|_| !job.is_outdated);
        if let Some(done) = just_done.filter(|done| comes_next(&plan, &**done)) {
            let Verb { name, pace, .. } = done.verb();
            job.memory.note_failure(done);
            let have = plan.mismatches.first().map_or("", |mismatch| &mismatch.have);
            let reason = match pace {
                Pace::Slow => format!("`{name}` ended well, but afterwards it has {have}"),
                Pace::Instant | Pace::Queued => format!("{name} had no effect; {UNDONE}"),
            };
            self.set_back(job, reason, None);
        }
        job.memory.is_supplied =
            plan.obstacle.is_none() && plan.actions.iter().all(|action| download_of(action).is_none());
        for _ in 0..MOST_ACTIONS {
            self.add_drift(job, &plan.mismatches);
            let action = match self.choose(job, target, &mut plan) {
                Ok(action) => action,
                Err(end) => {
                    self.note_postponement(job, &end, &plan);
                    return (end, plan.mismatches);
                }
            };
            let verb = action.verb();
            match self.apply(job, target, &action) {
                Err(error) => return (self.fail(job, &*action, error), plan.mismatches),
                Ok(Some(end)) => return (end, plan.mismatches),
                Ok(None) => {}
            }
            plan = match self.assess(job, target) {
                Ok(next) => next,
                Err(Unobserved::Pending) => return (End::Changing, plan.mismatches),
                Err(Unobserved::Failed(error)) => {
                    return (self.set_back(job, unobserved(&error), None), plan.mismatches);
                }
            };
            if comes_next(&plan, &*action) {
                let reason = format!("{} had no effect; {}", verb.name, verb.futile.unwrap_or(UNDONE));
                return (
                    self.set_back(job, reason, verb.futile.map(|_| plan.mismatches.clone())),
                    plan.mismatches,
                );
            }
        }
        (
            self.set_back(job, "it keeps changing, so another program may be managing it".into(), None),
            plan.mismatches,
        )
    }

    fn note_postponement(&mut self, job: &Job, end: &End, plan: &AnyPlan) {
        let awaited = match end {
            End::Waiting(Blocker { id, readiness: Readiness::Underway }) => Some(id.clone()),
            End::Underway(_) | End::Changing | End::Delayed(_) => None,
            _ => return,
        };
        let has_download = plan.actions.iter().any(|action| download_of(action).is_some());
        self.postponed.insert(job.id.clone(), Postponed { awaited, has_download });
    }

    /// Whether a download is about to begin, other than one that waits for a resource which `is_late`.
    pub fn has_download_ahead(&self, is_late: impl Fn(&ResourceId) -> bool) -> bool {
        self.postponed.iter().filter(|(_, postponed)| postponed.has_download).any(|(id, _)| {
            let chain = std::iter::successors(Some(id), |id| self.postponed.get(*id)?.awaited.as_ref());
            !chain.take(self.postponed.len() + 1).any(&is_late)
        })
    }

    /// The action to apply now, or else how the job ends without one.
    fn choose(
        &mut self,
        job: &mut Job,
        target: &dyn Target,
        plan: &mut AnyPlan,
    ) -> Result<Rc<dyn Action>, End> {
        // What has failed goes last, and its back-off holds nothing that has not been tried.
        let is_same = |a: &Rc<dyn Action>, b: &Rc<dyn Action>| (**a).equals(&**b as &dyn Any);
        let failed = &mut job.memory.failed;
        failed.retain(|old| plan.is_unordered && plan.actions.iter().any(|action| is_same(old, action)));
        plan.actions.sort_by_key(|action| failed.iter().position(|old| is_same(old, action)));
        let skips_backoff = (1..plan.actions.len()).contains(&failed.len());
        let Some(first) = plan.actions.first() else {
            return Err(match (plan.obstacle.take(), job.blocker.clone()) {
                (Some(_), Some(blocker)) => End::Waiting(blocker),
                (Some(obstacle), None) => End::Stuck(obstacle, Readiness::Failed),
                (None, _) => plan.underway.map_or(End::InSync, End::Underway),
            });
        };
        let action = match (self.intent, download_of(first)) {
            (Intent::Enforce, _) => first.clone(),
            (Intent::Fetch, Some(download)) if !job.memory.is_prefetched => download,
            _ if job.is_outdated && self.intent == Intent::Predict => return Err(End::Changing),
            _ => {
                self.foresee(job, target, &plan.actions);
                return Err(End::Untouched(first.verb().name));
            }
        };
        if let Some(end) =
            self.gate(job, &action, &plan.mismatches, skips_backoff).or(plan.wait.take().map(End::Delayed))
        {
            return Err(end);
        }
        if job.is_outdated {
            return Err(End::Changing);
        }
        if job.memory.observations.is_old() {
            job.memory.observations = Default::default();
            // It still lacks what it has been waiting for.
            self.findings.evidence.stalled.insert(job.id.clone());
            return Err(End::Underway("is changing state"));
        }
        Ok(action)
    }

    /// Only in a prediction does a change that has not happened trigger anything.
    fn foresee(&mut self, job: &Job, target: &dyn Target, actions: &[Rc<dyn Action>]) {
        if self.intent != Intent::Predict {
            return;
        }
        for action in actions {
            let _ = self.trigger_watchers(job, &action.verb());
            target.foresee(self, &**action);
            self.findings.ended(&action.verb(), job.id, Ok(()));
        }
        self.forecast.provides |= self.traits(job.id).provides;
    }

    /// Returns how the job ends, unless the action's effect can be observed at once.
    fn apply(
        &mut self,
        job: &mut Job,
        target: &dyn Target,
        action: &Rc<dyn Action>,
    ) -> Result<Option<End>, String> {
        let verb = action.verb();
        self.explain(format_args!("applies `{}`", verb.name));
        self.expose(job, &verb);
        if job.drift_cause() == Cause::Local {
            (job.memory.is_counted, self.memory.has_new_counts) = (true, true);
        }
        // A procedure's steps are all called alike, and its first failure stops it anyway.
        if !verb.is_step {
            job.memory.backoff.trying(verb.name, uptime(), &self.desired.settings.budget, chance());
        }
        if self.intent == Intent::Fetch {
            self.findings.downloads.push((job.id.clone(), action.clone()));
        }
        // Before, so that a crash cannot lose the trigger. `record` does it again, for a process that started in between.
        let applied = self.trigger_watchers(job, &verb).and_then(|()| target.apply(self, job, &**action));
        self.host.init.invalidate();
        match applied {
            Ok(Applied::Running(task)) => {
                let running = BackgroundAction {
                    id: job.id.clone(),
                    action: action.clone(),
                    spec: job.spec,
                    overtaken: false,
                    began: uptime(),
                    task,
                };
                self.memory.background.0.insert(job.key.clone(), running);
                Ok(Some(End::running(&verb)))
            }
            Ok(Applied::Done) => {
                target.ended(self, job, &**action, Ok(()), false);
                self.record(job, &verb, Ok(()));
                Ok((verb.pace != Pace::Instant).then_some(End::Underway("is changing state")))
            }
            Err(error) => {
                self.record(job, &verb, Err(&error));
                Err(error)
            }
        }
    }

    /// Notes an action that has ended.
    fn record(&mut self, job: &mut Job, verb: &Verb, result: Result<(), &str>) {
        if result.is_ok() && !verb.is_preparation() {
            let _ = self.trigger_watchers(job, verb);
            self.memory.changed_at.insert(job.id.clone(), uptime());
            let evidence = &mut self.findings.evidence;
            if job.drift_cause() == Cause::Commit {
                self.changed_for_commit.insert(job.id.clone());
                (evidence.changed, self.memory.committed_at) = (true, Some(uptime()));
            }
            // Pruning comes late in a pass, and may be the very fix for what has just been found ill.
            if !self.declared.contains_key(job.id) {
                evidence.excused.extend(evidence.ill.keys().cloned());
            }
        }
        let memory = &mut job.memory;
        if result.is_ok() {
            memory.underway_since = None;
            if let Some(episode) = &mut memory.episode {
                episode.has_acted = true;
                episode.may_not_last |= verb.pace != Pace::Instant;
            }
        }
        if !verb.revives {
            memory.lacks_supply = result.is_err() && verb.supplies;
        }
        memory.is_struggling = result.is_err() && !verb.revives;
        // A retry that fails as before is no news, and logging it would wear the flash.
        if !result.is_err_and(|error| memory.backoff.last_error() == Some(error)) {
            self.findings.ended(verb, job.id, result.map_err(String::from));
        }
    }

    fn fail(&mut self, job: &mut Job, action: &dyn Action, error: String) -> End {
        let end = self.set_back(job, action.failure(&error), None);
        job.memory.backoff.set_last_error(error);
        end
    }

    fn set_back(&mut self, job: &mut Job, reason: String, futile_for: Option<Vec<Mismatch>>) -> End {
        let mismatches = futile_for.clone().unwrap_or_default();
        job.memory.backoff.failed(uptime(), reason.clone(), futile_for);
        (job.memory.is_counted, self.memory.has_new_counts) = (true, true);
        self.backing_off(job, "", &mismatches).unwrap_or(End::Stuck(reason, Readiness::Failed))
    }
}

fn comes_next(plan: &AnyPlan, action: &dyn Action) -> bool {
    let next = if plan.is_unordered { plan.actions.len() } else { 1 };
    plan.actions.iter().take(next).any(|next| (**next).equals(action as &dyn Any))
}

fn unobserved(error: &str) -> String {
    format!("could not observe it: {error}")
}
