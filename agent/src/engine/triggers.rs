//! How the change of one resource calls on another. A trigger is on disk before the change, so no crash can lose it.

use trimtab_fleet::{
    resource::{Refresh, ResourceId},
    status::Cause,
};

use super::{Intent, Pass, job::Job, kind::Trigger, plan::Verb};
use crate::state::ownership::Due;

impl Pass<'_> {
    /// Notes, for all that watch `job`, that they are out of date after `verb`.
    pub(super) fn trigger_watchers(&mut self, job: &Job, verb: &Verb) -> Result<(), String> {
        job.watchers.iter().filter(|_| verb.triggers_watchers()).try_for_each(|watcher| {
            self.trigger(
                &watcher.id,
                watcher.refresh,
                Trigger { because: job.id.clone(), cause: job.drift_cause() },
            )
        })
    }

    pub fn trigger(&mut self, id: &ResourceId, refresh: Refresh, trigger: Trigger) -> Result<(), String> {
        let Some(&resource) = self.declared.get(id) else { return Ok(()) };
        self.explain(format_args!("{} triggers {id}", trigger.because));
        let key = id.to_string();
        if trigger.cause == Cause::Commit {
            self.memory.inherited.remove(&key);
        }
        if let Some(memory) = self.memory.jobs.get_mut(&key) {
            // The change may be the fix, so the watcher gets its next try at once.
            if trigger.cause == Cause::Commit {
                (memory.backoff, memory.own, memory.is_unstable) = Default::default();
            }
            if self.intent == Intent::Enforce {
                memory.observations = Default::default();
            }
        }
        self.memory.background.0.get_mut(&key).into_iter().for_each(|running| running.overtaken = true);
        // A remedy's trigger may yet be withdrawn, so another reason takes its place.
        let replace = self.is_owed(id);
        (self.kinds.of(id).trigger)(self, resource, trigger, refresh, replace)
    }

    /// Stores a trigger in the table that the kinds share.
    pub fn note_due(&mut self, id: &ResourceId, Trigger { because, cause }: Trigger, replace: bool) {
        if replace || self.records.due(id).is_none_or(|due| due.boot != self.host.boot) {
            self.records.put_anyway(&id.to_string(), Due { because, cause, boot: self.host.boot.clone() });
        }
    }

    /// The resource whose change `id` has yet to answer, by the table that the kinds share.
    pub fn due(&self, id: &ResourceId) -> Option<ResourceId> {
        self.records.due(id).map(|due| due.because.clone())
    }

    /// Tells every kind that `path` is about to be replaced or removed, for `owner`.
    pub fn path_changing(&mut self, path: &str, owner: &ResourceId, is_dir: bool) {
        self.kinds.all.iter().for_each(|driver| (driver.path_changing)(self, path, owner, is_dir));
    }
}
