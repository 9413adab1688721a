//! One pass over the desired state. It derives everything from what it observes, and never waits.

mod apps;
mod containers;
mod converge;
mod customs;
mod findings;
mod gaps;
mod heals;
pub mod hold;
mod leftovers;
mod packages;
mod path_target;
mod paths;
mod probes;
mod prune_paths;
mod prune_resources;
mod prune_services;
mod rationing;
mod reboots;
mod remedies;
mod runbooks;
mod runs;
mod services;
#[cfg(test)]
mod simulation;
mod slow;
mod terms;
mod treatment;
mod undo;
mod users;
mod watchers;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::runtime::Handle;
use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId},
    spec::{Kind, Spec, container::Engine},
    status::Sync,
};

use self::{
    apps::AppTarget,
    converge::Memory,
    customs::CustomTarget,
    gaps::OpenGap,
    leftovers::Leftovers,
    packages::{IndexMemory, PackageTarget},
    probes::ProbeMemory,
    remedies::RemedyMemory,
    runs::RunTarget,
};
pub use self::{
    findings::{Evidence, Findings},
    terms::Terms,
};
use crate::{
    config::Config,
    errands::{Errands, Promise},
    host::{Host, Init, notify, packages::Goal, uptime},
    prober::{Prober, Waker},
    store::{ledger::Ledger, owned::Holding, saved::Saved},
    verb::Errand,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Enforce,
    /// Find the gaps, and change nothing.
    Observe,
    /// As `Observe`, and list the verbs that enforcing would use.
    Predict,
    /// Only download what enforcing will need.
    Fetch,
}

/// How a resource stands for those that need it. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Ready,
    Underway,
    /// By a pause, a window or a lock.
    Held,
    Failed,
}

pub struct Reconciler {
    host: Host,
    ledger: Ledger,
    saved: Saved,
    prober: Prober,
    errands: Errands,
    index: IndexMemory,
    /// The uptime at which this agent started.
    began: Duration,
    /// By path or by id.
    memory: BTreeMap<String, Memory>,
    probes: BTreeMap<ResourceId, ProbeMemory>,
    /// As the last pass left them.
    standings: BTreeMap<ResourceId, Standing>,
    /// Since when an application's lock has been putting something off.
    locked_since: Option<Duration>,
    /// When each resource was last acted on.
    changed_at: BTreeMap<ResourceId, Duration>,
    gaps: BTreeMap<ResourceId, OpenGap>,
    remedies: RemedyMemory,
}

struct Pass<'a> {
    host: &'a mut Host,
    ledger: &'a mut Ledger,
    saved: &'a Saved,
    prober: &'a mut Prober,
    errands: &'a mut Errands,
    index: &'a mut IndexMemory,
    began: Duration,
    memory: &'a mut BTreeMap<String, Memory>,
    probes: &'a mut BTreeMap<ResourceId, ProbeMemory>,
    changed_at: &'a mut BTreeMap<ResourceId, Duration>,
    gaps: &'a mut BTreeMap<ResourceId, OpenGap>,
    remedies: &'a mut RemedyMemory,
    desired: &'a Desired,
    declared: BTreeMap<&'a ResourceId, &'a Resource>,
    intent: Intent,
    terms: &'a Terms,
    standings: BTreeMap<ResourceId, Standing>,
    last_standings: &'a mut BTreeMap<ResourceId, Standing>,
    locked_since: &'a mut Option<Duration>,
    met_lock: bool,
    /// The keys of `memory` that this pass has used.
    visited: BTreeSet<String>,
    /// The located paths that a resource has taken in this pass, with its digest.
    claimed: BTreeMap<String, (ResourceId, Digest)>,
    /// In a prediction, the paths that would have been removed by now.
    removed: BTreeSet<String>,
    /// In a prediction, the declared paths that would have been written by now.
    foreseen: BTreeSet<String>,
    /// In a prediction, a package would have been installed by now.
    foresees_packages: bool,
    /// The packages that change together at the end of this pass.
    basket: Vec<(String, Goal, Promise)>,
    /// A package that this pass has found to be on its way.
    installing: Option<ResourceId>,

    /// The last folder that was found to have no link on its way, and the number of actions by then.
    plain_folder: RefCell<(String, usize)>,
    /// This pass has replaced or removed a link.
    relinked: bool,
    findings: Findings,
}

