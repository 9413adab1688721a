//! Every reason not to apply an action yet, in words.

use std::{rc::Rc, time::Duration};

use trimtab_fleet::{duration::roughly, status::Cause, window::Disturbance};

use super::{
    Conditions, Pass,
    backoff::Delay,
    conclude::End,
    job::{Blocker, Job, Readiness},
    plan::{Action, Mismatch, download_of},
};
use crate::host::{
    RESTART_LOCK,
    data::{self, Verdict},
    uptime,
};

impl Pass<'_> {
    pub(super) fn gate(
        &mut self,
        job: &Job,
        action: &Rc<dyn Action>,
        mismatches: &[Mismatch],
        skips_backoff: bool,
    ) -> Option<End> {
        let verb = action.verb();
        if let Some(reason) = self.conditions.pause(Some(job.id)) {
            return Some(End::Held(reason));
        }
        if let Some(blocker) = job.blocker.as_ref().filter(|blocker| !self.does_without(job, action, blocker))
        {
            return Some(End::Waiting(blocker.clone()));
        }
        if let Some(end) = self.suspected(job, &verb) {
            return Some(end);
        }
        // The old process need not sit out the new one's back-off.
        if verb.revives && job.memory.is_struggling {
            return None;
        }
        if let Some(end) = self.over_budget(job, action) {
            return Some(end);
        }
        (!skips_backoff).then(|| self.backing_off(job, verb.name, mismatches)).flatten().or_else(|| {
            let disturbance = verb.disturbs.filter(|_| !self.is_urgent(job))?;
            self.barred(disturbance, verb.name).map(End::Held)
        })
    }

    /// Whether the data budget applies to the job. It never holds up a way back, or the trial of an OS image.
    pub fn is_data_limited(&self, job: &Job) -> bool {
        let Conditions { undoing, is_fresh_root, urgent, .. } = self.conditions;
        !undoing && !is_fresh_root && !urgent.contains(job.id) && !self.is_urgent(job)
    }

    fn over_budget(&self, job: &Job, action: &Rc<dyn Action>) -> Option<End> {
        let deferred =
            job.memory.deferred.filter(|(_, at)| data::stands(*at) && download_of(action).is_some());
        let need =
            action.verb().data.or(deferred.map(|(need, _)| need)).filter(|_| self.is_data_limited(job))?;
        match data::judge(need, &self.host.executor) {
            Verdict::Go => None,
            Verdict::Wait(reason) => Some(End::Held(reason)),
            Verdict::Asking => Some(End::Delayed(data::ASKING.into())),
        }
    }

    /// Whether the job is part of a way back.
    fn is_urgent(&self, job: &Job) -> bool {
        let needs = self.declared.get(job.id).into_iter().flat_map(|resource| &resource.needs);
        let trigger = || (self.kinds.of(job.id).pending_trigger)(self, job.id).map(|trigger| trigger.because);
        let is_tried = || {
            needs
                .cloned()
                .chain([job.id.clone()])
                .chain(trigger())
                .any(|id| self.conditions.urgent.contains(&id))
        };
        job.cause == Cause::Commit && (self.conditions.undoing || is_tried())
    }

    /// Whether `action` may go ahead in spite of `blocker`. What has run before is kept running on what the
    /// device has, while something new cannot be had.
    fn does_without(&self, job: &Job, action: &Rc<dyn Action>, blocker: &Blocker) -> bool {
        let Some(resource) = self.declared.get(job.id) else { return false };
        // A download does not have to wait for what is being pruned.
        if !self.declared.contains_key(&blocker.id) {
            return download_of(action).is_some();
        }
        let is_revival = action.verb().revives && self.is_established(job.id);
        let has_old_form =
            |need: Blocker| (self.kinds.of(&need.id).has_usable_old_form)(self, &need, job, is_revival);
        self.unmet_needs(resource).chain([blocker.clone()]).all(has_old_form)
    }

    pub(super) fn backing_off(&mut self, job: &Job, verb: &str, mismatches: &[Mismatch]) -> Option<End> {
        let budget = self.desired.settings.budget;
        let reason = |failure: Option<&str>| match failure {
            Some(failure) => failure.into(),
            None if self.traits(job.id).is_editable => {
                "another program keeps changing it: find that program, or manage less of it".into()
            }
            None => format!("{verb} does not last, however often it is done: find what undoes it"),
        };
        let (end, wake) = match job.memory.backoff.delay(verb, mismatches, uptime(), &budget)? {
            Delay::BackingOff { failure, until } => (End::Stuck(reason(failure), Readiness::Failed), until),
            Delay::Escalated { failure, until } => {
                let (reason, rarely) = (reason(failure), roughly(budget.rarely()));
                let reason =
                    format!("it is tried only every {rarely}, or on `trimtab-agent resume`: {reason}");
                (End::Escalated(reason), until)
            }
            // The content is right, so what needs it can go on.
            Delay::Futile { reason } => return Some(End::Stuck(reason.into(), Readiness::Ready)),
        };
        self.explain(format_args!("backs off for {}", roughly(wake.saturating_sub(uptime()))));
        self.findings.wake_at(wake);
        Some(end)
    }

    /// Why a window or an application's lock forbids `disturbance` now, as the rest of a sentence.
    pub(super) fn barred(&mut self, disturbance: Disturbance, verb: &str) -> Option<String> {
        if let Some(reason) = self.conditions.window(disturbance) {
            return Some(format!("{reason}, to {verb}"));
        }
        if !self.host.is_locked() {
            return None;
        }
        let since = self.memory.locked.map_or_else(uptime, |(since, _)| since);
        self.memory.locked = Some((since, self.memory.pass));
        let waited = uptime().saturating_sub(since);
        self.findings
            .wake_at(uptime() + (waited / 4).clamp(Duration::from_millis(250), Duration::from_secs(10)));
        (waited < self.desired.settings.lock.get())
            .then(|| format!("waits to {verb}, since an application holds {RESTART_LOCK}"))
    }
}
