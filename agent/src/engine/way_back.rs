//! The state to go back to: the last good one, and whatever it takes to make the way back count.

use trimtab_fleet::Desired;

use super::Engine;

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