impl Reconciler {
    pub fn host(&self) -> &Host {
        &self.host
    }
    /// `wake` is called when a probe, an observation or an errand has news.
    pub fn new(config: &Config, runtime: &Handle, wake: Waker) -> Self {
        let host = Host::new(config, runtime);
        Self {
            prober: Prober::new(
                runtime.clone(),
                host.root.clone(),
                config.web().unwrap_or_default(),
                wake.clone(),
            ),
            errands: Errands::new(runtime.clone(), wake),
            index: IndexMemory::default(),
            began: uptime(),
            host,
            ledger: Ledger::open(&config.state_dir),
            saved: Saved::new(&config.state_dir),
            memory: BTreeMap::new(),
            probes: BTreeMap::new(),
            standings: BTreeMap::new(),
            locked_since: None,
            changed_at: BTreeMap::new(),
            gaps: BTreeMap::new(),
            remedies: RemedyMemory::default(),
        }
    }

    /// A runbook that is in the middle of a step.
    pub fn mid_step(&self) -> Option<&ResourceId> {
        self.errands
            .iter()
            .find(|(_, sent)| matches!(sent.errand, Errand::Step { .. }))
            .map(|(_, sent)| &sent.id)
    }

    /// Gives `only`, or every resource, a new budget.
    pub fn reset(&mut self, only: Option<&ResourceId>) {
        let is_meant = |id: &ResourceId| only.is_none_or(|only| only == id);
        for memory in self.memory.values_mut().filter(|memory| memory.id.as_ref().is_some_and(is_meant)) {
            (memory.setbacks, memory.steps_taken) = Default::default();
        }
        self.probes
            .iter_mut()
            .filter(|(id, _)| is_meant(id))
            .for_each(|(_, memory)| memory.ladder = Default::default());
        for id in self
            .ledger
            .resources
            .iter()
            .filter_map(|(id, _)| id.parse().ok())
            .filter(is_meant)
            .collect::<Vec<_>>()
        {
            self.ledger.update_resource(&id, |owned| match &mut owned.holding {
                Holding::Runbook { failed, .. } => *failed = None,
                Holding::Reboot { .. } | Holding::Ladder { .. } => owned.holding = Holding::Nothing,
                _ => {}
            });
        }
    }

    /// Takes an image that was pulled ahead of its time into the records, so that it goes again one day.
    pub fn claim_image(&mut self, id: &ResourceId, engine: Engine, image: String) {
        self.ledger.update_resource(id, |owned| match &mut owned.holding {
            Holding::Containers { pulled, .. } if pulled.contains(&image) => {}
            Holding::Containers { pulled, .. } => pulled.push(image),
            other => *other = Holding::Containers { engine, pulled: vec![image] },
        });
    }

    pub fn pass(&mut self, desired: &Desired, intent: Intent, terms: &Terms) -> Findings {
        let mut sketch = (intent != Intent::Enforce).then(|| self.ledger.sketch());
        let pass = Pass {
            host: &mut self.host,
            ledger: sketch.as_mut().unwrap_or(&mut self.ledger),
            saved: &self.saved,
            prober: &mut self.prober,
            errands: &mut self.errands,
            index: &mut self.index,
            began: self.began,
            memory: &mut self.memory,
            probes: &mut self.probes,
            changed_at: &mut self.changed_at,
            gaps: &mut self.gaps,
            remedies: &mut self.remedies,
            desired,
            declared: desired.resources.iter().map(|resource| (&resource.id, resource)).collect(),
            intent,
            terms,
            standings: BTreeMap::new(),
            last_standings: &mut self.standings,
            locked_since: &mut self.locked_since,
            met_lock: false,
            visited: BTreeSet::new(),
            claimed: BTreeMap::new(),
            removed: BTreeSet::new(),
            foreseen: BTreeSet::new(),
            foresees_packages: false,
            basket: Vec::new(),
            installing: None,

            plain_folder: RefCell::default(),
            relinked: false,
            findings: Findings::default(),
        };
        pass.run().scrubbed(&desired.keyring)
    }
}

