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
    kind::unit_file,
    store::ledger::{Ledger, Made, OwnedPath},
};

#[derive(Default)]
pub struct Leftovers {
    pub services: Vec<ResourceId>,
    /// What is inside a directory comes before it.
    pub paths: Vec<(String, OwnedPath)>,
    /// A pruned service that has not stopped yet.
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
            if let Spec::Service(service) = &resource.spec {
                services.insert(resource.id.name());
                if service.definition.is_some() && matches!(pass.host.init, Init::Systemd(_)) {
                    let files = unit_file::paths(resource.id.name(), resource.holds_secret());
                    declared.extend(files.into_iter().map(|path| (path, &resource.id, false)));
                }
            }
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
            stopping: None,
        };

        // One wrong label would do this, so it is taken for a mistake.
        let count = leftovers.services.len()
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

    /// The stopping service that a service which has never been started must wait for.
    pub(super) fn stands_before(
        &self,
        resource: &Resource,
        ledger: &Ledger,
    ) -> Option<(ResourceId, Standing)> {
        let is_new = resource.id.kind() == Kind::Service
            && ledger.services.get(resource.id.name()).is_none_or(|owned| owned.spec.is_none());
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
