//! The one trait behind which every kind of resource lives.

use std::{any::Any, time::Duration};

use trimtab_fleet::{
    Desired, Digest,
    report::{Parameters, TaskOffer},
    resource::{Refresh, Resource, ResourceId},
    spec::{self, Spec},
    status::Cause,
    window::Disturbance,
};

use super::{
    Pass,
    job::{Blocker, Job, Readiness},
    plan::{Action, Plan},
};
use crate::{
    host::{program::Program, task::Applied},
    state::{
        ownership::OwnershipRecord,
        records::{Records, Schema},
    },
};

/// A value of this type is what is wanted of one resource.
///
/// A kind needs `declared`, `observe`, `plan` and `apply`, and `undeclared` if pruning has something to undo. The
/// rest have defaults. No kind can ask whether a pass is a dry run: a dry run calls `foresee` in the place of
/// `apply`, and never calls `ended`, `maintain`, `forget`, `tend_way_back` or `tidy`.
pub trait Kind: Sized + 'static {
    /// All that planning needs to know about the device, its record included.
    type Observed;
    type Action: Action;
    const TRAITS: Traits = Traits::PLAIN;

    /// What `resource` asks for. `spec` has its secrets. The error says why that cannot be worked out.
    fn declared(pass: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String>;

    /// What undoes a resource that is no longer declared. `None` if there is nothing to undo.
    fn undeclared(_: &Pass, _: &ResourceId) -> Result<Option<Self>, String> {
        Ok(None)
    }

    /// Reads the device. It cannot write a record, and must not wait: slow work goes through [`Pass::look`].
    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Self::Observed, Unobserved>;

    /// Pure: it has no way to reach the device, a record or the clock.
    fn plan(&self, observed: &Self::Observed) -> Plan<Self::Action>;

    /// Records what must survive a crash, and then carries out one action, or starts it in the background.
    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Self::Observed,
        action: &Self::Action,
    ) -> Result<Applied, String>;

    // The other steps of one job, in their order.

    /// Has the engine work on it. A kind with several jobs, or with a table of its own, does that itself.
    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        pass.converge_owned(resource, blocker, &self)
    }

    /// Takes note of what an observation and its plan have shown, such as that a trigger needs no answer.
    fn note(&self, _: &mut Pass, _: &mut Job, _: &Self::Observed, _: &Plan<Self::Action>) {}

    /// Takes the place of `apply` in a prediction. It notes what the action would mean for later resources.
    fn foresee(&self, _: &mut Pass, _: &Self::Observed, _: &Self::Action) {}

    /// An action has ended.
    fn ended(&self, _: &mut Pass, _: &mut Job, _: &Ended<Self::Action>) {}

    /// Notes how the resource is doing, and returns how it stands for those that need it.
    fn health(&self, _: &mut Pass, _: &mut Job, outcome: &Outcome<Self::Observed>) -> Readiness {
        outcome.readiness
    }

    /// Upkeep that closes no gap, and so is not among the actions.
    fn maintain(&self, _: &mut Pass, _: &mut Job, _: &Outcome<Self::Observed>) {}

    // The steps of a pass as a whole.

    fn begin_pass(_: &mut Pass) {}

    /// For work that is done once for all of its resources.
    fn end_pass(_: &mut Pass) {}

    /// Removes what it has stored and nothing needs any more. No background work is going on.
    fn tidy(_: &Pass) {}

    /// Brings what it keeps for the way back up to date. Unlike `tidy`, it is called in every pass that enforces.
    fn tend_way_back(_: &Pass) {}

    /// Some kind is about to replace or remove `path`, for `owner`.
    fn path_changing(_: &mut Pass, _path: &str, _owner: &ResourceId, _is_dir: bool) {}

    // Pruning.

    /// The paths that `resource` has converged, each with whether it is a directory. They are not pruned.
    fn paths(_: &Pass, _: &Resource) -> Result<Vec<(String, bool)>, String> {
        Ok(Vec::new())
    }

    /// What is in its own table and no longer declared.
    fn leftovers(_: &mut Pass) -> Vec<Leftover> {
        Vec::new()
    }

    /// Those of its leftovers that must go before `resource` is worked on.
    fn in_the_way(_: &Pass, _: &Resource) -> Option<Selection> {
        None
    }

    /// A new resource that may be the replacement of `id`, and that the device does not have yet.
    fn awaited_replacement(_: &Pass, _: &ResourceId) -> Option<ResourceId> {
        None
    }

    fn prune(pass: &mut Pass, leftover: &Leftover) -> Readiness {
        match Self::undeclared(pass, &leftover.id) {
            Ok(Some(undoing)) => pass.converge_leftover(leftover, &undoing),
            Ok(None) => Readiness::Ready,
            Err(reason) => pass.give_up(&leftover.id, &reason),
        }
    }

    /// Whether a leftover that has been pruned still holds something for the way back. It then stays a leftover.
    fn lingers(_: &Pass, _: &ResourceId) -> bool {
        false
    }

    /// Drops the records of a leftover that has been pruned.
    fn forget(pass: &mut Pass, leftover: &Leftover) {
        pass.records.remove::<OwnershipRecord>(&leftover.key);
        pass.records.clear_due(&leftover.id);
    }

    // Triggers: how the change of one resource calls on another.

    /// Notes on disk that `resource` is out of date. With `replace`, this takes the place of an earlier note.
    fn trigger(
        pass: &mut Pass,
        resource: &Resource,
        trigger: Trigger,
        _: Refresh,
        replace: bool,
    ) -> Result<(), String> {
        pass.note_due(&resource.id, trigger, replace);
        Ok(())
    }

    fn pending_trigger(pass: &Pass, id: &ResourceId) -> Option<Trigger> {
        pass.records.due(id).map(|due| Trigger { because: due.because.clone(), cause: due.cause })
    }

    fn withdraw_trigger(pass: &mut Pass, id: &ResourceId) {
        pass.records.clear_due(id);
    }

    // Questions that the engine asks about one resource.

    /// Whether it has ever been in place on this device.
    fn is_established(records: &Records, id: &ResourceId) -> bool {
        records.ownership(id).is_some_and(|record| record.spec.is_some())
    }

    /// Whether `dependent` can go on with what the device has, while `need` is not as declared.
    fn has_usable_old_form(_: &Pass, _need: &Blocker, _dependent: &Job, _is_revival: bool) -> bool {
        false
    }

    /// What it does as a remedy, as the rest of a sentence.
    fn as_remedy(resource: &Resource) -> String {
        format!("restarts {}", resource.id.name())
    }

    /// For what an operator may ask for without a gap. It calls on the first of its `remedies`, or else has a command.
    fn as_task(_: &Pass, _: &Resource) -> Option<TaskOffer> {
        None
    }

    /// The parameters are among the choices of [`Kind::as_task`].
    fn task_command(_: &Resource, _: &Parameters) -> Result<Program, String> {
        wrong_spec()
    }

    /// The download that it needs, and that must therefore stay on the disk.
    fn retains(_: &Resource) -> Option<Digest> {
        None
    }

    /// Earlier downloads of a declared resource that are worth keeping too.
    fn spares(_: &Pass, _: &ResourceId) -> Vec<Digest> {
        Vec::new()
    }

    /// For a resource of the last good state that has changed or gone: why the disk could not bring it back.
    fn lacks_for_way_back(_: &Pass, _: &Resource) -> Option<String> {
        None
    }

    /// Takes a download that was made ahead of its commit into the records.
    fn claim_download(_: &mut Records, _: &ResourceId, _action: &dyn Any) {}

    /// For a resource that only the `bad` state has: what stays declared in its place on the way back to `good`.
    fn on_the_way_back(_: &Records, _: &Resource, _good: &Desired, _bad: &Desired) -> Option<Resource> {
        None
    }

    /// Someone has asked to try it again: forget that it has been given up on.
    fn resume(_: &mut Records, _: &ResourceId, _memory: Option<&mut dyn Any>) {}
}

