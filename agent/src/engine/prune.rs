//! Undoing what the agent owns and the commit no longer declares. Each kind knows how; this decides when.

use std::{collections::BTreeSet, time::Duration};

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    status::Sync,
    text::counted,
};

use super::{
    Intent, Pass,
    job::{Blocker, Readiness},
    kind::{Driver, Leftover, PruneStage},
};
use crate::state::{ownership::OwnershipRecord, sweep_digests};

#[derive(Default)]
pub struct Leftovers {
    /// Each with the kind whose record it is.
    waiting: Vec<(&'static Driver, Leftover)>,
    /// One of the first two stages that has not gone yet.
    stopping: Option<ResourceId>,
    /// Something has changed what counts as left over, so the next pass finds that out anew.
    is_outdated: bool,
}

impl Pass<'_> {
    /// Finds the leftovers, and prunes those that must go before any declared resource is worked on.
    pub(super) fn prune_first(&mut self) {
        self.leftovers.waiting = self.find_leftovers();
        for stage in [PruneStage::First, PruneStage::Workloads] {
            if self.leftovers.stopping.is_none() {
                self.leftovers.stopping = self.prune(|driver, _| driver.traits.pruned == stage);
            }
        }
    }

    pub(super) fn prune_ahead_of(&mut self, resource: &Resource) {
        for &driver in self.kinds.all {
            let is_own = |other: &Driver| std::ptr::eq(other, driver);
            let has_leftovers = self.leftovers.waiting.iter().any(|(other, _)| is_own(other));
            if let Some(is_in_the_way) = has_leftovers.then(|| (driver.in_the_way)(self, resource)).flatten()
            {
                self.prune(|other, leftover| is_own(other) && is_in_the_way(leftover));
            }
        }
    }

    pub(super) fn prune_rest(&mut self) {
        for stage in [PruneStage::Paths, PruneStage::Last] {
            if self.leftovers.is_outdated {
                return self.look_again(Duration::ZERO);
            }
            if self.leftovers.stopping.is_none() {
                self.prune(|driver, leftover| driver.traits.pruned == stage && !leftover.is_watched);
            }
        }
    }

    fn find_leftovers(&mut self) -> Vec<(&'static Driver, Leftover)> {
        let recorded = self.records.all::<OwnershipRecord>().filter_map(|(id, _)| id.parse().ok());
        let undeclared = recorded.filter(|id| !self.declared.contains_key(id));
        let mut leftovers: Vec<_> = undeclared.map(|id| (self.kinds.of(&id), Leftover::new(id))).collect();
        for &driver in self.kinds.all {
            leftovers.extend((driver.leftovers)(self).into_iter().map(|leftover| (driver, leftover)));
        }
        // One wrong label would do this, so it is taken for a mistake.
        let count = leftovers.iter().filter(|(_, leftover)| leftover.was_declared).count();
        if self.is_blank() && count > 0 {
            let held = counted(count, "resource");
            let reason = format!(
                "the commit declares nothing for this device, so pruning {held} is held: check its labels, or set `retired = true`"
            );
            self.findings.sync.note(Sync::Waiting, reason);
            leftovers.clear();
        }
        leftovers
    }

    fn is_blank(&self) -> bool {
        self.desired.resources.is_empty() && !self.desired.retired
    }

    /// Returns one that is still on its way out.
    fn prune(&mut self, is_chosen: impl Fn(&Driver, &Leftover) -> bool) -> Option<ResourceId> {
        let chosen =
            self.leftovers.waiting.extract_if(.., |(driver, leftover)| is_chosen(driver, leftover)).collect();
        self.prune_each(chosen)
    }

