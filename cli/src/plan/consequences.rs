//! The restarts, reloads, commands and reboots that follow from a change, on a device that was converged before it,
//! and what the change means for a rollback.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_fleet::{
    Desired,
    resource::{Effect, Refresh, Resource, ResourceId},
    spec::{
        Kind, Spec,
        app::App,
        artifact::{Artifact, Artifacts},
        os::Os,
    },
    text::size,
};

use super::action::Action;

const NAMES_SHOWN: usize = 8;

/// `formers` has, for each resource of `after`, the one that it was. `pruned` are the resources that the device removes.
pub fn of<'a>(
    formers: &[Option<&Resource>],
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
    for (new, &old) in after.resources.iter().zip(formers) {
        let effect = new.effect(old, called.get(&new.id).copied(), &written);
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

/// What to say below the action that `id` has, as lines of a diff.
pub fn note(after: &Desired, id: &ResourceId) -> Vec<String> {
    let images = after.resources.iter().filter(|own| id.kind() == Kind::Os && own.id == *id);
    let line = |artifacts: &Artifacts| {
        let sizes: Option<Vec<_>> = artifacts.iter().map(|own| Some(own.download.as_ref()?.size)).collect();
        match sizes.and_then(|sizes| sizes.into_iter().max()) {
            Some(bytes) => format!("\\ installs an OS image and reboots ({})", size(bytes)),
            None => {
                "\\ installs an OS image and reboots (its size is unknown: `trimtab os update` records it)"
                    .into()
            }
        }
    };
    let exception = "\\ a device that already runs the image does neither, and one that has it in its other slot only reboots";
    images.filter_map(|own| own.spec.artifacts()).flat_map(|own| [line(own), exception.into()]).collect()
}

/// Devices go by the hash, so whoever changes a version by hand and forgets that gets the old file under a new name.
pub fn stale_hash(old: &Resource, new: &Resource) -> Option<String> {
    let ((Spec::App(App { version: was, .. }), Spec::App(App { version, .. }))
    | (Spec::Os(Os { version: was, .. }), Spec::Os(Os { version, .. }))) = (&old.spec, &new.spec)
    else {
        return None;
    };
    let before = old.spec.artifacts()?;
    let is_stale =
        |(arch, own): (_, &Artifact)| before.for_arch(arch).is_ok_and(|old| old.sha256 == own.sha256);
    (was != version && new.spec.artifacts()?.by_arch().any(is_stale)).then(|| {
        format!("\\ `sha256` is still that of version {was}, so devices keep that file: if {version} is another, correct the hash")
    })
}

/// What the repo alone says about going back. Each change is its action, its resource and its diff.
pub fn for_a_rollback<'a>(changes: impl Iterator<Item = (Action, &'a str, &'a [String])>) -> Vec<String> {
    let [mut commands, mut one_way, mut packages] = [const { BTreeSet::new() }; 3];
    for (action, resource, diff) in changes {
        let adds = |text: &str| diff.iter().any(|line| line.starts_with('+') && line.contains(text));
        match (resource.split(':').next(), action) {
            (Some("run"), Action::Add) if adds("on_call = true") => {}
            (Some("run"), Action::Add | Action::Run) => drop(commands.insert(resource)),
            (Some("runbook"), Action::Add | Action::Change) => {
                commands.insert(resource);
                one_way.extend(adds("\"reversible\":false").then_some(resource));
            }
            (Some("package"), _) if action == Action::Prune || adds("\"absent\"") || adds("version = ") => {
                packages.insert(resource);
            }
            _ => {}
        }
    }
    let sentence = |(start, ids): (&str, BTreeSet<&str>)| {
        let shown: Vec<_> = ids.iter().take(NAMES_SHOWN).map(|id| format!("`{id}`")).collect();
        let end = if ids.len() > shown.len() { ", …" } else { "." };
        (!ids.is_empty()).then(|| format!("{start}: {}{end}", shown.join(", ")))
    };
    [
        ("A rollback does not undo what these do", commands),
        ("Once a one-way step has begun, a device does not roll back at all", one_way),
        ("To roll back without a network, a device that has one of these needs room for a copy", packages),
    ]
    .into_iter()
    .filter_map(sentence)
    .collect()
}
