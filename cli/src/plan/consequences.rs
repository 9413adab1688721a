//! The restarts, reloads, commands and reboots that follow from a change, on a device that was converged before it.

use std::collections::BTreeMap;

use trimtab_fleet::{
    Desired,
    resource::{Effect, Refresh, Resource, ResourceId},
};

use super::action::Action;

/// `pruned` are the resources that the device removes.
pub fn of<'a>(
    old: &BTreeMap<&ResourceId, &Resource>,
    after: &'a Desired,
    pruned: &[&Resource],
) -> Vec<(Action, &'a ResourceId)> {
    let (mut called, mut written, mut actions) = (BTreeMap::new(), Vec::new(), Vec::new());
    let call = |called: &mut BTreeMap<ResourceId, Refresh>, resource: &Resource| {
        for watcher in &resource.watchers {
            let refresh = called.entry(watcher.id.clone()).or_insert(watcher.refresh);
            *refresh = watcher.refresh.max(*refresh);
        }
    };
    pruned.iter().for_each(|resource| call(&mut called, resource));
    // Each comes after all that it watches.
    for new in &after.resources {
        let effect = new.effect(old.get(&new.id).copied(), called.get(&new.id).copied(), &written);
        let action = match effect {
            Effect::Nothing | Effect::Changed => None,
            Effect::Restart => Some(Action::Restart),
            Effect::Reload => Some(Action::Reload),
            Effect::Run => Some(Action::Run),
            Effect::Reboot => Some(Action::Reboot),
        };
        actions.extend(action.map(|action| (action, &new.id)));
        if effect.reaches_watchers() {
            call(&mut called, new);
            written.extend(new.id.path());
        }
    }
    actions
}