/// What the engine needs to know about a kind as a whole.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The tables of records that it has for itself.
    pub tables: &'static [Schema],
    pub pruned: PruneStage,
    /// It may bring whatever a new resource needs, so new resources wait while it is on its way.
    pub provides: bool,
    /// It has something to download before its commit is taken up.
    pub prefetches: bool,
    /// It tests other resources, and changes nothing itself.
    pub checks: bool,
    /// What it needs says what it should be, so a commit that changes one of those has changed it too.
    pub is_defined_by_needs: bool,
    /// People and programs change it in the ordinary course of things.
    pub is_editable: bool,
    /// It is not part of the root file system, so both OS slots share its record.
    pub is_shared_by_slots: bool,
    /// What it disturbs as a remedy, and the verb for that.
    pub remedy: (Disturbance, &'static str),
    /// How long it may take to be seen as well after a remedy, if that can be longer than `settle`.
    pub recovery: Duration,
}

impl Traits {
    pub const PLAIN: Self = Self {
        tables: &[],
        pruned: PruneStage::Last,
        provides: false,
        prefetches: false,
        checks: false,
        is_defined_by_needs: false,
        is_editable: false,
        is_shared_by_slots: false,
        remedy: (Disturbance::Restart, "restart"),
        recovery: Duration::ZERO,
    };
}

