//! What an app needs.

use trimtab_fleet::{
    Digest,
    spec::{app::App, artifact::Artifact},
};

use super::release::{Folder, Found, Release, link_to};
use crate::{
    engine::{self, Effect, Plan, Verb},
    host::entry::Node,
};

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Download(Artifact),
    Unpack(Release),
    /// Unpacks over the release that is in use.
    Restore(Release),
    Switch(Release),
    Remove(Folder),
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        match self {
            Self::Download(_) => Verb::slow("download", Effect::Download),
            Self::Unpack(_) => Verb::slow("unpack", Effect::Prepare),
            Self::Restore(_) => Verb::slow("restore", Effect::Change),
            Self::Switch(_) => Verb::slow("switch", Effect::Change),
            Self::Remove(_) => Verb::slow("remove", Effect::Change),
        }
    }
}

/// The version, and enough of a hash that a corrected `sha256` or `strip` is another release.
pub fn release_name(app: &App, artifact: &Artifact) -> String {
    format!("{}-{}", app.version, &Digest::of_value(&(artifact.sha256, app.strip)).short()[..8])
}

/// The version that `current` leads to.
pub fn version(current: &Node) -> Option<&str> {
    let Node::Link { target } = current else { return None };
    Some(target.strip_prefix("releases/")?.rsplit_once('-')?.0)
}

pub fn plan(app: &App, artifact: &Artifact, release: &Release, found: &Found) -> Plan<Action> {
    let wanted = format!("version {}", app.version);
    let have = match (&found.current, version(&found.current)) {
        (Node::Link { target }, _) if *target == link_to(&release.name) => None,
        (_, Some(version)) if version == app.version => Some("another build of it".into()),
        (_, Some(version)) => Some(format!("version {version}")),
        (Node::Absent, _) => Some("absent".into()),
        (Node::Link { target }, _) => Some(format!("a link to {target}")),
        _ => {
            let obstacle =
                format!("{} is not a link: move it, or give the app another `dir`", release.app.current());
            return Plan::blocked(wanted, "something else", obstacle);
        }
    };
    let mut actions = Vec::new();
    if found.flaws.as_ref().is_none_or(|flaws| !flaws.is_empty()) {
        actions.extend((!found.downloaded).then(|| Action::Download(artifact.clone())));
        actions.push(if have.is_some() { Action::Unpack } else { Action::Restore }(release.clone()));
    }
    let (wanted, have) = match (have, found.flaws.as_deref()) {
        (Some(have), _) => {
            actions.push(Action::Switch(release.clone()));
            (wanted, have)
        }
        (None, Some([])) => return Plan::default(),
        (None, None) => (wanted, "a link to nothing".into()),
        (None, Some([only])) => ("the release as it was unpacked".into(), only.clone()),
        (None, Some([first, rest @ ..])) => {
            ("the release as it was unpacked".into(), format!("{first}, and {} more", rest.len()))
        }
    };
    Plan::closing(wanted, have, actions)
}
