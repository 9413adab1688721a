//! What is told of drift: whether there was any, where it came from, and whether its repair has held.

use std::time::Duration;

use trimtab_fleet::status::{Cause, Drift};

use super::{
    Pass,
    job::{Episode, Job},
    plan::Mismatch,
};
use crate::host::uptime;

/// What has crashed must stay up this long to count as repaired, unless `settle` is shorter.
const AFTER_A_CRASH: Duration = Duration::from_secs(30);

impl Pass<'_> {
    /// Adds to the drift since the job was last in sync.
    pub(super) fn add_drift(&self, job: &mut Job, mismatches: &[Mismatch]) {
        if job.memory.episode.is_none() && !mismatches.is_empty() {
            job.memory.is_called_on = job.cause == Cause::Local && self.is_called_on(job);
            let (cause, origin) = (job.cause, self.origin(job));
            job.memory.episode = Some(Episode {
                mismatches: Vec::new(),
                cause,
                origin,
                has_acted: false,
                may_not_last: false,
            });
        }
        let Some(Episode { mismatches: known, .. }) = &mut job.memory.episode else { return };
        for mismatch in mismatches {
            if !known.iter().any(|old| old.is_same_drift(mismatch)) {
                known.push(mismatch.clone());
            }
        }
    }

    /// Whether its trigger goes back to a remedy, a task or a heal. What those ask for is no drift.
    fn is_called_on(&self, job: &Job) -> bool {
        (self.kinds.of(job.id).pending_trigger)(self, job.id).is_some_and(|trigger| {
            self.is_owed(job.id)
                || self.traits(&trigger.because).checks
                || self.memory.jobs.get(&trigger.because.to_string()).is_some_and(|other| other.is_called_on)
        })
    }

    /// A relapse belongs to the drift before it, and a crash to a commit whose last change has not had `settle`.
    fn origin(&self, job: &Job) -> Cause {
        let is_recent = |at: Duration| uptime().saturating_sub(at) < self.desired.settings.settle.get();
        match job.memory.unproven.last() {
            _ if job.cause == Cause::Commit => Cause::Commit,
            Some(earlier) => earlier.cause,
            None if job.memory.has_crashed && self.memory.committed_at.is_some_and(is_recent) => {
                Cause::Commit
            }
            None => Cause::Local,
        }
    }

    /// `left` is the mismatches that are still open. They are news once, when they are first found to resist.
    pub(super) fn note_open_drift(&mut self, job: &mut Job, left: &[Mismatch], resists: bool) {
        self.add_drift(job, left);
        let (id, memory) = (job.id, &mut *job.memory);
        let Some(episode) = memory.episode.as_mut().filter(|_| !left.is_empty()) else { return };
        if episode.cause == Cause::Commit {
            self.findings.outstanding.insert(id.clone());
        }
        if memory.is_called_on {
            if !resists || (self.kinds.of(id).pending_trigger)(self, id).is_some() {
                return;
            }
            // The call is answered, and has left it otherwise than declared.
            (memory.is_called_on, episode.mismatches) = (false, left.into());
        }
        let open = || left.iter().map(|mismatch| mismatch.drift(id, episode.origin, false));
        self.findings.open.extend(open());
        if resists && !std::mem::replace(&mut memory.is_announced, true) {
            self.findings.news.extend(open());
        }
    }

    /// Call it once the job's health is known: what was started is repaired only when it has proved to be well.
    pub(super) fn note_repairs(&mut self, job: &mut Job, is_in_sync: bool) {
        let (id, memory) = (job.id, &mut *job.memory);
        let ended = memory.episode.take_if(|_| is_in_sync);
        if let Some(episode) = ended.filter(|episode| episode.has_acted && !memory.is_called_on) {
            for mismatch in &episode.mismatches {
                let drift = mismatch.drift(id, episode.origin, !episode.may_not_last);
                if drift.repaired {
                    self.findings.news.push(drift);
                } else if memory.unproven.iter().all(|old| old.want != drift.want) {
                    memory.unproven.push(drift);
                }
            }
            if memory.has_crashed && !self.conditions.is_single_run {
                memory.proven_at = uptime() + self.desired.settings.settle.get().min(AFTER_A_CRASH);
            }
        }
        let evidence = &self.findings.evidence;
        if memory.unproven.is_empty() {
            memory.is_announced &= !is_in_sync;
        } else if evidence.ill.contains_key(id) {
            if !std::mem::replace(&mut memory.is_announced, true) {
                self.findings.news.extend(memory.unproven.iter().cloned());
            }
        } else if uptime() < memory.proven_at {
            self.findings.wake_at(memory.proven_at);
        } else if is_in_sync && !evidence.undecided.contains(id) {
            self.findings
                .news
                .extend(memory.unproven.drain(..).map(|drift| Drift { repaired: true, ..drift }));
            memory.is_announced = false;
        }
    }
}
