//! `app`: an archive that is unpacked beside the last one, and switched to by a link.

mod plan;
mod release;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{self, Spec, app::App as Wanted, artifact::Artifact},
    status::Cause,
};

use self::{
    plan::Action,
    release::{Folder, Found, Intact, Release, link_to},
};
use super::path::PathRecord;
use crate::{
    engine::{Blocker, Job, Kind, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{
        Machine, explain,
        task::{Applied, blocking},
    },
};

pub struct App {
    dir: String,
    /// `None` while it is being pruned.
    want: Option<Wanted>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    App {
        dir: String,
    },
}

pub enum Observed {
    /// With the reason.
    NoArtifact(String),
    Release(Box<(Artifact, Release, Found)>),
    /// While it is being pruned: its folder, if that has a release of the agent's.
    Unpacked(Option<Folder>),
}

/// The paths inside the release that are not compared. What another resource manages there is no tampering.
fn ignored(pass: &Pass, want: &Wanted, folder: &Folder, release: &str) -> Vec<String> {
    let (linked, real) = (format!("{}/current/", want.dir), format!("{}/{}/", folder.dir, link_to(release)));
    let declared = pass.desired.resources.iter().filter_map(|other| other.id.path()?.strip_prefix(&linked));
    let recorded = pass.records.all::<PathRecord>().filter_map(|(path, _)| path.strip_prefix(&real));
    let mut ignored: Vec<_> = declared.chain(recorded).map(String::from).chain(want.ignore.clone()).collect();
    ignored.sort();
    ignored.dedup();
    ignored
}

impl Kind for App {
    type Observed = Observed;
    type Action = Action;
    const TRAITS: Traits = Traits { prefetches: true, ..Traits::PLAIN };

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::App(want) = spec {
            Ok(Self { dir: want.dir.clone(), want: Some(want.clone()) })
        } else {
            wrong_spec()
        }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::App { dir } = pass.records.details(id)? {
            Some(Self { dir, want: None })
        } else {
            None
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let dir = pass.host.root.locate(&self.dir, true).map_err(|error| explain(&self.dir, &error))?;
        let (app, machine) = (Folder { name: job.id.name().into(), dir }, pass.host.machine.clone());
        let Some(want) = &self.want else {
            return Ok(Observed::Unpacked((!app.recorded(&machine)?.is_empty()).then_some(app)));
        };
        let artifact = match want.artifacts.for_arch(Machine::arch()) {
            Ok(artifact) => artifact.clone(),
            Err(reason) => return Ok(Observed::NoArtifact(reason)),
        };
        let name = plan::release_name(want, &artifact);
        let release = Release {
            ignore: ignored(pass, want, &app, &name),
            app,
            name,
            sha256: artifact.sha256,
            strip: want.strip,
        };
        let (looked_at, intact) = (release.clone(), job.memory::<Intact>().clone());
        let found = pass.look(job, blocking(move || looked_at.observe(&machine, &intact)))?;
        job.version = plan::version(&found.current).map(String::from);
        Ok(Observed::Release(Box::new((artifact, release, found))))
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        match (observed, &self.want) {
            (Observed::NoArtifact(reason), Some(want)) => {
                Plan::blocked(format!("version {}", want.version), "unsupported", reason)
            }
            (Observed::Release(seen), Some(want)) => plan::plan(want, &seen.0, &seen.1, &seen.2),
            (Observed::Unpacked(Some(folder)), _) => {
                Plan::closing("absent", "unpacked", [Action::Remove(folder.clone())])
            }
            (Observed::Unpacked(None), _) | (_, None) => Plan::default(),
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        _: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        pass.records.put_details(job.id, &Details::App { dir: self.dir.clone() })?;
        let (machine, action) = (pass.host.machine.clone(), action.clone());
        Ok(pass.host.executor.act(async move {
            match action {
                Action::Download(artifact) => {
                    machine.downloads.fetch(&artifact, &machine.network.options()?).await
                }
                Action::Unpack(release) | Action::Restore(release) => {
                    blocking(move || release.unpack(&machine)).await
                }
                Action::Switch(release) => blocking(move || release.switch(&machine)).await,
                Action::Remove(folder) => blocking(move || folder.remove(&machine)).await,
            }
        }))
    }

    fn awaited_replacement(pass: &Pass, _: &ResourceId) -> Option<ResourceId> {
        pass.declared
            .keys()
            .copied()
            .find(|id| id.kind() == spec::Kind::App && !pass.is_established(id))
            .cloned()
    }

    /// The release that is in use stays whole until the next one is. A hand edit inside it is repaired meanwhile.
    fn has_usable_old_form(_: &Pass, need: &Blocker, dependent: &Job, is_revival: bool) -> bool {
        is_revival
            || (need.readiness == Readiness::Failed
                && dependent.id.kind().is_path()
                && dependent.cause == Cause::Local)
    }

    fn retains(resource: &Resource) -> Option<Digest> {
        let Spec::App(want) = &resource.spec else { return None };
        want.artifacts.for_arch(Machine::arch()).ok().map(|artifact| artifact.sha256)
    }
}
