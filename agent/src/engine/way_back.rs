//! The state to go back to: the last good one, and whatever it takes to make the way back count.

use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId},
};

use super::{Engine, Intent, Pass};

impl Engine {
    /// Pruning does not undo everything that `bad` has done, so each kind may keep something of it declared.
    pub fn way_back(&self, mut good: Desired, bad: &Desired) -> Desired {
        let only_bad = bad
            .resources
            .iter()
            .filter(|resource| good.resources.iter().all(|other| other.id != resource.id));
        let extras: Vec<_> = only_bad
            .filter_map(|resource| {
                (self.kinds.of(&resource.id).on_the_way_back)(&self.records, resource, &good, bad)
            })
            .collect();
        // Whatever followed a change on the way there must follow it on the way back.
        for resource in &mut good.resources {
            let watchers = bad
                .resources
                .iter()
                .filter(|other| other.id == resource.id)
                .flat_map(|other| &other.watchers);
            let new: Vec<_> =
                watchers.filter(|watcher| !resource.watchers.contains(watcher)).cloned().collect();
            resource.watchers.extend(new);
        }
        // An empty state would prune nothing.
        good.retired |= good.resources.is_empty();
        good.resources.extend(extras);
        good
    }
}

impl<'a> Pass<'a> {
    /// The state whose needs must stay on the disk. A prediction has none, since it also lists what goes after the trial.
    pub fn kept_state(&self) -> Option<&'a Desired> {
        let good = self.conditions.last_good.as_ref().filter(|_| self.intent != Intent::Predict)?;
        Some(&good.desired)
    }

    /// The earlier state that this pass leads back to. A prediction is always about the newest.
    pub fn returning_to(&self) -> Option<Digest> {
        self.conditions.returning_to.filter(|_| self.intent != Intent::Predict)
    }

    pub fn is_going_back(&self) -> bool {
        self.returning_to().is_some()
    }

    /// The state that a rollback from this one would lead to.
    pub fn rollback_target(&self) -> Option<&'a Desired> {
        let good = &self.conditions.last_good.as_ref()?.desired;
        (!self.is_going_back() && good.digest != self.desired.digest).then_some(good)
    }

    /// Says, while there is still time to act, that a rollback could not bring `id` back from the disk.
    pub fn warn_of_way_back(&mut self, id: &ResourceId, reason: &str) {
        let warning = format!("a rollback without a network could not bring back {id}: {reason}");
        let warning = self.desired.keyring.scrub(&warning).to_string();
        if !self.findings.warnings.contains(&warning) {
            self.findings.warnings.push(warning);
        }
    }

    pub(super) fn attend_way_back(&mut self) {
        for old in self.rollback_target().iter().flat_map(|good| &good.resources) {
            let is_unchanged = |new: &&Resource| new.digest == old.digest;
            if !self.declared.get(&old.id).is_some_and(is_unchanged)
                && let Some(reason) = (self.kinds.of(&old.id).lacks_for_way_back)(self, old)
            {
                self.warn_of_way_back(&old.id, &reason);
            }
        }
        if self.intent == Intent::Enforce {
            self.kinds.all.iter().for_each(|driver| (driver.tend_way_back)(self));
        }
    }
}