impl Pass<'_> {
    fn run(mut self) -> Findings {
        self.drop_inherited_remedy();
        if self.intent == Intent::Fetch {
            self.fetch()
        } else {
            self.converge_all()
        }
        if matches!(self.intent, Intent::Enforce | Intent::Observe) {
            self.track_gaps();
            self.attend_remedies();
            self.findings.gaps = self.describe_gaps();
        }
        self.findings.warnings.extend(self.ledger.catch_up());
        let unready = self.standings.iter().filter(|(_, standing)| **standing != Standing::Ready);
        self.findings.evidence.unready.extend(unready.map(|(id, _)| id.clone()));
        self.memory.retain(|key, _| self.visited.contains(key));
        self.probes.retain(|id, _| self.standings.contains_key(id));
        self.changed_at.retain(|id, _| self.standings.contains_key(id));
        self.prober.retain(|id| self.standings.contains_key(id));
        self.locked_since.take_if(|_| !self.met_lock);
        *self.last_standings = self.standings;
        self.findings
    }

    /// A project's images are in a file that is not there yet.
    fn fetch(&mut self) {
        let desired = self.desired;
        self.note_refresh();
        for resource in desired
            .resources
            .iter()
            .filter(|resource| matches!(resource.id.kind(), Kind::Package | Kind::App | Kind::Container))
        {
            self.installing = None;
            self.visit(resource, None);
        }
        self.transact();
        self.attend_strays();
    }

    fn converge_all(&mut self) {
        let desired = self.desired;
        if let Init::Systemd(systemd) = &mut self.host.init {
            let services = desired.resources.iter().filter(|resource| resource.id.kind() == Kind::Service);
            systemd.survey(&services.map(|resource| resource.id.name()).collect::<Vec<_>>());
        }
        let mut leftovers = Leftovers::find(self);
        self.note_refresh();
        // A kind's own `remove` may need a service that is going too.
        leftovers.stopping = self.prune_kinds(&mut leftovers, &[Kind::Custom]);
        // A workload that is going may hold the port of the one that replaces it.
        if leftovers.stopping.is_none() {
            leftovers.stopping = self.prune_kinds(&mut leftovers, &[Kind::Container, Kind::Compose]);
            self.prune_services(&mut leftovers);
        }
        for resource in &desired.resources {
            notify::progress();
            let waits_for = self.unmet_need(resource);
            if waits_for.is_none() {
                self.prune_ahead_of(resource, &mut leftovers);
            }
            let standing =
                self.visit(resource, waits_for.or_else(|| leftovers.stands_before(resource, self.ledger)));
            self.standings.insert(resource.id.clone(), standing);
        }
        self.prune_rest(&mut leftovers);
        if leftovers.stopping.is_none() && !self.relinked {
            self.prune_kinds(&mut leftovers, &Kind::ALL);
        }
        self.reload_daemon();
        self.transact();
        self.attend_strays();
        self.reboot();
        self.sweep();
    }

    /// The need that stands worst, if any is not ready. A dry run holds nothing, so that it shows everything.
    fn unmet_need(&self, resource: &Resource) -> Option<(ResourceId, Standing)> {
        let worst = self.unmet_needs(resource).max_by_key(|(_, standing)| *standing);
        worst.filter(|_| self.intent == Intent::Enforce).map(|(need, standing)| (need.clone(), standing))
    }

    fn unmet_needs<'r>(&self, resource: &'r Resource) -> impl Iterator<Item = (&'r ResourceId, Standing)> {
        let standings = resource.needs.iter().filter_map(|need| Some((need, *self.standings.get(need)?)));
        standings.filter(|(_, standing)| *standing != Standing::Ready)
    }

    fn visit(&mut self, resource: &Resource, waits_for: Option<(ResourceId, Standing)>) -> Standing {
        match resource.exposed() {
            Ok(Spec::Service(service)) => self.service(resource, service, waits_for),
            Ok(Spec::Probe(probe)) => self.probe(resource, probe, waits_for),
            Ok(spec @ (Spec::Dir(_) | Spec::File(_) | Spec::Link(_) | Spec::Absent)) => {
                self.declared_path(resource, spec, waits_for)
            }
            Ok(Spec::Package(package)) => {
                let acted = self.findings.actions.len();
                let standing =
                    self.own(resource, waits_for, &mut PackageTarget::new(&resource.id, Some(package)));
                self.foresees_packages |=
                    self.intent == Intent::Predict && self.findings.actions.len() > acted;
                if standing == Standing::Underway {
                    self.installing = Some(resource.id.clone());
                }
                standing
            }
            Ok(Spec::User(user)) => self.user(resource, user.as_ref(), waits_for),
            Ok(Spec::App(want)) => self.own(resource, waits_for, &mut AppTarget { id: &resource.id, want }),
            Ok(spec @ (Spec::Container(_) | Spec::Compose(_))) => self.containers(resource, spec, waits_for),
            Ok(Spec::Run(want)) => self.own(resource, waits_for, &mut RunTarget { resource, want }),
            Ok(Spec::Runbook(runbook)) => self.runbook(resource, runbook, waits_for),
            Ok(Spec::Reboot) => self.note_reboot(&resource.id),
            Ok(Spec::Custom(custom)) => {
                self.own(resource, waits_for, &mut CustomTarget::new(resource, custom))
            }
            Err(reason) => {
                self.findings.evidence.stalled.insert(resource.id.clone());
                self.findings.sync.note(Sync::Waiting, format!("{}: {reason}", resource.id));
                Standing::Failed
            }
        }
    }

    /// Looks again soon at first, and less often the longer something has taken.
    fn look_again(&mut self, underway_for: Duration) {
        self.findings.busy = true;
        self.findings.wake_at(
            uptime() + (underway_for / 4).clamp(Duration::from_millis(100), Duration::from_secs(10)),
        );
    }
}
