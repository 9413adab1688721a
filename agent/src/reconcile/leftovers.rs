//! What the agent owns and the commit no longer declares.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Kind, Spec, path::ancestors},
    status::Sync,
    text::counted,
};

use super::{Pass, Standing};
use crate::{
    host::{
        Init,
        entry::{Body, Node},
    },
    kind::{path::Want, unit_file},
    store::{
        ledger::Ledger,
        owned::{Made, OwnedPath},
    },
};

#[derive(Default)]
pub struct Leftovers {
    pub services: Vec<ResourceId>,
    /// Neither paths nor services.
    pub resources: Vec<ResourceId>,
    /// What is inside a directory comes before it.
    pub paths: Vec<(String, OwnedPath)>,
    /// Something pruned that has not stopped yet.
    pub stopping: Option<ResourceId>,
}

impl Leftovers {
    pub(super) fn find(pass: &mut Pass) -> Self {
        let (mut declared, mut services) = (Vec::new(), BTreeSet::new());
        for resource in &pass.desired.resources {
            declared.extend(
                resource
                    .id
                    .path()
                    .map(|path| (path.to_owned(), &resource.id, matches!(resource.spec, Spec::Dir(_)))),
            );
            let files = match &resource.spec {
                Spec::Service(service) => {
                    services.insert(resource.id.name());
                    let on_systemd = matches!(pass.host.init, Init::Systemd(_));
                    if on_systemd {
                        unit_file::files(resource.id.name(), service, resource.holds_secret())
                    } else {
                        Vec::new()
                    }
                }
                Spec::User(Some(user)) => pass.key_files(&resource.id, user),
                _ => Vec::new(),
            };
            declared.extend(
                files.into_iter().map(|(path, want)| (path, &resource.id, matches!(want, Want::Dir(_)))),
            );
        }
        // Where a declared resource cannot be located, whatever is recorded for it stays.
        let (mut paths, mut unlocated) = (BTreeSet::new(), BTreeSet::new());
        for (path, id, is_dir) in &declared {
            match pass.locate(path, *is_dir) {
                Ok(location) => drop(paths.insert(location)),
                Err(_) => drop(unlocated.insert(*id)),
            }
        }
        follow_moved_files(pass, &paths);
        let parents: BTreeSet<_> = paths.iter().flat_map(|path| ancestors(path)).collect();
        let in_use = |path: &str, owned: &OwnedPath| {
            paths.contains(path)
                || unlocated.contains(&owned.resource)
                || (owned.is_own_dir() && parents.contains(path))
        };
        let undeclared = pass.ledger.services.iter().filter(|(name, _)| !services.contains(name));
        let unused = pass.ledger.paths.iter().rev().filter(|(path, owned)| !in_use(path, owned));
        let leftovers = Self {
            services: undeclared.filter_map(|(name, _)| ResourceId::new(Kind::Service, name).ok()).collect(),
            paths: unused.map(|(path, owned)| (path.into(), owned.clone())).collect(),
            resources: pass
                .ledger
                .resources
                .iter()
                .filter_map(|(id, _)| id.parse().ok())
                .filter(|id| !pass.declared.contains_key(id))
                .collect(),
            stopping: None,
        };

        // One wrong label would do this, so it is taken for a mistake.
        let count = leftovers.services.len()
            + leftovers.resources.len()
            + leftovers.paths.iter().filter(|(_, owned)| owned.spec.is_some()).count();
        if pass.desired.resources.is_empty() && !pass.desired.retired && count > 0 {
            let held = counted(count, "resource");
            let reason = format!(
                "the commit declares nothing for this device, so pruning {held} is held: check its labels, or set `retired = true`"
            );
            pass.findings.sync.note(Sync::Waiting, reason);
            return Self::default();
        }
        leftovers
    }

    /// What is stopping, for which a workload that has never been started must wait.
    pub(super) fn stands_before(
        &self,
        resource: &Resource,
        ledger: &Ledger,
    ) -> Option<(ResourceId, Standing)> {
        let is_new = match resource.id.kind() {
            Kind::Service => ledger.services.get(resource.id.name()).is_none_or(|owned| owned.spec.is_none()),
            kind => {
                kind.is_workload()
                    && ledger.resources.get(&resource.id.to_string()).is_none_or(|owned| owned.spec.is_none())
            }
        };
        self.stopping.clone().filter(|_| is_new).map(|id| (id, Standing::Underway))
    }
}

/// When someone moves a directory and leaves a link in its place, our files' records go along.
fn follow_moved_files(pass: &mut Pass, in_place: &BTreeSet<String>) {
    let is_ours = |location: &str, made: Made| matches!(pass.host.root.observe(location), Ok(Node::File { body: Body::Hashed(digest), .. }) if made == Made::File(digest));
    let moves =
        pass.ledger.paths.iter().filter(|(path, _)| !in_place.contains(*path)).filter_map(|(path, owned)| {
            let location = pass.locate(path, false).ok()?;
            (pass.ledger.paths.get(&location).is_none() && is_ours(&location, owned.made))
                .then(|| (path.to_owned(), location))
        });
    for (from, to) in moves.collect::<Vec<_>>() {
        if let Err(error) = pass.ledger.move_path(&from, &to) {
            tracing::warn!("cannot record that {from} has moved to {to}: {error}");
        }
    }
}
