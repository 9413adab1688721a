//! One thing to converge, and what the engine remembers about it from pass to pass.

use std::{any::Any, rc::Rc, time::Duration};

use trimtab_fleet::{
    Digest,
    data::Need,
    resource::{Resource, ResourceId, Watcher},
    status::{Cause, Drift},
};

use super::{
    background::ObservationCache,
    backoff::Backoff,
    plan::{Action, Mismatch},
};
use crate::host::uptime;

/// How a resource stands for those that need it. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Ready,
    Underway,
    /// By a pause, a window or a lock.
    Held,
    Failed,
}

/// What a job has to wait for.
#[derive(Clone, Debug)]
pub struct Blocker {
    pub id: ResourceId,
    pub readiness: Readiness,
}

impl Blocker {
    pub fn underway(id: &ResourceId) -> Self {
        Self { id: id.clone(), readiness: Readiness::Underway }
    }
}

/// A declared resource, a part of one, or something to prune.
pub struct Job<'a> {
    /// The resource that the status names.
    pub id: &'a ResourceId,
    /// Tells it from every other job. It is the id, unless the resource has several jobs.
    pub key: String,
    /// The resource's digest. `None` while it is being pruned.
    pub spec: Option<Digest>,
    pub cause: Cause,
    pub watchers: &'a [Watcher],
    pub blocker: Option<Blocker>,
    /// The version that the device has, for the status. It stays until it is set again.
    pub version: Option<String>,
    /// Set by `observe` if it could only give what was true in an earlier pass. Nothing is applied on that.
    pub is_outdated: bool,
    /// No other job asks about a part, so its memory is kept only while there is something in it.
    pub(super) is_part: bool,
    pub(super) memory: Box<Memory>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub id: Option<ResourceId>,
    pub spec: Option<Digest>,
    /// The number of the last pass that had this job.
    pub pass: u64,
    pub version: Option<String>,
    pub backoff: Backoff,
    /// It has failed or drifted, so its back-off is worth a write. What a commit does at the first try is not.
    pub is_counted: bool,
    pub observations: ObservationCache,
    /// It has waited for another resource, and has not been observed since.
    pub was_blocked: bool,
    /// The last action to fail only brought something from outside.
    pub lacks_supply: bool,
    /// The last action failed to make the new thing, so the old one is worth starting again.
    pub is_struggling: bool,
    /// A commit has changed what defines it, and it has not been in sync since.
    pub is_redefined: bool,
    /// It has been observed, and needs no download.
    pub is_supplied: bool,
    /// What it needs has been downloaded ahead of its time.
    pub is_prefetched: bool,
    /// What its download has found too much for the data budget, and at which uptime.
    pub deferred: Option<(Need, Duration)>,
    /// It fails again and again, so being in sync for a moment ends no back-off.
    pub is_unstable: bool,
    /// A background action that has succeeded, and whose effect has not been seen yet.
    pub just_done: Option<Rc<dyn Action>>,
    /// Of a plan that is unordered, the background actions that have failed, the latest last.
    pub failed: Vec<Rc<dyn Action>>,
    /// The drift since it was last in sync.
    pub episode: Option<Episode>,
    /// A remedy, a task or a heal has asked for the latest episode.
    pub is_called_on: bool,
    /// Drift that has been closed, by a repair that has yet to hold.
    pub unproven: Vec<Drift>,
    /// The uptime before which no repair counts as having held.
    pub proven_at: Duration,
    /// Its drift has been told as not repaired, and no repair has held since.
    pub is_announced: bool,
    /// Its process has lately ended by itself.
    pub has_crashed: bool,
    pub underway_since: Option<Duration>,
    pub sampling: Option<Sampling>,
    /// What its kind remembers.
    pub own: Option<Box<dyn Any>>,
}

