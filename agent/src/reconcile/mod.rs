//! One pass over the desired state. It derives everything from what it observes, and never waits.

mod converge;
mod findings;
mod hold;
mod leftovers;
mod paths;
mod probes;
mod prune_paths;
mod prune_services;
mod services;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::runtime::Handle;
use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId},
    spec::Spec,
    status::Sync,
};

pub use self::findings::Findings;
use self::{converge::Memory, leftovers::Leftovers, probes::ProbeMemory};
use crate::{
    config::Config,
    host::{Host, uptime},
    prober::{Prober, Waker},
    store::{ledger::Ledger, saved::Saved},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Enforce,
    /// Find the gaps, and change nothing.
    Observe,
    /// As `Observe`, and list the verbs that enforcing would use.
    Predict,
}

/// How a resource stands for those that need it. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Ready,
    Underway,
    Failed,
}

pub struct Reconciler {
    host: Host,
    ledger: Ledger,
    saved: Saved,
    prober: Prober,
    /// By path or by service id.
    memory: BTreeMap<String, Memory>,
    probes: BTreeMap<ResourceId, ProbeMemory>,
    /// When each resource was last acted on.
    changed_at: BTreeMap<ResourceId, Duration>,
}

struct Pass<'a> {
    host: &'a mut Host,
    ledger: &'a mut Ledger,
    saved: &'a Saved,
    prober: &'a mut Prober,
    memory: &'a mut BTreeMap<String, Memory>,
    probes: &'a mut BTreeMap<ResourceId, ProbeMemory>,
    changed_at: &'a mut BTreeMap<ResourceId, Duration>,
    desired: &'a Desired,
    intent: Intent,
    standings: BTreeMap<ResourceId, Standing>,
    /// The keys of `memory` that this pass has used.
    visited: BTreeSet<String>,
    /// The located paths that a resource has taken in this pass, with its digest.
    claimed: BTreeMap<String, (ResourceId, Digest)>,
    /// In a prediction, the paths that would have been removed by now.
    removed: BTreeSet<String>,
    /// This pass has replaced or removed a link.
    relinked: bool,
    findings: Findings,
}

impl Reconciler {
    /// `wake` is called when a probe has news.
    pub fn new(config: &Config, runtime: &Handle, wake: Waker) -> Self {
        let host = Host::new(config, runtime);
        Self {
            prober: Prober::new(runtime.clone(), host.root.clone(), config.web().unwrap_or_default(), wake),
            host,
            ledger: Ledger::open(&config.state_dir),
            saved: Saved::new(&config.state_dir),
            memory: BTreeMap::new(),
            probes: BTreeMap::new(),
            changed_at: BTreeMap::new(),
        }
    }

    pub fn pass(&mut self, desired: &Desired, intent: Intent) -> Findings {
        let mut sketch = (intent != Intent::Enforce).then(|| self.ledger.sketch());
        let Self { host, ledger, saved, prober, memory, probes, changed_at } = self;
        let ledger = sketch.as_mut().unwrap_or(ledger);
        let (standings, visited, claimed, removed, relinked, findings) = Default::default();
        let pass = Pass {
            host,
            ledger,
            saved,
            prober,
            memory,
            probes,
            changed_at,
            desired,
            intent,
            standings,
            visited,
            claimed,
            removed,
            relinked,
            findings,
        };
        pass.run().scrubbed(&desired.keyring)
    }
}

impl Pass<'_> {
    fn run(mut self) -> Findings {
        let desired = self.desired;
        let mut leftovers = Leftovers::find(&mut self);
        // A service that is going may hold the port of the one that replaces it.
        self.prune_services(&mut leftovers);
        for resource in &desired.resources {
            let waits_for = self.unmet_need(resource);
            if waits_for.is_none() {
                self.prune_ahead_of(resource, &mut leftovers);
            }
            let standing =
                self.visit(resource, waits_for.or_else(|| leftovers.stands_before(resource, self.ledger)));
            self.standings.insert(resource.id.clone(), standing);
        }
        self.prune_rest(&mut leftovers);
        self.reload_daemon();

        self.memory.retain(|key, _| self.visited.contains(key));
        self.probes.retain(|id, _| self.standings.contains_key(id));
        self.changed_at.retain(|id, _| self.standings.contains_key(id));
        self.prober.retain(|id| self.standings.contains_key(id));
        self.findings
    }

    /// The need that stands worst, if any is not ready. A dry run holds nothing, so that it shows everything.
    fn unmet_need(&self, resource: &Resource) -> Option<(ResourceId, Standing)> {
        let standings = resource.needs.iter().filter_map(|need| Some((need, *self.standings.get(need)?)));
        let worst = standings
            .filter(|(_, standing)| *standing != Standing::Ready)
            .max_by_key(|(_, standing)| *standing);
        worst.filter(|_| self.intent == Intent::Enforce).map(|(need, standing)| (need.clone(), standing))
    }

    fn visit(&mut self, resource: &Resource, waits_for: Option<(ResourceId, Standing)>) -> Standing {
        match resource.exposed() {
            Ok(Spec::Service(service)) => self.service(resource, service, waits_for),
            Ok(Spec::Probe(probe)) => self.probe(resource, probe, waits_for),
            Ok(spec @ (Spec::Dir(_) | Spec::File(_) | Spec::Link(_) | Spec::Absent)) => {
                self.declared_path(resource, spec, waits_for)
            }
            Err(reason) => {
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
