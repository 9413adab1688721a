//! Sets of devices, in groups that a page cannot tell apart. Counting one costs by its groups, not by its devices.

use std::{ops::Deref, sync::Arc};

use roaring::{MultiOps, RoaringBitmap};

use super::view::{DeviceView, views_at};
use crate::{
    inventory::DeviceList,
    presence::{Moment, PresenceTable, ReceivedReport},
    state::FleetSnapshot,
};

/// Devices that are alike in all that is counted. There is at least one.
///
/// It reads as the view of its first device. Of that view's report, only what `ReportSummary::likeness` covers may be
/// used, since it may be the report of any device that has been in the cohort.
#[derive(Clone)]
pub struct Cohort<'a> {
    view: DeviceView<'a>,
    /// Positions in `list`.
    members: Arc<RoaringBitmap>,
    list: &'a DeviceList,
}

impl<'a> Cohort<'a> {
    pub(super) fn new(view: DeviceView<'a>, members: Arc<RoaringBitmap>, list: &'a DeviceList) -> Self {
        Self { view, members, list }
    }

    pub fn count(&self) -> usize {
        self.members.len() as usize
    }

    pub fn members(&self) -> &RoaringBitmap {
        &self.members
    }

    /// Each with its position, by id.
    pub fn ids(&self) -> impl Iterator<Item = (u32, &'a str)> {
        self.members.iter().map(|position| (position, self.list.at(position).0))
    }

    /// `None` if none of its devices is among `others`.
    pub fn within(&self, others: &RoaringBitmap) -> Option<Self> {
        let members = &*self.members & others;
        let position = members.min()?;
        let (id, entry) = self.list.at(position);
        Some(Self::new(DeviceView { position, id, entry, ..self.view.clone() }, members.into(), self.list))
    }
}

impl<'a> Deref for Cohort<'a> {
    type Target = DeviceView<'a>;

    fn deref(&self) -> &Self::Target {
        &self.view
    }
}

#[derive(Clone)]
pub struct Cohorts<'a> {
    presence: &'a PresenceTable,
    pub snapshot: &'a FleetSnapshot,
    moment: Moment,
    /// By the id of each one's first device.
    list: Vec<Cohort<'a>>,
}

impl<'a> Cohorts<'a> {
    pub(super) fn new(
        presence: &'a PresenceTable,
        snapshot: &'a FleetSnapshot,
        moment: Moment,
        list: impl Iterator<Item = Cohort<'a>>,
    ) -> Self {
        let mut list: Vec<_> = list.collect();
        list.sort_by_cached_key(|cohort| cohort.position);
        Self { presence, snapshot, moment, list }
    }

    /// With what `part` leaves of each cohort.
    pub fn narrowed(&self, part: impl FnMut(&Cohort<'a>) -> Option<Cohort<'a>>) -> Self {
        Self::new(self.presence, self.snapshot, self.moment, self.list.iter().filter_map(part))
    }

    /// `is_meant` must say the same of all devices of a cohort.
    pub fn such_that(&self, is_meant: impl Fn(&DeviceView) -> bool) -> Self {
        self.narrowed(|cohort| is_meant(cohort).then(|| cohort.clone()))
    }

    pub fn within(&self, members: &RoaringBitmap) -> Self {
        self.narrowed(|cohort| cohort.within(members))
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Cohort<'a>> {
        self.list.iter()
    }

    pub fn count(&self) -> usize {
        self.count_of(|_| true)
    }

    /// As the count of [`Cohorts::such_that`].
    pub fn count_of(&self, is_meant: impl Fn(&DeviceView) -> bool) -> usize {
        self.iter().filter(|cohort| is_meant(cohort)).map(Cohort::count).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn members(&self) -> RoaringBitmap {
        self.iter().map(Cohort::members).union()
    }

    pub fn inventory(&self) -> &'a DeviceList {
        &self.snapshot.repo.inventory.devices
    }

    /// In order.
    pub fn ids(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let list = self.inventory();
        self.members().into_iter().map(|position| list.at(position).0)
    }

    /// The devices at `positions` themselves, as they are now.
    pub fn views(&self, positions: impl IntoIterator<Item = u32>) -> Vec<DeviceView<'a>> {
        let view = |position| views_at(self.presence, self.snapshot, position, self.moment).next();
        positions.into_iter().filter_map(view).collect()
    }

    /// Reads one device's own report, for what no cohort has in common: its vitals, and when it was last heard.
    pub fn read<T>(&self, position: u32, read: impl FnOnce(&ReceivedReport) -> Option<T>) -> Option<T> {
        let (id, entry) = self.inventory().at(position);
        self.presence.lock(id, &entry.presence).machines(self.moment.now).0.and_then(read)
    }
}