impl Memory {
    /// Whether a job that is in sync would do the same with a new one.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self {
            id: _, spec: _, pass: _, is_supplied: _,
            version: None, just_done: None, episode: None, underway_since: None, sampling: None, own: None, deferred: None,
            is_counted: false, was_blocked: false, lacks_supply: false, is_struggling: false, is_redefined: false,
            is_prefetched: false, is_unstable: false, is_called_on: false, is_announced: false, has_crashed: false,
            proven_at: Duration::ZERO,
            backoff, observations, failed, unproven,
        } if backoff.is_blank() && observations.is_blank() && failed.is_empty() && unproven.is_empty())
    }

    pub fn note_failure(&mut self, action: Rc<dyn Action>) {
        self.failed.retain(|old| !(**old).equals(&*action as &dyn Any));
        self.failed.push(action);
    }

    pub fn underway_for(&self) -> Duration {
        self.underway_since.map_or(Duration::ZERO, |since| uptime().saturating_sub(since))
    }
}

pub(super) struct Episode {
    pub mismatches: Vec<Mismatch>,
    /// For whose sake the agent acts.
    pub cause: Cause,
    /// The cause that is reported. A commit may be behind a crash, though the start that follows is not its change.
    pub origin: Cause,
    pub has_acted: bool,
    /// An action has set something going, such as a process.
    pub may_not_last: bool,
}

/// For a kind whose health rests on a sample that it takes now and then.
#[derive(Clone, Copy, Default)]
pub struct Sampling {
    /// When the newest sample was begun.
    pub taken_at: Option<Duration>,
    /// The repairs that the kind has tried by its own means.
    pub repairs: u32,
}

impl<'a> Job<'a> {
    pub fn declared(resource: &'a Resource, cause: Cause, blocker: Option<Blocker>) -> Self {
        Self {
            spec: Some(resource.digest),
            cause,
            blocker,
            ..Self::pruning(&resource.id, &resource.watchers)
        }
    }

    pub fn pruning(id: &'a ResourceId, watchers: &'a [Watcher]) -> Self {
        Self {
            id,
            key: id.to_string(),
            spec: None,
            cause: Cause::Commit,
            watchers,
            blocker: None,
            version: None,
            is_outdated: false,
            is_part: false,
            memory: Box::default(),
        }
    }

    /// For one of a resource's several jobs.
    pub fn part(self, key: String, watchers: &'a [Watcher]) -> Self {
        Self { key, watchers, is_part: true, ..self }
    }

    /// What the kind remembers about this job. It starts afresh with a new spec, and with a trigger from a commit.
    pub fn memory<T: Default + 'static>(&mut self) -> &mut T {
        let own = self.memory.own.take().filter(|own| own.is::<T>());
        let own = self.memory.own.insert(own.unwrap_or_else(|| Box::<T>::default()));
        own.downcast_mut().expect("it has just been given this type")
    }

    /// Whether the new thing may be a long time coming, so that the old one is worth starting again.
    pub fn is_struggling(&self) -> bool {
        self.memory.is_struggling
            || self.blocker.as_ref().is_some_and(|blocker| blocker.readiness >= Readiness::Held)
    }

    /// Counts a failure that no action has reported, such as a process that has exited again.
    pub fn count_failure(&mut self, reason: String) {
        self.memory.backoff.failed(uptime(), reason, None);
    }

    /// While a job is unstable, being in sync for a moment does not end its back-off.
    pub fn set_unstable(&mut self, is_unstable: bool) {
        self.memory.is_unstable = is_unstable;
    }

    /// After a crash, a repair takes longer to count as one.
    pub fn set_crashed(&mut self, has_crashed: bool) {
        self.memory.has_crashed = has_crashed;
    }

    pub fn set_sampling(&mut self, sampling: Sampling) {
        self.memory.sampling = Some(sampling);
    }

    /// How long it has been changing state.
    pub fn underway_for(&self) -> Duration {
        self.memory.underway_for()
    }

    /// The cause of the drift that is being closed.
    pub(super) fn drift_cause(&self) -> Cause {
        self.memory.episode.as_ref().map_or(self.cause, |episode| episode.cause)
    }

    pub(super) fn open_drift(&self) -> Vec<Mismatch> {
        self.memory.episode.as_ref().map(|episode| episode.mismatches.clone()).unwrap_or_default()
    }
}
