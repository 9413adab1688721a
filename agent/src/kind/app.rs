//! `app`

use trimtab_fleet::{
    Digest,
    spec::{app::App, artifact::Artifact},
};

use super::Plan;
use crate::{
    host::{
        entry::Node,
        release::{Release, Sight, link_to},
    },
    verb::{AppVerb, Errand},
};

/// The version, and enough of a hash that a corrected `sha256` or `strip` is another release.
pub fn release_name(app: &App, artifact: &Artifact) -> String {
    format!("{}-{}", app.version, &Digest::of_value(&(artifact.sha256, app.strip)).short()[..8])
}

/// The version that `current` leads to.
pub fn version(current: &Node) -> Option<&str> {
    let Node::Link { target } = current else { return None };
    Some(target.strip_prefix("releases/")?.rsplit_once('-')?.0)
}

pub fn plan(app: &App, artifact: &Artifact, release: &Release, sight: &Sight) -> Plan {
    let wanted = format!("version {}", app.version);
    let have = match (&sight.current, version(&sight.current)) {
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
    let mut verbs = Vec::new();
    if sight.flaws.as_ref().is_none_or(|flaws| !flaws.is_empty()) {
        verbs.extend((!sight.downloaded).then(|| AppVerb::Download(artifact.clone())));
        verbs.push(if have.is_some() { AppVerb::Unpack } else { AppVerb::Restore }(release.clone()));
    }
    let (wanted, have) = match (have, sight.flaws.as_deref()) {
        (Some(have), _) => {
            verbs.push(AppVerb::Switch(release.clone()));
            (wanted, have)
        }
        (None, Some([])) => return Plan::default(),
        (None, None) => (wanted, "a link to nothing".into()),
        (None, Some([only])) => ("the release as it was unpacked".into(), only.clone()),
        (None, Some([first, rest @ ..])) => {
            ("the release as it was unpacked".into(), format!("{first}, and {} more", rest.len()))
        }
    };
    let mut plan = Plan::default();
    plan.close(wanted, have, verbs.into_iter().map(Errand::App));
    plan
}
