//! Whether a rollback has really brought back what the bad state had changed.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_fleet::{
    Desired,
    resource::Resource,
    spec::{
        Kind, Spec,
        file::{Extent, File},
    },
};

use crate::engine::Findings;

/// How many resources a sentence names.
const NAMED: usize = 5;

pub enum Return {
    Complete,
    Underway,
    /// With a sentence that names what is not back.
    Failed(String),
}

impl Return {
    /// `findings` are from a pass over `way_back`. What is wrong with a resource that `bad` never touched is not
    /// the rollback's concern, and nor is drift after a resource has been back.
    pub fn of(bad: &Desired, way_back: &Desired, findings: &Findings) -> Self {
        let is_pending = findings.evidence.pending.iter().any(|id| id.kind() == Kind::Compose);
        if findings.open.is_empty() && findings.faults.is_empty() && !is_pending {
            return Self::Complete;
        }
        let mut touched = &only_in(bad, way_back) | &only_in(way_back, bad);
        // A project changes with its file.
        let projects = way_back.resources.iter().filter(|resource| {
            resource.id.kind() == Kind::Compose
                && resource.needs.iter().any(|need| touched.contains(&need.to_string()))
        });
        touched.extend(projects.map(|project| project.id.to_string()).collect::<Vec<_>>());
        let open: BTreeSet<_> =
            findings.outstanding.iter().map(ToString::to_string).filter(|id| touched.contains(id)).collect();
        let failed = findings.faults.iter().filter(|(id, _)| {
            let name = id.to_string();
            let is_unplanned = || findings.open.iter().all(|drift| drift.resource != name);
            open.contains(&name)
                || (touched.contains(&name) && is_unplanned() && !findings.evidence.ill.contains_key(id))
        });
        match &failed.collect::<Vec<_>>()[..] {
            [] if open.is_empty() && !is_pending => Self::Complete,
            [] => Self::Underway,
            [(id, fault)] => Self::Failed(format!("{id} is not back ({})", fault.sentence)),
            all @ [(_, fault), ..] => {
                let names: Vec<_> = all.iter().take(NAMED).map(|(id, _)| id.to_string()).collect();
                let rest = if all.len() > names.len() { " and others" } else { "" };
                Self::Failed(format!("{}{rest} are not back ({})", names.join(", "), fault.sentence))
            }
        }
    }
}

/// What `bad` may have done that no rollback takes back, as the end of a sentence.
pub fn lasting(bad: &Desired, good: &Desired) -> Option<String> {
    let is_lasting = |resource: &&Resource| {
        let before = good.resources.iter().find(|old| old.id == resource.id);
        let is_data = matches!(resource.spec, Spec::File(File { extent: Extent::Initial, .. }));
        let is_command = matches!(resource.id.kind(), Kind::Run | Kind::Runbook);
        (resource.keep && before.is_none())
            || ((is_data || is_command) && before.is_none_or(|old| old.digest != resource.digest))
    };
    let names: Vec<_> =
        bad.resources.iter().filter(is_lasting).map(|resource| resource.id.to_string()).collect();
    let rest = if names.len() > NAMED { " and others" } else { "" };
    (!names.is_empty())
        .then(|| format!("; any effect of {}{rest} may remain", names[..names.len().min(NAMED)].join(", ")))
}

/// The resources of `state` that `other` has differently or not at all, and their watchers.
fn only_in(state: &Desired, other: &Desired) -> BTreeSet<String> {
    let digests: BTreeMap<_, _> =
        other.resources.iter().map(|resource| (&resource.id, resource.digest)).collect();
    let own = state.resources.iter().filter(|resource| digests.get(&resource.id) != Some(&resource.digest));
    let with_watchers = |resource: &Resource| {
        resource
            .watchers
            .iter()
            .map(|watcher| &watcher.id)
            .chain([&resource.id])
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    own.flat_map(with_watchers).collect()
}
