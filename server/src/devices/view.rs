//! A device's inventory entry beside what was last heard of it. It copies nothing large, so a page can have all of them.

use std::ops::Deref;

use trimtab_protocol::{
    api::{Standing, axes},
    gap::Gap,
    report::Report,
    status::{Health, Link, Source, Sync},
    text::short_commit,
};

use crate::{
    inventory::InventoryEntry,
    presence::{GapKey, Liveness, Moment, PresenceTable, ReceivedReport, ReportSummary, ValueHash},
    state::FleetSnapshot,
};

#[derive(Clone)]
pub struct DeviceView<'a> {
    /// In the inventory.
    pub position: u32,
    pub id: &'a str,
    pub entry: &'a InventoryEntry,
    pub(super) condition: Condition,
}

impl Deref for DeviceView<'_> {
    type Target = Condition;

    fn deref(&self) -> &Condition {
        &self.condition
    }
}

/// How a device is doing at one moment.
#[derive(Clone)]
pub struct Condition {
    pub liveness: Liveness,
    pub link: Link,
    /// It is overdue only because the server was away.
    pub is_excused: bool,
    pub standing: Standing,
    pub at_tip: bool,
    pub wave: usize,
    /// It last reported the state that the tip gives it.
    pub is_up_to_date: bool,
}

/// By id.
pub fn views<'a>(presence: &PresenceTable, snapshot: &'a FleetSnapshot) -> Vec<DeviceView<'a>> {
    let mut all = Vec::with_capacity(snapshot.repo.inventory.devices.len());
    all.extend(views_from(presence, snapshot, ""));
    all
}

/// From the id `first` on.
pub fn views_from<'a>(
    presence: &PresenceTable,
    snapshot: &'a FleetSnapshot,
    first: &str,
) -> impl Iterator<Item = DeviceView<'a>> {
    views_at(presence, snapshot, snapshot.repo.inventory.devices.position_from(first), presence.moment())
}

/// From the position `start` on.
pub(super) fn views_at<'a>(
    presence: &PresenceTable,
    snapshot: &'a FleetSnapshot,
    start: u32,
    moment: Moment,
) -> impl Iterator<Item = DeviceView<'a>> {
    let inventory = &snapshot.repo.inventory;
    let rest =
        (start..inventory.devices.len() as u32).map(|position| (position, inventory.devices.at(position)));
    let first = rest.clone().next().map_or("", |(_, (id, _))| id);
    let tip = inventory.commit.as_ref().map(ValueHash::of);
    // All are sorted by id, so they are gone through side by side. The tip is first.
    let releases = snapshot.rollout.iter().flat_map(|rollout| rollout.releases());
    let mut releases: Vec<_> = releases.map(|release| release.in_order(first)).collect();
    let in_scope = rest.filter(|(_, (_, entry))| snapshot.scope.covers(&entry.labels));
    in_scope.map(move |(position, (id, entry))| {
        let mut placements = releases.iter_mut().map(|placement_of| placement_of(id));
        let placement = placements.next().flatten();
        let wave = placements.flatten().chain(placement).map(|placement| placement.wave).max().unwrap_or(0);
        let heartbeat = placement.map_or(0, |placement| placement.heartbeat_seconds);
        let liveness = presence.lock(id, &entry.presence).liveness(heartbeat, moment);
        let summary = liveness.last.as_ref().map(|last| last.summary);
        let wanted = placement.and_then(|placement| placement.digest);
        let condition = Condition {
            link: liveness.last.as_ref().map_or(Link::NeverSeen, |last| last.link(moment.now)),
            is_excused: liveness.last.as_ref().is_some_and(|last| last.is_excused(moment)),
            at_tip: tip.is_some() && summary.is_some_and(|summary| summary.commit == tip),
            wave,
            is_up_to_date: summary
                .and_then(|summary| summary.digest)
                .is_some_and(|own| Some(own) == wanted.map(ValueHash::of)),
            standing: Standing::Silent,
            liveness,
        };
        let mut view = DeviceView { position, id, entry, condition };
        view.condition.standing = view.judge();
        view
    })
}

impl DeviceView<'_> {
    pub fn report(&self) -> Option<&Report> {
        self.liveness.last.as_ref().map(|last| &*last.report)
    }

    /// Equal for the devices of one cohort.
    pub(super) fn likeness(&self) -> ValueHash {
        let Condition { liveness, link, is_excused, standing, at_tip, wave, is_up_to_date } = &self.condition;
        let InventoryEntry { retired, pin, key, .. } = self.entry;
        let states = [*link as u8, *standing as u8, liveness.hearing as u8];
        let is_cloned = liveness.duplicate.is_some();
        let flags = [*is_excused, *at_tip, *is_up_to_date, is_cloned, *retired, pin.is_some(), key.is_some()];
        ValueHash::of((self.summary().map(|summary| summary.likeness), states, flags.map(u8::from), wave))
    }

    /// It has the tip's state, and no change of that is waiting for a window, a lock or a download.
    pub fn has_caught_up(&self) -> bool {
        self.is_up_to_date && self.summary().is_some_and(|summary| summary.sync != Sync::Waiting)
    }

    pub fn vital(&self, name: &str) -> Option<f64> {
        self.liveness.last.as_ref()?.vital(name)
    }

    pub fn summary(&self) -> Option<&ReportSummary> {
        self.liveness.last.as_ref().map(|last| &last.summary)
    }

    /// `None` unless it is online: a silent device never counts as healthy.
    pub fn health(&self) -> Option<Health> {
        self.summary().filter(|_| self.link == Link::Online).map(|summary| summary.health)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        let status = self.summary();
        axes(self.link, status.map(|status| status.source), status.map(|status| status.sync), self.health())
    }

    /// Nothing is known of the gaps of a device that is not heard.
    pub fn open_gaps(&self) -> impl Iterator<Item = (&GapKey, &Gap)> {
        self.liveness.last.iter().filter(|_| self.link == Link::Online).flat_map(ReceivedReport::gaps)
    }

    /// What it runs, by name: its commit, its agent, and what its resources report.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str)> {
        self.liveness.last.iter().flat_map(|ReceivedReport { report, versions, .. }| {
            let commit = report.status.commit.as_deref().map(|commit| ("commit", short_commit(commit)));
            let own = versions.iter().map(|(name, version)| (name.as_str(), version.as_str()));
            let own = own.filter(|(name, _)| !matches!(*name, "agent" | "commit"));
            commit.into_iter().chain([("agent", report.agent.as_str())]).chain(own)
        })
    }

    fn judge(&self) -> Standing {
        let Some(status) = self.summary().filter(|_| self.link == Link::Online) else {
            return if self.entry.retired { Standing::Retired } else { Standing::Silent };
        };
        let is_placed = match &self.entry.pin {
            Some(pin) => self
                .report()
                .and_then(|report| report.status.commit.as_ref())
                .is_some_and(|commit| pin.names(commit)),
            None => self.at_tip,
        };
        match (status.source, status.sync, status.health) {
            (_, Sync::Synced, _) if self.entry.retired => Standing::Retired,
            _ if self.liveness.duplicate.is_some() || status.has_warnings => Standing::Failing,
            (Source::Current, Sync::Synced, Health::Healthy) if is_placed => Standing::Well,
            (Source::Current, Sync::Synced | Sync::Waiting, Health::Healthy | Health::Progressing) => {
                Standing::Changing
            }
            _ => Standing::Failing,
        }
    }
}
