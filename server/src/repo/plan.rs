//! What a commit changes on the devices, as far as the dashboard shows it.

use std::collections::BTreeMap;

use trimtab_fleet::{Desired, Fleet, Renderer, rollout::Release};

use crate::store::{ChangeVerb, Plan, PlannedChange};

/// Comparing renders a device twice more, so of a large fleet only a sample is compared.
const SAMPLE: usize = 1000;
const MOST_CHANGES: usize = 300;
const NAMED: usize = 4;
/// The name under which a change to `[agent]` is listed.
const SETTINGS: &str = "agent settings";

/// Each release comes with its fleet. Both have been rendered within bounds before.
pub fn between((old, before): (&Release, &Fleet), (new, after): (&Release, &Fleet)) -> Plan {
    let mut plan = Plan { from: old.commit.clone(), ..Plan::default() };
    let mut changed = Vec::new();
    for (id, placement) in &new.devices {
        match old.devices.get(id) {
            _ if placement.digest.is_none() => {
                plan.first_invalid.extend((plan.invalid < NAMED).then(|| id.clone()));
                plan.invalid += 1;
            }
            None => plan.joined += 1,
            Some(was) if was.digest != placement.digest && !placement.pinned => changed.push(id),
            Some(_) => {}
        }
    }
    plan.left = old.devices.keys().filter(|id| !new.devices.contains_key(*id)).count();
    plan.changed = changed.len();

    let (mut before, mut after) = (Renderer::new(before), Renderer::new(after));
    let mut by_change = BTreeMap::<_, Vec<_>>::new();
    for id in changed.iter().step_by(changed.len().div_ceil(SAMPLE).max(1)) {
        let (Ok(before), Ok(after)) = (before.render(id), after.render(id)) else { continue };
        plan.compared += 1;
        differences(&before, &after)
            .into_iter()
            .for_each(|change| by_change.entry(change).or_default().push(*id));
    }
    plan.omitted = by_change.len().saturating_sub(MOST_CHANGES);
    let changes = by_change.into_iter().map(|((resource, verb), devices)| PlannedChange {
        resource,
        verb,
        count: devices.len(),
        devices: devices.into_iter().take(NAMED).cloned().collect(),
    });
    plan.changes = changes.collect();
    plan.changes.sort_by_key(|change| std::cmp::Reverse(change.count));
    plan.changes.truncate(MOST_CHANGES);
    plan
}

fn differences(before: &Desired, after: &Desired) -> Vec<(String, ChangeVerb)> {
    let mut old: BTreeMap<_, _> =
        before.resources.iter().map(|resource| (&resource.id, resource.digest)).collect();
    let mut changes = Vec::new();
    for resource in &after.resources {
        match old.remove(&resource.id) {
            None => changes.push((resource.id.to_string(), ChangeVerb::Adds)),
            Some(digest) if digest != resource.digest => {
                changes.push((resource.id.to_string(), ChangeVerb::Changes))
            }
            Some(_) => {}
        }
    }
    changes.extend(old.into_keys().map(|id| (id.to_string(), ChangeVerb::Removes)));
    if before.settings != after.settings {
        changes.push((SETTINGS.into(), ChangeVerb::Changes));
    }
    changes
}
