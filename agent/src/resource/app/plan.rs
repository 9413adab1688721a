//! What an app needs.

use trimtab_fleet::{
    Digest,
    spec::{app::App, artifact::Artifact},
};

use super::{
    folder::{Folder, link_to},
    release::{Found, Origin, Release},
};
use crate::{
    engine::{self, Effect, Plan, Verb},
    host::{Machine, entry::Node},
};

#[derive(Clone, PartialEq, Eq)]
pub enum Action {
    Download(Artifact),
    Unpack(Release),
    /// Unpacks it, and runs its build.
    Build(Release),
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
            // It may need a network, as `pip install` does, so its failure says nothing about the commit.
            Self::Build(_) => Verb { supplies: true, may_hang: true, ..Verb::slow("build", Effect::Prepare) },
            Self::Restore(_) => Verb::slow("restore", Effect::Change),
            Self::Switch(_) => Verb::slow("switch", Effect::Change),
            Self::Remove(_) => Verb::slow("remove", Effect::Change),
        }
    }
}

/// The version, and enough of a hash that other files or another build are another release.
pub fn release_name(app: &App, origin: &Origin) -> String {
    let files = match origin {
        Origin::Archive { artifact, strip } => Digest::of_value(&(artifact.sha256, strip)),
        Origin::Files(files) => Digest::of_value(files),
    };
    let whole =
        app.build.as_ref().map_or(files, |build| Digest::of_value(&(files, &build.commands, &build.env)));
    format!("{}-{}", app.version, &whole.short()[..8])
}

pub fn origin(app: &App) -> Result<Origin, String> {
    match app.files.is_empty() {
        true => Ok(Origin::Archive {
            artifact: app.artifacts.for_arch(Machine::arch())?.clone(),
            strip: app.strip,
        }),
        false => Ok(Origin::Files(app.files.clone())),
    }
}

/// The version that `current` leads to.
pub fn version(current: &Node) -> Option<&str> {
    let Node::Link { target } = current else { return None };
    Some(target.strip_prefix("releases/")?.rsplit_once('-')?.0)
}

pub fn plan(app: &App, release: &Release, found: &Found) -> Plan<Action> {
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
        if let Origin::Archive { artifact, .. } = &release.origin {
            actions
                .extend((!found.downloaded && !found.is_built).then(|| Action::Download(artifact.clone())));
        }
        let action = match (app.build.is_some() && !found.is_built, &have) {
            (true, _) => Action::Build,
            (false, Some(_)) => Action::Unpack,
            (false, None) => Action::Restore,
        };
        actions.push(action(release.clone()));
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