/// When a kind's leftovers go. Each stage waits for what is still on its way out of the first two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PruneStage {
    /// Its removal may need anything else that is going too.
    First,
    /// It keeps a process running, which may hold the port of its replacement. So it goes before any declared resource.
    Workloads,
    /// After the declared resources, or before one that it is in the way of.
    Paths,
    Last,
}

/// Why there is no observation. Neither means that the thing is absent.
pub enum Unobserved {
    /// It is on its way, and wakes the loop.
    Pending,
    Failed(String),
}

impl From<String> for Unobserved {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

pub struct Ended<'a, A> {
    pub action: &'a A,
    pub result: Result<(), &'a str>,
    /// Something that the resource watches has changed since the action began.
    pub overtaken: bool,
}

/// How a job has ended in this pass.
pub struct Outcome<'a, O> {
    /// The last observation. `None` if there was none, as while an action runs.
    pub observed: Option<&'a O>,
    pub readiness: Readiness,
    pub is_in_sync: bool,
    /// An action or an observation is running in the background.
    pub is_busy: bool,
}

/// Something that the agent owns and the commit no longer declares.
#[derive(Clone)]
pub struct Leftover {
    pub id: ResourceId,
    /// The name of its record, and the key of its job.
    pub key: String,
    /// False for what the agent made only to hold something else.
    pub was_declared: bool,
    /// A declared resource may still need it, so it goes only when it is in that resource's way.
    pub is_watched: bool,
}

/// Picks out some leftovers.
pub type Selection = Box<dyn Fn(&Leftover) -> bool>;

impl Leftover {
    /// For a resource that has one record and one job.
    pub fn new(id: ResourceId) -> Self {
        Self { key: id.to_string(), id, was_declared: true, is_watched: false }
    }
}

/// A change that a resource has yet to answer.
#[derive(Clone, PartialEq, Eq)]
pub struct Trigger {
    pub because: ResourceId,
    pub cause: Cause,
}

/// The error of [`Kind::declared`] for a spec of another kind, which the table of kinds rules out.
pub fn wrong_spec<T>() -> Result<T, String> {
    Err("this agent has mixed up two kinds: report that as a bug".into())
}

