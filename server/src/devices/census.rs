//! The fleet's devices sorted into cohorts, and kept so as they speak and fall silent.
//!
//! A device is looked at again when it has been heard, and when time alone may have changed its view. Both are caught up
//! with before each reading, so a reading is what a walk of every device would give. Only a change that concerns
//! every device costs such a walk: another commit in play, or an absence of the server.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::{Arc, Mutex},
};

use roaring::RoaringBitmap;
use trimtab_fleet::rollout::Release;

use super::{
    cohorts::{Cohort, Cohorts},
    view::{Condition, DeviceView, views_at},
};
use crate::{
    inventory::Inventory,
    locks::lock,
    presence::{Moment, PresenceTable, ValueHash},
    scope::Scope,
    state::FleetSnapshot,
};

#[derive(Default)]
pub struct Census(Mutex<Option<Counts>>);

struct Counts {
    /// What they hold for.
    inventory: Arc<Inventory>,
    releases: Vec<Arc<Release>>,
    moment: Moment,
    /// By likeness. None is empty.
    cohorts: HashMap<ValueHash, (Condition, Arc<RoaringBitmap>)>,
    /// By position.
    places: Vec<Place>,
    /// When to look at which position again. An entry counts only while it is that place's `due`.
    timers: BinaryHeap<Reverse<(i64, u32)>>,
}

struct Place {
    likeness: ValueHash,
    due: i64,
}

impl Census {
    /// The devices in the snapshot's scope.
    pub fn read<'a>(&self, presence: &'a PresenceTable, snapshot: &'a FleetSnapshot) -> Cohorts<'a> {
        self.read_at(presence, snapshot, || presence.moment())
    }

    /// So that a reading has little to catch up with.
    pub fn update(&self, presence: &PresenceTable, snapshot: &FleetSnapshot) {
        Counts::update(&mut lock(&self.0), presence, snapshot, presence.moment());
    }

    fn read_at<'a>(
        &self,
        presence: &'a PresenceTable,
        snapshot: &'a FleetSnapshot,
        moment: impl FnOnce() -> Moment,
    ) -> Cohorts<'a> {
        let (mut kept, list) = (lock(&self.0), &*snapshot.repo.inventory.devices);
        let counts = Counts::update(&mut kept, presence, snapshot, moment());
        let cohorts = counts.cohorts.values().filter_map(|(condition, members)| {
            let position = members.min()?;
            let (id, entry) = list.at(position);
            let view = DeviceView { position, id, entry, condition: condition.clone() };
            Some(Cohort::new(view, members.clone(), list))
        });
        let all = Cohorts::new(presence, snapshot, counts.moment, cohorts);
        drop(kept);
        match snapshot.scope.members(list) {
            Some(members) => all.within(&members),
            None => all,
        }
    }
}

fn releases(snapshot: &FleetSnapshot) -> impl Iterator<Item = &Arc<Release>> {
    snapshot.rollout.iter().flat_map(|rollout| rollout.releases())
}

impl Counts {
    fn update<'k>(
        kept: &'k mut Option<Self>,
        presence: &PresenceTable,
        snapshot: &FleetSnapshot,
        moment: Moment,
    ) -> &'k Self {
        let (snapshot, changed) = (&snapshot.clone().within(&Scope::default()), presence.take_changed());
        kept.take_if(|counts| changed.is_none() || !counts.hold_for(snapshot, moment));
        let Some(counts) = kept else { return kept.insert(Self::of_all(presence, snapshot, moment)) };
        counts.moment = moment;
        let list = &snapshot.repo.inventory.devices;
        let mut stale: Vec<_> = changed.iter().flatten().filter_map(|id| list.position(id)).collect();
        while let Some(&Reverse((due, position))) = counts.timers.peek().filter(|it| it.0.0 <= moment.now) {
            counts.timers.pop();
            let place = &mut counts.places[position as usize];
            if place.due == due {
                place.due = i64::MAX;
                stale.push(position);
            }
        }
        for position in stale {
            views_at(presence, snapshot, position, moment).take(1).for_each(|view| counts.place(view));
        }
        counts
    }

    fn of_all(presence: &PresenceTable, snapshot: &FleetSnapshot, moment: Moment) -> Self {
        let inventory = snapshot.repo.inventory.clone();
        let mut counts = Self {
            places: Vec::with_capacity(inventory.devices.len()),
            inventory,
            releases: releases(snapshot).cloned().collect(),
            moment,
            cohorts: HashMap::new(),
            timers: BinaryHeap::new(),
        };
        views_at(presence, snapshot, 0, moment).for_each(|view| counts.place(view));
        counts
    }

    fn hold_for(&self, snapshot: &FleetSnapshot, moment: Moment) -> bool {
        Arc::ptr_eq(&self.inventory, &snapshot.repo.inventory)
            && self.releases.iter().map(Arc::as_ptr).eq(releases(snapshot).map(Arc::as_ptr))
            && moment.continues(self.moment)
    }

    /// A device that has no place yet must be the next by position.
    fn place(&mut self, view: DeviceView) {
        let (position, likeness, until) = (view.position, view.likeness(), view.liveness.until);
        let index = position as usize;
        let before = self.places.get(index).map(|place| place.likeness);
        if before.is_none() {
            self.places.push(Place { likeness, due: i64::MAX });
        }
        // A heartbeat only puts the time off, and the earlier timer finds that out.
        if until < self.places[index].due {
            self.places[index].due = until;
            self.timers.push(Reverse((until, position)));
        }
        if before == Some(likeness) {
            return;
        }
        before.into_iter().for_each(|before| self.leave(before, position));
        self.places[index].likeness = likeness;
        let (_, members) = self.cohorts.entry(likeness).or_insert_with(|| (view.condition, Arc::default()));
        Arc::make_mut(members).insert(position);
    }

    fn leave(&mut self, likeness: ValueHash, position: u32) {
        let Some((_, members)) = self.cohorts.get_mut(&likeness) else { return };
        Arc::make_mut(members).remove(position);
        if members.is_empty() {
            self.cohorts.remove(&likeness);
        }
    }
}

#[cfg(test)]
mod tests;
