//! What pruning does to a service. Only one that exists because of the fleet is ended. A unit that the
//! device brought runs on, whatever the fleet had laid over it: it may be sshd.

use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId, Secrecy},
    spec::{
        Kind, Spec,
        service::{Service, State, UNIT_FOLDERS, unit_file_names},
    },
};

use super::{
    generated,
    record::{self, Found},
};
use crate::{
    engine::Pass,
    host::entry::Node,
    resource::path::{Original, PathRecord},
    state::records::Records,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Undoing {
    /// Stop it and disable it.
    End,
    /// Our definition comes off a unit of the device's, which restarts on its own if it runs.
    HandBack,
    /// Take back the agent's own mask, and change nothing else.
    Unmask,
    /// On a way back: a unit that an earlier commit has left altered.
    Restore { state: State, enabled: bool },
}

/// How to put a unit back that is no longer declared, if this pass is a way back that asks for it.
fn restoring(pass: &Pass, id: &ResourceId) -> Option<Undoing> {
    let record = record::of(pass.records, id)?;
    let (good, Found { state, enabled }) = (record.released_under?, record.found?);
    (pass.returning_to() == Some(good) || pass.conditions.suspects.contains(id))
        .then_some(Undoing::Restore { state: state?, enabled })
}

/// Pruning leaves a unit of the device as it is, and the link may need it as it was. So its record stays until the
/// link has worked after a boot. Returns whether it does.
pub fn release(pass: &mut Pass, id: &ResourceId) -> bool {
    let Some(record) = record::of(pass.records, id).filter(|_| pass.conditions.is_unproven) else {
        return false;
    };
    let is_own = record.found.is_some_and(|found| found.state.is_some()) && !record.defined;
    let good = record.released_under.or(Some(pass.kept_state().unwrap_or(pass.desired).digest));
    if !is_own || !record.is_altered || record.keep || restoring(pass, id).is_some() {
        return false;
    }
    record::update(pass.records, id, |record| {
        (record.spec, record.stale, record.released_under) = (None, None, good)
    });
    pass.findings.evidence.released.insert(id.clone());
    true
}

/// What is to be done, if anything, and the unit's files that the agent has created.
pub fn undoing(pass: &Pass, id: &ResourceId) -> (Option<Undoing>, Vec<String>) {
    let (record, (ours, brought)) =
        (record::of(pass.records, id).cloned().unwrap_or_default(), unit_files(pass, id.name()));
    let undoing = match () {
        () if record.keep => None,
        () if let Some(restoring) = restoring(pass, id) => Some(restoring),
        () if !pass.host.init.has_unit_files() || (!brought && (record.defined || !ours.is_empty())) => {
            (!pass.host.is_own_unit(id)).then_some(Undoing::End)
        }
        () if record.defined => Some(Undoing::HandBack),
        () => record.masked_by_us.then_some(Undoing::Unmask),
    };
    (undoing, ours)
}

/// The unit's files that the agent created, and whether the device has one of its own. In doubt it has.
fn unit_files(pass: &Pass, service: &str) -> (Vec<String>, bool) {
    let (root, mut ours, mut brought) = (&pass.host.root, Vec::new(), false);
    let units = unit_paths(UNIT_FOLDERS.iter().chain(&generated::FOLDERS), service)
        .map(|path| generated::source(pass, path));
    let units = units.chain([format!("/etc/init.d/{service}")]);
    // An alias counts as the file that it leads to.
    for path in units.filter_map(|path| root.locate(&path, true).ok()) {
        match pass.records.get::<PathRecord>(&path) {
            Some(record) if record.original == Original::Nothing && !record.keep => ours.push(path),
            Some(&PathRecord { original: Original::File { sha256, .. }, keep: false, .. })
                if generated::is_added_mount(pass, service, &path, sha256) =>
            {
                ours.push(path)
            }
            // A commit may have removed it.
            Some(PathRecord { original: Original::File { .. }, .. }) => brought = true,
            // A special file is /dev/null, where a mask leads.
            _ => brought |= !matches!(root.observe(&path), Ok(Node::Absent | Node::Special)),
        }
    }
    (ours, brought)
}

fn unit_paths<'a>(folders: impl Iterator<Item = &'a &'a str>, service: &str) -> impl Iterator<Item = String> {
    folders.flat_map(move |folder| {
        unit_file_names(service).into_iter().map(move |name| format!("{folder}/{name}"))
    })
}

/// A rollback must undo more than pruning does: a firewall of the device's own that `bad` has started would stay
/// up. So such a unit stays declared, as the agent first found it.
pub fn as_it_was_found(
    records: &Records,
    resource: &Resource,
    good: &Desired,
    bad: &Desired,
) -> Option<Resource> {
    let has = |state: &Desired, id: &ResourceId| state.resources.iter().any(|resource| resource.id == *id);
    let mut files = unit_paths(UNIT_FOLDERS.iter(), resource.id.name())
        .filter_map(|path| ResourceId::new(Kind::File, &path).ok());
    if !matches!(resource.spec, Spec::Service(Service { definition: None, .. }))
        || files.any(|file| has(bad, &file) && !has(good, &file))
    {
        return None;
    }
    let Found { state, enabled } = record::of(records, &resource.id)?.found?;
    let spec = Spec::Service(Service::existing(state?, enabled));
    let (watchers, remedies) = Default::default();
    Some(Resource {
        digest: Digest::of_value(&spec),
        spec,
        secrecy: Secrecy::Open,
        secrets: Default::default(),
        facts: None,
        watchers,
        remedies,
        ..resource.clone()
    })
}
