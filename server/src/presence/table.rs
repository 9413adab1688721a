//! Every device's presence, by id.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, OnceLock, RwLock},
    time::Duration,
};

use super::{
    device::{Message, Presence},
    listening::{Listening, Moment},
    report::ReceivedReport,
};
use crate::{
    clock::now,
    locks::{lock, read, write},
};

/// A device's presence, once it has been looked up. With it, a walk of the inventory takes no lock of the table.
#[derive(Default)]
pub struct CachedPresence(OnceLock<Arc<Mutex<Presence>>>);

#[derive(Default)]
pub struct PresenceTable {
    /// Nothing is ever removed, so a [`CachedPresence`] stays right.
    by_id: RwLock<HashMap<String, Arc<Mutex<Presence>>>>,
    /// The devices that this server has heard since it last stored that.
    unsaved: Mutex<HashSet<String>>,
    /// The devices that any server has heard since the census last asked. `None` stands for all.
    changed: Mutex<Option<HashSet<String>>>,
    listening: Listening,
}

impl PresenceTable {
    fn find_or_add(&self, id: &str) -> Arc<Mutex<Presence>> {
        let known = read(&self.by_id).get(id).cloned();
        known.unwrap_or_else(|| write(&self.by_id).entry(id.into()).or_default().clone())
    }

    /// Only for a device that is listed, or whose signature has been checked: an id that is asked for takes memory for good.
    pub fn with<T>(&self, id: &str, change: impl FnOnce(&mut Presence) -> T) -> T {
        change(&mut lock(&self.find_or_add(id)))
    }

    /// `cached` is that of the device's inventory entry.
    pub fn lock<'a>(&self, id: &str, cached: &'a CachedPresence) -> MutexGuard<'a, Presence> {
        lock(cached.0.get_or_init(|| self.find_or_add(id)))
    }

    /// For a change that concerns one device's guidance.
    pub fn wake(&self, id: &str) {
        read(&self.by_id).get(id).into_iter().for_each(|presence| lock(presence).wake.notify_waiters());
    }

    pub fn moment(&self) -> Moment {
        self.listening.moment()
    }

    /// After a time in which devices may have spoken to other servers, or to none.
    pub fn excuse_silence(&self) {
        self.listening.interrupt();
    }

    /// Starts afresh from the stored reports and soak times. No device is without its report in between.
    pub fn reload(&self, stored: impl Iterator<Item = (ReceivedReport, Duration)>) {
        // Added in the order of the ids, they lie in memory in the order in which walks visit them.
        let stored: BTreeMap<_, _> = stored.map(|row| (row.0.report.status.device.clone(), row)).collect();
        self.listening.restart(stored.values().map(|(last, _)| last.received + 1).max().unwrap_or_else(now));
        for (_, presence) in read(&self.by_id).iter().filter(|(id, _)| !stored.contains_key(*id)) {
            lock(presence).reset(None, Duration::ZERO);
        }
        for (id, (last, soaked)) in stored {
            self.with(&id, |presence| presence.reset(Some(last), soaked));
        }
        *lock(&self.changed) = None;
    }

    /// Applies what another server has admitted.
    pub fn learn(&self, message: &Message) {
        self.with(&message.device, |presence| presence.learn(message));
        self.mark_changed(&message.device);
    }

    /// After a report or a heartbeat has been recorded.
    pub fn mark_heard(&self, id: &str) {
        self.mark_changed(id);
        self.mark_unsaved(id);
    }

    fn mark_changed(&self, id: &str) {
        if let Some(changed) = &mut *lock(&self.changed) {
            changed.insert(id.into());
        }
    }

    /// `None` if any device may have changed.
    pub fn take_changed(&self) -> Option<HashSet<String>> {
        lock(&self.changed).replace(HashSet::new())
    }

    pub fn mark_unsaved(&self, id: &str) {
        let mut unsaved = lock(&self.unsaved);
        if !unsaved.contains(id) {
            unsaved.insert(id.into());
        }
    }

    pub fn take_unsaved(&self) -> HashSet<String> {
        std::mem::take(&mut lock(&self.unsaved))
    }
}
