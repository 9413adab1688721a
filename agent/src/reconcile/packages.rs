//! Converging packages: each is planned on its own, and those of one pass change together.

use std::{sync::mpsc, time::Duration};

use trimtab_fleet::{
    Digest,
    resource::ResourceId,
    spec::{Kind, package::Package},
};

use super::{Pass, Standing, converge::Target};
use crate::{
    host::{
        packages::{Goal, Index, Transaction},
        uptime,
    },
    kind::{Plan, package},
    store::{ledger::PACKAGE_INDEX, owned::Holding},
    verb::{Errand, Verb},
};

/// A retry for a package that no source has fetches the indexes again only after this long. They cost megabytes.
const INDEX_LIFE: Duration = Duration::from_secs(6 * 3600);

/// What the loop remembers of the lists of available packages.
pub struct IndexMemory {
    /// When they were last fetched, and under which desired state.
    fetched: Option<(Duration, Digest)>,
    /// A source has changed since the last transaction began.
    pub overtaken: bool,
    news: (mpsc::Sender<Digest>, mpsc::Receiver<Digest>),
}

impl Default for IndexMemory {
    fn default() -> Self {
        Self { fetched: None, overtaken: false, news: mpsc::channel() }
    }
}

pub struct PackageTarget<'a> {
    id: &'a ResourceId,
    /// `None` while it is being pruned.
    want: Option<&'a Package>,
    is_there: bool,
}

impl<'a> PackageTarget<'a> {
    pub fn new(id: &'a ResourceId, want: Option<&'a Package>) -> Self {
        Self { id, want, is_there: false }
    }
}

impl Target for PackageTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let Some(manager) = &mut pass.host.packages else {
            return Ok(match pass.host.root.prefix() {
                Some(_) => Plan::unsupported("a package", "packages"),
                None => Plan::blocked(
                    "a package",
                    "unsupported",
                    "packages are unsupported without dpkg: leave this out with `when`",
                ),
            });
        };
        pass.findings.interests.paths.insert(manager.database().into());
        let inventory = manager.inventory()?;
        let found = inventory.packages.get(self.id.name());
        self.is_there = found.is_some();
        pass.memory.entry(self.id.to_string()).or_default().version =
            found.filter(|_| self.want.is_some()).map(|found| found.version.clone());
        let mut plan = package::plan(self.want.unwrap_or(&Package::Absent), found);
        if self.want.is_none() {
            plan.verbs.fill(Errand::Package(Goal::Prune).into());
            if pass.ledger.holding(self.id) != Holding::Package {
                return Ok(Plan::default());
            }
        }
        let ours = pass.errands.iter().filter(|(_, sent)| sent.id.kind() == Kind::Package).count()
            > pass.basket.len();
        let occupant = (!plan.verbs.is_empty() || inventory.unfinished).then(|| manager.occupant()).flatten();
        // One package speaks for a transaction that was cut off, if no other has a reason to finish it.
        if plan.verbs.is_empty()
            && inventory.unfinished
            && !ours
            && occupant.is_none()
            && pass.is_last_package(self.id)
        {
            plan.close("a finished transaction", "one that was cut off", [Errand::Package(Goal::Recover)]);
        }
        plan.wait = match occupant {
            _ if plan.verbs.is_empty() => None,
            _ if ours => Some("waits for other packages".into()),
            occupant => occupant.map(|occupant| format!("waits, since {occupant}")),
        };
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        match (self.want, verb) {
            (Some(Package::Present { .. }), _) if !self.is_there && !verb.is_preparation() => {
                pass.ledger.hold(self.id, Holding::Package)
            }
            _ => Ok(()),
        }
    }

    fn ended(&mut self, pass: &mut Pass, errand: &Errand, result: &Result<(), String>) {
        // If it is still there, another package needs it.
        if matches!(errand, Errand::Package(Goal::Prune | Goal::Remove)) && result.is_ok() {
            pass.ledger.update_resource(self.id, |owned| owned.holding = Holding::Nothing);
        }
    }
}

impl Pass<'_> {
    /// A package that is on its way.
    pub(super) fn installing(&self) -> Option<(ResourceId, Standing)> {
        self.installing.clone().map(|id| (id, Standing::Underway))
    }

    fn is_last_package(&self, id: &ResourceId) -> bool {
        let last = self.desired.resources.iter().rfind(|resource| resource.id.kind() == Kind::Package);
        self.basket.is_empty()
            && self.installing.is_none()
            && !self.foresees_packages
            && last.is_some_and(|last| last.id == *id)
    }

    /// Takes in that a transaction has fetched the indexes.
    pub(super) fn note_refresh(&mut self) {
        if let Some(state) = self.index.news.1.try_iter().last().filter(|_| !self.index.overtaken) {
            self.index.fetched = Some((uptime(), state));
            self.ledger.pending.remove(PACKAGE_INDEX);
        }
    }

    pub(super) fn transact(&mut self) {
        let Some(manager) = self.host.packages.as_ref().filter(|_| !self.basket.is_empty()) else { return };
        let (requests, promises): (Vec<_>, Vec<_>) =
            self.basket.drain(..).map(|(name, goal, promise)| ((name, goal), promise)).unzip();
        let (outdated, state) = (self.ledger.pending.get(PACKAGE_INDEX).is_some(), self.desired.digest);
        let index = match self.index.fetched {
            _ if outdated => Index::Outdated,
            Some((at, under)) if under == state && uptime() < at + INDEX_LIFE => Index::Recent,
            _ => Index::Doubtful,
        };
        self.index.overtaken = false;
        let (work, refreshed) = (
            manager.transact(self.host.machine.clone(), Transaction { requests, index }),
            self.index.news.0.clone(),
        );
        self.errands.beside(async move {
            let receipt = work.await;
            if receipt.refreshed {
                let _ = refreshed.send(state);
            }
            promises.into_iter().zip(receipt.results).for_each(|(promise, result)| promise.keep(result));
        });
    }
}