    fn prune_each(&mut self, leftovers: Vec<(&'static Driver, Leftover)>) -> Option<ResourceId> {
        let (is_enforcing, mut going) = (self.intent == Intent::Enforce, None);
        for (driver, leftover) in leftovers {
            let id = &leftover.id;
            self.explain(format_args!("{} is no longer declared", leftover.key));
            // A typo in the new resource must not cost the device the old one.
            let is_worth_keeping = is_enforcing && self.records.has_details(id);
            if let Some(heir) = is_worth_keeping.then(|| (driver.awaited_replacement)(self, id)).flatten() {
                let reason =
                    format!("{id} is not pruned until {heir}, which may be its replacement, can be had");
                self.findings.sync.note(Sync::Waiting, reason);
                going = going.or(id.kind().is_workload().then(|| id.clone()));
                continue;
            }
            let is_kept = self.host.spares(id)
                || self.records.get::<OwnershipRecord>(&leftover.key).is_some_and(|record| record.keep);
            match if is_kept { Readiness::Ready } else { (driver.prune)(self, &leftover) } {
                Readiness::Ready if is_enforcing && !is_kept && (driver.lingers)(self, id) => {
                    // If it is declared again, it is new in all else.
                    self.records.update(&leftover.key, |record: &mut OwnershipRecord| {
                        (record.spec, record.watchers) = Default::default()
                    });
                    self.records.clear_due(id);
                }
                Readiness::Ready if is_enforcing => (driver.forget)(self, &leftover),
                Readiness::Underway => going = Some(leftover.id),
                Readiness::Ready | Readiness::Held | Readiness::Failed => {}
            }
        }
        going
    }

    /// The leftovers that have not had their turn.
    pub fn leftovers(&self) -> impl Iterator<Item = &Leftover> {
        self.leftovers.waiting.iter().map(|(_, leftover)| leftover)
    }

    /// Prunes the leftovers that belong to `id` ahead of their turn.
    pub fn prune_parts(&mut self, id: &ResourceId) {
        self.prune(|_, leftover| leftover.id == *id);
    }

    /// Leaves some leftovers alone in this pass.
    pub fn spare(&mut self, is_spared: impl Fn(&Leftover) -> bool) {
        self.leftovers.waiting.retain(|(_, leftover)| !is_spared(leftover));
    }

    /// An action has changed what counts as left over, so the last stages wait for the next pass.
    pub fn outdate_leftovers(&mut self) {
        self.leftovers.is_outdated = true;
    }

    /// What is stopping, if `resource` is a workload that has never been started and must wait for that.
    pub(super) fn stopping_workload(&self, resource: &Resource) -> Option<Blocker> {
        let is_new = || resource.id.kind().is_workload() && !self.is_established(&resource.id);
        self.leftovers.stopping.as_ref().filter(|_| is_new()).map(Blocker::underway)
    }

    /// Whether it has ever been in place on this device.
    pub fn is_established(&self, id: &ResourceId) -> bool {
        (self.kinds.of(id).is_established)(self.records, id)
    }

    /// Whether it has been observed, and needs no download.
    pub fn is_supplied(&self, id: &ResourceId) -> bool {
        self.memory.jobs.get(&id.to_string()).is_some_and(|memory| memory.is_supplied)
    }

    /// How long it has been changing state.
    pub fn underway_for(&self, id: &ResourceId) -> Duration {
        self.memory.jobs.get(&id.to_string()).map_or(Duration::ZERO, |memory| memory.underway_for())
    }

    /// The paths that `resource` has converged, each with whether it is a directory.
    pub fn paths_of(&self, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        (self.kinds.of(&resource.id).paths)(self, resource)
    }

    /// Removes the downloads, and what else the kinds have stored, that nothing needs any more.
    pub(super) fn tidy(&mut self) {
        self.attend_way_back();
        if self.intent != Intent::Enforce || self.findings.unfinished || self.is_blank() {
            return;
        }
        let states = self.kept_state().into_iter().chain([self.desired]);
        let downloads = states.flat_map(|state| self.kinds.downloads(state)).map(|(_, digest)| digest);
        let spares =
            self.kinds.downloads(self.desired).flat_map(|(id, _)| (self.kinds.of(id).spares)(self, id));
        let needed: BTreeSet<_> =
            downloads.chain(spares).chain(self.conditions.reserved.iter().copied()).collect();
        sweep_digests(&self.host.machine.downloads.0, &needed);
        self.kinds.all.iter().for_each(|driver| (driver.tidy)(self));
    }
}