/// A kind's functions, without its types.
#[allow(clippy::type_complexity)]
pub struct Driver {
    pub traits: Traits,
    pub(super) visit: fn(&mut Pass, &Resource, &Spec, Option<Blocker>) -> Result<Readiness, String>,
    pub(super) begin_pass: fn(&mut Pass),
    pub(super) end_pass: fn(&mut Pass),
    pub(super) tidy: fn(&Pass),
    pub(super) tend_way_back: fn(&Pass),
    pub(super) path_changing: fn(&mut Pass, &str, &ResourceId, bool),
    pub(super) paths: fn(&Pass, &Resource) -> Result<Vec<(String, bool)>, String>,
    pub(super) leftovers: fn(&mut Pass) -> Vec<Leftover>,
    pub(super) in_the_way: fn(&Pass, &Resource) -> Option<Selection>,
    pub(super) awaited_replacement: fn(&Pass, &ResourceId) -> Option<ResourceId>,
    pub(super) prune: fn(&mut Pass, &Leftover) -> Readiness,
    pub(super) lingers: fn(&Pass, &ResourceId) -> bool,
    pub(super) forget: fn(&mut Pass, &Leftover),
    pub(super) trigger: fn(&mut Pass, &Resource, Trigger, Refresh, bool) -> Result<(), String>,
    pub(super) pending_trigger: fn(&Pass, &ResourceId) -> Option<Trigger>,
    pub(super) withdraw_trigger: fn(&mut Pass, &ResourceId),
    pub(super) is_established: fn(&Records, &ResourceId) -> bool,
    pub(super) has_usable_old_form: fn(&Pass, &Blocker, &Job, bool) -> bool,
    pub(super) as_remedy: fn(&Resource) -> String,
    pub(super) as_task: fn(&Pass, &Resource) -> Option<TaskOffer>,
    pub(super) task_command: fn(&Resource, &Parameters) -> Result<Program, String>,
    pub(super) spares: fn(&Pass, &ResourceId) -> Vec<Digest>,
    pub(super) retains: fn(&Resource) -> Option<Digest>,
    pub(super) lacks_for_way_back: fn(&Pass, &Resource) -> Option<String>,
    pub(super) claim_download: fn(&mut Records, &ResourceId, &dyn Any),
    pub(super) on_the_way_back: fn(&Records, &Resource, &Desired, &Desired) -> Option<Resource>,
    pub(super) resume: fn(&mut Records, &ResourceId, Option<&mut dyn Any>),
}

impl Driver {
    pub const fn of<K: Kind>() -> Self {
        Self {
            traits: K::TRAITS,
            visit: |pass, resource, spec, blocker| {
                Ok(K::declared(pass, resource, spec)?.converge(pass, resource, blocker))
            },
            begin_pass: K::begin_pass,
            end_pass: K::end_pass,
            tidy: K::tidy,
            tend_way_back: K::tend_way_back,
            path_changing: K::path_changing,
            paths: K::paths,
            leftovers: K::leftovers,
            in_the_way: K::in_the_way,
            awaited_replacement: K::awaited_replacement,
            prune: K::prune,
            lingers: K::lingers,
            forget: K::forget,
            trigger: K::trigger,
            pending_trigger: K::pending_trigger,
            withdraw_trigger: K::withdraw_trigger,
            is_established: K::is_established,
            has_usable_old_form: K::has_usable_old_form,
            as_remedy: K::as_remedy,
            as_task: K::as_task,
            task_command: K::task_command,
            retains: K::retains,
            spares: K::spares,
            lacks_for_way_back: K::lacks_for_way_back,
            claim_download: K::claim_download,
            on_the_way_back: K::on_the_way_back,
            resume: K::resume,
        }
    }
}

/// The table of kinds.
pub struct Kinds {
    /// Within a stage of pruning, and at the beginning and end of a pass, they take their turns in this order.
    pub all: &'static [&'static Driver],
    pub driver: fn(spec::Kind) -> &'static Driver,
}

impl Kinds {
    pub fn of(&self, id: &ResourceId) -> &'static Driver {
        (self.driver)(id.kind())
    }

    /// The downloads that `desired` needs, each with the resource that needs it.
    pub fn downloads<'d>(&self, desired: &'d Desired) -> impl Iterator<Item = (&'d ResourceId, Digest)> {
        let download =
            |resource: &'d Resource| Some((&resource.id, (self.of(&resource.id).retains)(resource)?));
        desired.resources.iter().filter_map(download)
    }
}
