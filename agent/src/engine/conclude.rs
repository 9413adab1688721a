//! How a job has ended in one pass, and what that means for the status.

use std::time::Duration;

use trimtab_fleet::{
    resource::ResourceId,
    status::{Cause, Sync},
};

use super::{
    Pass,
    job::{Blocker, Job, Readiness},
    plan::{Mismatch, Pace, Verb},
};
use crate::host::uptime;

/// Each text is the rest of a sentence about the resource, or a reason of its own.
pub enum End {
    InSync,
    /// Something is going on that ends by itself, and has to be looked for.
    Underway(&'static str),
    /// A brief action or question is in the background. Its end wakes the loop.
    Changing,
    /// A slow action or observation is in the background. Its end wakes the loop.
    Busy(String),
    /// For something outside the agent, whose end has to be looked for.
    Delayed(String),
    /// By a pause, a window or a lock.
    Held(String),
    Waiting(Blocker),
    /// A dry run found drift, which this verb would begin to repair.
    Untouched(&'static str),
    Stuck(String, Readiness),
    Escalated(String),
}

impl End {
    pub fn running(verb: &Verb) -> Self {
        match verb.pace {
            Pace::Slow => Self::Busy(format!("has `{}` under way", verb.name)),
            Pace::Instant | Pace::Queued => Self::Changing,
        }
    }
}

impl Pass<'_> {
    /// For what cannot even be planned.
    pub fn give_up(&mut self, id: &ResourceId, reason: &str) -> Readiness {
        self.explain(format_args!("{id} is stuck: {reason}"));
        self.findings.fault(id, Sync::Drifted, format!("{id}: {reason}"));
        Readiness::Failed
    }

    /// `left` is the mismatches that are still open.
    pub(super) fn conclude(&mut self, job: &mut Job, end: End, left: &[Mismatch]) -> Readiness {
        let is_underway = matches!(end, End::Underway(_) | End::Changing | End::Delayed(_));
        job.memory.underway_since = is_underway.then(|| job.memory.underway_since.unwrap_or_else(uptime));
        let resists = matches!(end, End::Untouched(_) | End::Held(_) | End::Stuck(..) | End::Escalated(_));
        self.note_open_drift(job, left, resists);
        self.note_evidence(job, &end);

        let id = job.id;
        let (how, readiness) = match end {
            End::InSync => {
                if !job.memory.is_unstable {
                    self.memory.has_new_counts |= job.memory.is_counted && job.memory.backoff.has_failed();
                    job.memory.backoff.in_sync(uptime(), &self.desired.settings.budget);
                }
                return Readiness::Ready;
            }
            End::Untouched(verb) => {
                let how = match left.first() {
                    Some(Mismatch { want, have, .. }) => format!("wants {want}, has {have}"),
                    None => format!("needs a {verb}"),
                };
                self.findings.fault(id, Sync::Drifted, format!("{id} {how}"));
                return Readiness::Ready;
            }
            End::Stuck(reason, readiness) => {
                self.give_up(id, &reason);
                return readiness;
            }
            End::Escalated(reason) => {
                self.explain(format_args!("is escalated: {reason}"));
                self.findings.fault(id, Sync::Escalated, format!("{id}: {reason}"));
                return Readiness::Failed;
            }
            End::Underway(how) => {
                if !left.is_empty() {
                    self.look_again(Duration::ZERO);
                }
                (how.into(), Readiness::Underway)
            }
            End::Changing | End::Busy(_) => {
                (self.findings.busy, self.findings.unfinished) = (true, true);
                (if let End::Busy(how) = end { how } else { "is changing state".into() }, Readiness::Underway)
            }
            End::Delayed(how) => {
                self.look_again(job.underway_for().max(Duration::from_secs(2)));
                (how, Readiness::Underway)
            }
            // What someone has changed by hand on purpose need not hold the rest.
            End::Held(how) if job.drift_cause() == Cause::Local && self.traits(id).is_editable => {
                (how, Readiness::Ready)
            }
            End::Held(how) => (how, Readiness::Held),
            End::Waiting(Blocker { id: need, readiness }) => (format!("waits for {need}"), readiness),
        };
        self.explain(format_args!("{how}"));
        self.findings.sync.note(Sync::Waiting, format!("{id} {how}"));
        readiness
    }

    fn note_evidence(&mut self, job: &Job, end: &End) {
        let is_check = self.traits(job.id).checks;
        let (evidence, id) = (&mut self.findings.evidence, job.id);
        if matches!(end, End::Changing | End::Busy(_)) && job.drift_cause() == Cause::Commit && !is_check {
            evidence.pending.insert(id.clone());
        }
        match end {
            End::Held(_) => {
                evidence.stalled.insert(id.clone());
                evidence.held.insert(id.clone());
            }
            End::Busy(_) | End::Delayed(_) => drop(evidence.stalled.insert(id.clone())),
            End::Stuck(..) | End::Escalated(_) if job.memory.lacks_supply => {
                evidence.stalled.insert(id.clone());
            }
            End::Waiting(_) => drop(evidence.waiting.insert(id.clone())),
            _ => {}
        }
    }
}
