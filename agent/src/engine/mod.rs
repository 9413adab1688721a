//! The pass: one walk over the desired state, which derives everything from what it observes and never waits.
//!
//! The engine owns order, gates, back-off, triggers, pruning, background work and the dry run. It knows a
//! resource only through [`Kind`].

mod background;
pub mod backoff;
mod conclude;
mod conditions;
mod converge;
mod counts;
mod drift;
mod exposure;
mod findings;
mod gaps;
mod gates;
mod job;
mod kind;
mod observe;
mod plan;
mod prune;
mod remedy_orders;
mod remedy_run;
mod slot_records;
mod target;
mod task_run;
mod triggers;
mod type_map;
mod way_back;

use std::{
    any::Any,
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use trimtab_fleet::{
    Desired, Digest,
    resource::{Refresh, Resource, ResourceId},
    status::{Cause, Sync},
};

use self::{
    background::BackgroundActions, counts::Inherited, exposure::Exposures, gaps::OpenGap, job::Memory,
    remedy_run::RemedyMemory, type_map::TypeMap,
};
pub use self::{
    conditions::Conditions,
    findings::{Downloads, Evidence, Findings},
    job::{Blocker, Job, Readiness, Sampling},
    kind::{
        Driver, Ended, Kind, Kinds, Leftover, Outcome, PruneStage, Selection, Traits, Trigger, Unobserved,
        wrong_spec,
    },
    plan::{Action, Effect, Mismatch, Pace, Plan, Verb},
};
use crate::{
    host::{Host, explain, facts, hashes::Hashes, notify, uptime},
    state::{
        ownership::{Due, OwnershipRecord},
        records::{Flag, Records, Schema},
        remedies::RemedyLog,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Enforce,
    /// Find the drift, and change nothing.
    Observe,
    /// As `Observe`, and list the actions that enforcing would take.
    Predict,
    /// Only download what enforcing will need.
    Fetch,
}

pub struct Engine {
    /// First, so that its tasks end before the host goes.
    memory: EngineMemory,
    host: Host,
    records: Records,
    kinds: &'static Kinds,
}

/// What lasts from pass to pass. Only the counts in it outlast the process.
#[derive(Default)]
struct EngineMemory {
    /// The uptime at which this agent started.
    began: Duration,
    /// The number of the present pass.
    pass: u64,
    /// By key.
    jobs: BTreeMap<String, Box<Memory>>,
    background: BackgroundActions,
    /// As the last pass left it.
    readiness: BTreeMap<ResourceId, Readiness>,
    /// Since when an application's lock has been putting something off, and the last pass in which it has.
    locked: Option<(Duration, u64)>,
    /// When each resource was last acted on.
    changed_at: BTreeMap<ResourceId, Duration>,
    /// When any was last acted on for a commit's sake.
    committed_at: Option<Duration>,
    gaps: BTreeMap<ResourceId, OpenGap>,
    exposures: Exposures,
    /// The desired state that the exposures are about.
    state: Option<Digest>,
    inherited: Inherited,
    /// The counts of the agent before have been read.
    is_restored: bool,
    /// The counts on disk are out of date.
    has_new_counts: bool,
    /// The agent is ending by itself.
    is_closed: bool,
    /// Why the counts of the agent before are lost.
    damage: Option<String>,
    remedies: RemedyMemory,
    hashes: RefCell<Hashes>,
    shared: TypeMap,
    temporary: OnceCell<tempfile::TempDir>,
}

pub struct Pass<'a> {
    pub host: &'a Host,
    /// In a dry run, a copy that never reaches the disk.
    pub records: &'a mut Records,
    pub desired: &'a Desired,
    pub declared: BTreeMap<&'a ResourceId, &'a Resource>,
    pub conditions: &'a Conditions,
    pub findings: Findings,
    pub forecast: Forecast,
    kinds: &'static Kinds,
    intent: Intent,
    memory: &'a mut EngineMemory,
    /// Of the resources that have had their turn.
    readiness: BTreeMap<ResourceId, Readiness>,
    /// The last resource so far that [`Traits::provides`] and is on its way.
    providing: Option<ResourceId>,
    postponed: BTreeMap<ResourceId, converge::Postponed>,
    changed_for_commit: BTreeSet<ResourceId>,
    leftovers: prune::Leftovers,
    scratch: TypeMap,
}

/// What a dry run has passed over so far. It stays empty in a pass that enforces.
#[derive(Default)]
pub struct Forecast {
    /// Resources that are not as declared, and that later ones may count on all the same.
    pub unapplied: BTreeSet<ResourceId>,
    /// An action of a kind that [`Traits::provides`] is foreseen, and may bring anything.
    pub provides: bool,
}

impl Engine {
    /// `records` is the folder of the booted slot's records, below `state_dir`.
    pub fn new(host: Host, kinds: &'static Kinds, records: &Path) -> Self {
        let common = [
            Schema::of::<OwnershipRecord>(),
            Schema::of::<Due>(),
            Schema::of::<Flag>(),
            Schema::of::<RemedyLog>(),
        ];
        let own = kinds.all.iter().flat_map(|driver| driver.traits.tables).copied();
        let records = Records::open(host.machine.state_dir.join(records), common.into_iter().chain(own));
        Self { memory: EngineMemory { began: uptime(), ..EngineMemory::default() }, host, records, kinds }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn kinds(&self) -> &'static Kinds {
        self.kinds
    }

    pub fn pass(&mut self, desired: &Desired, intent: Intent, conditions: &Conditions) -> Findings {
        self.memory.pass += 1;
        let _span = tracing::debug_span!("pass", number = self.memory.pass, ?intent).entered();
        self.memory.restore_counts(&self.host, conditions);
        // Any commit may be the fix, also one that changes only a script that an action runs.
        if self.memory.state.replace(desired.digest) != Some(desired.digest) {
            self.memory.has_new_counts |= self.memory.exposures.forget(|_| true);
        }
        let desired = &*desired.with_facts(|| facts::for_templates(&self.host.root.outside("/")));
        let mut copy = (intent != Intent::Enforce).then(|| self.records.scratch());
        let pass = Pass {
            host: &self.host,
            records: copy.as_mut().unwrap_or(&mut self.records),
            desired,
            declared: desired.resources.iter().map(|resource| (&resource.id, resource)).collect(),
            conditions,
            findings: Findings::default(),
            forecast: Forecast::default(),
            kinds: self.kinds,
            intent,
            memory: &mut self.memory,
            readiness: BTreeMap::new(),
            providing: None,
            postponed: BTreeMap::new(),
            changed_for_commit: BTreeSet::new(),
            leftovers: prune::Leftovers::default(),
            scratch: TypeMap::default(),
        };
        let findings = pass.run().scrubbed(&desired.keyring);
        if self.memory.has_new_counts {
            self.memory.store_counts(&self.host, desired, conditions);
        }
        tracing::debug!("the device is {} and {}", findings.sync.value, findings.health.value);
        findings
    }

    /// Before the agent ends: gives the actions that take only a moment that moment, and says what came of them.
    pub fn finish(&mut self, desired: &Desired, conditions: &Conditions) -> Findings {
        let mut findings = Findings::default();
        for (ended, result) in self.memory.background.wait_for_brief() {
            findings.ended(&ended.action.verb(), &ended.id, result.map_err(|failure| failure.message));
        }
        // The next boot may have no clock to tell how long a gap has been open in this one.
        self.memory.is_closed = conditions.is_single_run;
        if if conditions.is_single_run { self.memory.exposures.close() } else { !self.memory.gaps.is_empty() }
        {
            self.memory.store_counts(&self.host, desired, conditions);
        }
        findings.scrubbed(&desired.keyring)
    }

    /// The resources that are in the middle of one step of a procedure, each with the uptime at which that began.
    /// A step that may not be cut off has none.
    pub fn steps(&self) -> impl Iterator<Item = (&ResourceId, Option<Duration>)> {
        let steps = self.memory.background.iter().filter(|running| running.action.verb().is_step);
        steps.map(|running| (&running.id, running.action.verb().may_hang.then_some(running.began)))
    }

    /// Has the next pass read every file, whatever its timestamps say.
    pub fn hash_all(&mut self) {
        self.memory.hashes.get_mut().distrust();
    }

    /// Gives `only`, or every resource, a new budget.
    pub fn reset(&mut self, only: Option<&ResourceId>, conditions: &Conditions) {
        self.memory.restore_counts(&self.host, conditions);
        let is_meant = |id: &ResourceId| only.is_none_or(|only| only == id);
        let is_its_key = |key: &str| only.is_none_or(|only| key == only.to_string() || key == only.name());
        self.memory.exposures.forget(is_its_key);
        self.memory.inherited.retain(|key, _| !is_its_key(key));
        self.memory.has_new_counts = true;
        for memory in self.memory.jobs.values_mut() {
            if let Some(id) = memory.id.as_ref().filter(|id| is_meant(id)) {
                memory.backoff = Default::default();
                (self.kinds.of(id).resume)(&mut self.records, id, memory.own.as_deref_mut());
            }
        }
        let recorded = self.records.all::<OwnershipRecord>().filter_map(|(id, _)| id.parse().ok());
        for id in recorded.filter(is_meant).collect::<Vec<_>>() {
            (self.kinds.of(&id).resume)(&mut self.records, &id, None);
        }
    }

    /// Takes what another engine has downloaded ahead of its commit into the records, so that it goes again one day.
    pub fn claim_downloads(&mut self, downloads: Downloads) {
        for (id, action) in &downloads {
            (self.kinds.of(id).claim_download)(&mut self.records, id, &**action as &dyn Any);
        }
    }
}

impl Pass<'_> {
    fn run(mut self) -> Findings {
        self.records.catch_up();
        self.drop_inherited_remedy();
        let (kinds, is_fetching) = (self.kinds, self.intent == Intent::Fetch);
        let drivers = || kinds.all.iter().filter(|driver| !is_fetching || driver.traits.prefetches);
        drivers().for_each(|driver| (driver.begin_pass)(&mut self));
        if is_fetching {
            self.fetch_all()
        } else {
            self.converge_all()
        }
        drivers().for_each(|driver| (driver.end_pass)(&mut self));
        self.collect_strays();
        self.tidy();
        if matches!(self.intent, Intent::Enforce | Intent::Observe) {
            self.track_gaps();
            self.findings.tasks = self.offered_tasks();
            self.attend_remedies();
            self.findings.gaps = self.describe_gaps();
        }

        self.findings.warnings.extend(self.records.warning().into_iter().chain(self.memory.damage.clone()));
        self.findings.evidence.is_acting =
            self.memory.background.iter().any(|running| !running.action.verb().is_preparation());
        let unready = self.readiness.iter().filter(|(_, readiness)| **readiness != Readiness::Ready);
        self.findings.evidence.unready.extend(unready.map(|(id, _)| id.clone()));
        let (number, memory) = (self.memory.pass, &mut *self.memory);
        memory.jobs.retain(|_, job| job.pass == number);
        memory.inherited.clear();
        memory.hashes.get_mut().sweep();
        memory.changed_at.retain(|id, _| self.readiness.contains_key(id));
        memory.locked.take_if(|(_, last)| *last != number);
        memory.readiness = self.readiness;
        self.findings
    }

    fn fetch_all(&mut self) {
        let (desired, kinds) = (self.desired, self.kinds);
        for resource in desired.resources.iter().filter(|resource| kinds.of(&resource.id).traits.prefetches) {
            self.visit(resource, None);
        }
    }

    fn converge_all(&mut self) {
        let desired = self.desired;
        for id in &self.conditions.restarts {
            let trigger = Trigger { because: id.clone(), cause: Cause::Commit };
            let result = self.trigger(id, Refresh::Restart, trigger);
            self.findings.warnings.extend(result.err());
        }
        self.prune_first();
        for resource in &desired.resources {
            notify::progress();
            let blocker = self.unmet_need(resource);
            if blocker.is_none() {
                self.prune_ahead_of(resource);
            }
            let readiness = self.visit(resource, blocker.or_else(|| self.stopping_workload(resource)));
            if readiness == Readiness::Underway && self.kinds.of(&resource.id).traits.provides {
                self.providing = Some(resource.id.clone());
            }
            self.readiness.insert(resource.id.clone(), readiness);
        }
        self.prune_rest();
    }

    fn visit(&mut self, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let id = &resource.id;
        if let Some(reason) = self.host.objection(resource) {
            return self.give_up(id, &reason);
        }
        let spec = match resource.exposed() {
            Ok(spec) => spec,
            Err(reason) => {
                self.findings.evidence.stalled.insert(id.clone());
                self.findings.sync.note(Sync::Waiting, format!("{id}: {reason}"));
                return Readiness::Failed;
            }
        };
        // What it lacks may be the very thing that it waits for.
        (self.kinds.of(id).visit)(self, resource, spec, blocker.clone()).unwrap_or_else(|reason| {
            let Some(blocker) = blocker.or_else(|| self.provider_underway()) else {
                return self.give_up(id, &reason);
            };
            self.findings.sync.note(Sync::Waiting, format!("{id} waits for {}", blocker.id));
            blocker.readiness
        })
    }

    /// The need that stands worst, if any is not ready. A dry run holds nothing, so that it shows everything.
    fn unmet_need(&self, resource: &Resource) -> Option<Blocker> {
        self.unmet_needs(resource)
            .max_by_key(|need| need.readiness)
            .filter(|_| self.intent == Intent::Enforce)
    }

    fn unmet_needs(&self, resource: &Resource) -> impl Iterator<Item = Blocker> {
        resource.needs.iter().filter_map(|need| {
            let readiness = self.readiness(need).filter(|readiness| *readiness != Readiness::Ready)?;
            Some(Blocker { id: need.clone(), readiness })
        })
    }

    /// `None` until it has had its turn in this pass.
    pub fn readiness(&self, id: &ResourceId) -> Option<Readiness> {
        self.readiness.get(id).copied()
    }

    pub fn last_readiness(&self, id: &ResourceId) -> Option<Readiness> {
        self.memory.readiness.get(id).copied()
    }

    /// A resource that is on its way, and may bring whatever a new one needs.
    pub fn provider_underway(&self) -> Option<Blocker> {
        self.providing.as_ref().map(Blocker::underway)
    }

    /// As [`Pass::provider_underway`], and also one that is held or has failed.
    pub fn provider_unready(&self) -> Option<Blocker> {
        let mut unready = self.readiness.iter().filter(|(_, readiness)| **readiness != Readiness::Ready);
        let (id, &readiness) = unready.find(|(id, _)| self.kinds.of(id).traits.provides)?;
        (self.intent == Intent::Enforce).then(|| Blocker { id: id.clone(), readiness })
    }

    /// The resources that have an action in the background.
    pub fn in_background(&self) -> impl Iterator<Item = &ResourceId> {
        self.memory.background.iter().map(|running| &running.id)
    }

    /// When the last action changed a resource that `counts`.
    pub fn last_change(&self, counts: impl Fn(&ResourceId) -> bool) -> Option<Duration> {
        self.memory.changed_at.iter().filter(|(id, _)| counts(id)).map(|(_, at)| *at).max()
    }

    /// The uptime at which this agent started.
    pub fn began(&self) -> Duration {
        self.memory.began
    }

    pub fn traits(&self, id: &ResourceId) -> &'static Traits {
        &self.kinds.of(id).traits
    }

    /// What a kind shares among its resources for the length of this pass.
    pub fn scratch<T: Default + 'static>(&self) -> Rc<RefCell<T>> {
        self.scratch.get()
    }

    /// What a kind shares among its resources from pass to pass.
    pub fn shared<T: Default + 'static>(&self) -> Rc<RefCell<T>> {
        self.memory.shared.get()
    }

    /// Where a kind puts the files that it needs in order to observe. Only a pass that enforces uses `state_dir`.
    pub fn work_dir(&self) -> Result<PathBuf, String> {
        if self.intent == Intent::Enforce {
            return Ok(self.host.machine.state_dir.clone());
        }
        if let Some(folder) = self.memory.temporary.get() {
            return Ok(folder.path().into());
        }
        let folder = tempfile::tempdir().map_err(|error| explain("a temporary folder", &error))?;
        Ok(self.memory.temporary.get_or_init(|| folder).path().into())
    }

    /// Asks for another pass: soon at first, and less often the longer something has taken.
    pub fn look_again(&mut self, underway_for: Duration) {
        self.findings.busy = true;
        self.findings.wake_at(
            uptime() + (underway_for / 4).clamp(Duration::from_millis(100), Duration::from_secs(10)),
        );
    }

    /// Says why the engine decides as it does. The text may quote a program, so secrets are taken out.
    fn explain(&self, text: std::fmt::Arguments) {
        tracing::debug!("{}", self.desired.keyring.scrub(&text.to_string()));
    }
}
