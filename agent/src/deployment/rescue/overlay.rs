//! A state in which only what may carry the link is taken from another. Applications and data stay as they are.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId},
    spec::{
        Kind, Spec,
        file::{Extent, File},
        package::Package,
        path::is_below,
    },
};

use crate::engine::Findings;

type ById<'a> = BTreeMap<&'a ResourceId, &'a Resource>;

fn by_id(state: &Desired) -> ById<'_> {
    state.resources.iter().map(|resource| (&resource.id, resource)).collect()
}

/// The applications of `state`, and what exists only for them.
fn applications(state: &Desired) -> BTreeSet<&ResourceId> {
    let is_core = |id: &ResourceId| matches!(id.kind(), Kind::App | Kind::Container | Kind::Compose);
    let is_application = |resource: &&Resource| {
        is_core(&resource.id)
            || (resource.id.kind().is_workload()
                && resource.needs.iter().any(|need| need.kind() == Kind::App))
    };
    let own: Vec<_> = state.resources.iter().filter(is_application).collect();
    let mut ids: BTreeSet<_> = own.iter().map(|resource| &resource.id).collect();
    let is_theirs = |resource: &&Resource| {
        let is_inside = |app: &&Resource| matches!((&app.spec, resource.id.path()), (Spec::App(app), Some(path)) if is_below(path, &app.dir));
        let is_needed =
            !resource.id.kind().is_workload() && own.iter().any(|app| app.needs.contains(&resource.id));
        own.iter().any(is_inside)
            || (is_needed && resource.watchers.iter().all(|watcher| ids.contains(&watcher.id)))
    };
    let theirs: Vec<_> = state.resources.iter().filter(is_theirs).map(|resource| &resource.id).collect();
    ids.extend(theirs);
    ids
}

/// Whether going from `own` to `other` can help a link, and risks no data. A kind that is not named here may.
fn may_carry_link(id: &ResourceId, own: Option<&Resource>, other: Option<&Resource>) -> bool {
    let mut both = own.into_iter().chain(other);
    match id.kind() {
        Kind::Dir | Kind::User | Kind::Group | Kind::Runbook | Kind::Probe | Kind::Reboot => false,
        Kind::Task | Kind::Log | Kind::Tunnel | Kind::Vital | Kind::Upgrade | Kind::Os => false,
        // Nobody knows what a command does. One that holds a secret on both sides may be setting a password.
        Kind::Run | Kind::Custom => both.filter(|resource| resource.holds_secret()).count() == 2,
        Kind::Package => match other.map(|other| &other.spec) {
            Some(Spec::Package(Package::Present { .. })) => true,
            Some(_) => false,
            None => own.is_some_and(|own| own.spec == Spec::Package(Package::Absent)),
        },
        _ => !both.any(|resource| matches!(resource.spec, Spec::File(File { extent: Extent::Initial, .. }))),
    }
}

/// What the resource puts on the device. Its `digest` also changes when a secret is only encrypted anew.
pub fn substance(state: &Desired, id: &ResourceId) -> Option<Digest> {
    let resource = state.resources.iter().find(|resource| resource.id == *id)?;
    Some(resource.exposed().map_or(resource.digest, Digest::of_value))
}

/// The resources that are worth taking from `other`.
pub fn differences(home: &Desired, other: &Desired) -> BTreeSet<ResourceId> {
    let (spared, own, others) = (&applications(home) | &applications(other), by_id(home), by_id(other));
    let differs = |id: &&ResourceId| {
        let (own, other) = (own.get(id).copied(), others.get(id).copied());
        let is_usable = other.is_none_or(|other| other.exposed().is_ok());
        own.map(Resource::exposed) != other.map(Resource::exposed)
            && is_usable
            && may_carry_link(id, own, other)
    };
    own.keys()
        .chain(others.keys())
        .copied()
        .filter(|id| !spared.contains(id))
        .filter(differs)
        .cloned()
        .collect()
}

/// Whether a change to it has no effect until something starts anew of its own accord.
pub fn is_latent(id: &ResourceId, home: &Desired, other: &Desired) -> bool {
    let mut both = home.resources.iter().chain(&other.resources).filter(|resource| resource.id == *id);
    (id.kind().is_path() || id.kind() == Kind::Package) && both.all(|resource| resource.watchers.is_empty())
}

/// Whether it is a service that the fleet defines, or only such services watch it.
pub fn is_of_a_program(id: &ResourceId, home: &Desired) -> bool {
    let find = |id: &ResourceId| home.resources.iter().find(|resource| resource.id == *id);
    let is_program = |id: &ResourceId| {
        find(id).is_some_and(
            |found| matches!(&found.spec, Spec::Service(service) if service.definition.is_some()),
        )
    };
    let watchers = find(id).map_or(&[][..], |resource| &resource.watchers);
    is_program(id) || (!watchers.is_empty() && watchers.iter().all(|watcher| is_program(&watcher.id)))
}

/// Whether no path or service is still as another state had it.
pub fn is_in_place(findings: &Findings) -> bool {
    !findings.outstanding.iter().any(|id| id.kind().is_path() || id.kind() == Kind::Service)
}

/// Of `ids`, those that are no application, and belong to none.
pub fn without_applications<'a>(
    home: &Desired,
    ids: impl Iterator<Item = &'a ResourceId>,
) -> Vec<ResourceId> {
    let spared = applications(home);
    ids.filter(|id| !spared.contains(id)).cloned().collect()
}

/// `home`, with `ids` as `other` has them.
pub fn apply(home: &Desired, other: &Desired, ids: &BTreeSet<ResourceId>) -> Desired {
    let (own, others) = (by_id(home), by_id(other));
    let new = other.resources.iter().filter(|new| ids.contains(&new.id) && !own.contains_key(&new.id));
    let (late, early): (Vec<_>, Vec<_>) = new.partition(|new| new.id.kind().is_workload());
    let in_place = home.resources.iter().filter_map(|resource| match ids.contains(&resource.id) {
        true => others.get(&resource.id).copied(),
        false => Some(resource),
    });
    let mut state = home.clone();
    state.resources = early.into_iter().chain(in_place).chain(late).cloned().collect();
    state.digest = Digest::of_value(&(home.digest, other.digest, ids));
    state.keyring = home.keyring.also_scrubbing(&other.keyring);
    state
}

/// So that a file which an application shares with the link does not restart that application.
pub fn mute_applications(state: &mut Desired, home: &Desired, ids: &BTreeSet<ResourceId>) {
    let spared = applications(home);
    for resource in state.resources.iter_mut().filter(|resource| ids.contains(&resource.id)) {
        resource.watchers.retain(|watcher| !spared.contains(&watcher.id));
    }
}
