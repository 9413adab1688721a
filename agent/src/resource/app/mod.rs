//! `app`: a release that is unpacked and built beside the last one, and switched to by a link.

mod build;
mod folder;
mod manifest;
mod plan;
mod release;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{self, Spec, app::App as Wanted, artifact::Artifact},
    status::Cause,
};

use self::{
    folder::{Folder, Needed, link_to},
    plan::Action,
    release::{Found, Intact, Release},
};
use super::path::PathRecord;
use crate::{
    engine::{Blocker, Ended, Job, Kind, Outcome, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{
        Machine,
        download::{Fetch, Patched},
        explain,
        task::{Applied, Progress, Task, blocking},
    },
};

pub struct App {
    dir: String,
    /// `None` while it is being pruned.
    want: Option<Wanted>,
    /// The name of its release, which no secret's value goes into.
    release: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    App {
        dir: String,
        /// A release that was spared for the way back, and goes when that is no longer needed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        held: Option<String>,
        /// Of the current release and the one before. A revert needs no download, so nothing would bring its archive back.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        archives: Vec<Digest>,
    },
}

/// By app: the removal of a release that was held, which reads all its files and so runs beside the pass.
#[derive(Default)]
struct Sweeps(BTreeMap<ResourceId, Task<()>>);

/// By app, while it is being downloaded.
#[derive(Default)]
struct Patches(BTreeMap<ResourceId, Patched>);

pub enum Observed {
    /// With the reason.
    NoArtifact(String),
    Release(Box<(Release, Found)>),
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

fn held(pass: &Pass, id: &ResourceId) -> Option<String> {
    if let Ok(Details::App { held, .. }) = pass.records.details(id) { held } else { None }
}

/// Its `dir`, and the name of its release on this device.
fn release_of(resource: &Resource) -> Option<(&str, String)> {
    let Spec::App(want) = &resource.spec else { return None };
    Some((&want.dir, plan::release_name(want, &plan::origin(want).ok()?)))
}

fn artifact_of(resource: &Resource) -> Option<&Artifact> {
    let Spec::App(want) = &resource.spec else { return None };
    want.artifacts.for_arch(Machine::arch()).ok()
}

fn folder(pass: &Pass, id: &ResourceId, dir: &str) -> Result<Folder, String> {
    let located = pass.host.root.locate(dir, true).map_err(|error| explain(dir, &error))?;
    Ok(Folder { name: id.name().into(), dir: located })
}

impl App {
    fn needed(&self, pass: &Pass, id: &ResourceId) -> Needed {
        let good = || pass.kept_state().into_iter().flat_map(|good| &good.resources);
        let others = good().chain(&pass.desired.resources).filter(|other| other.id != *id);
        let shared = others.filter_map(release_of).filter(|(dir, _)| *dir == self.dir);
        Needed {
            held: good().find(|old| old.id == *id).and_then(release_of).map(|(_, release)| release),
            shared: shared.map(|(_, release)| release).collect(),
        }
    }

    fn sweep(&self, pass: &Pass, id: &ResourceId, release: String) -> Option<Task<()>> {
        let (folder, needed) = (folder(pass, id, &self.dir).ok()?, self.needed(pass, id));
        let (machine, is_pruned) = (pass.host.machine.clone(), self.want.is_none());
        let work = blocking(move || match is_pruned {
            true => folder.remove(&machine, &needed),
            false => folder.let_go(&machine, &release, &needed),
        });
        Some(pass.host.executor.spawn(async move {
            work.await.unwrap_or_else(|error| tracing::warn!("an old release stays: {error}"))
        }))
    }
}

impl Kind for App {
    type Observed = Observed;
    type Action = Action;
    const TRAITS: Traits = Traits { prefetches: true, is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::App(want) = spec {
            Ok(Self {
                dir: want.dir.clone(),
                want: Some(want.clone()),
                release: release_of(resource).unwrap_or_default().1,
            })
        } else {
            wrong_spec()
        }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::App { dir, .. } = pass.records.details(id)? {
            Some(Self { dir, want: None, release: String::new() })
        } else {
            None
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let (app, machine) = (folder(pass, job.id, &self.dir)?, pass.host.machine.clone());
        job.is_outdated = pass.shared::<Sweeps>().borrow().0.contains_key(job.id);
        let Some(want) = &self.want else {
            let needed = Needed { held: held(pass, job.id), ..self.needed(pass, job.id) };
            return Ok(Observed::Unpacked(app.is_unpacked(&machine, &needed)?.then_some(app)));
        };
        let origin = match plan::origin(want) {
            Ok(origin) => origin,
            Err(reason) => return Ok(Observed::NoArtifact(reason)),
        };
        let (name, is_discreet) =
            (self.release.clone(), pass.declared.get(job.id).is_some_and(|own| own.holds_secret()));
        let release = Release { ignore: ignored(pass, want, &app, &name), app, name, origin, is_discreet };
        let (looked_at, intact) = (release.clone(), job.memory::<Intact>().clone());
        let found = pass.look(job, blocking(move || looked_at.observe(&machine, &intact)))?;
        job.version = plan::version(&found.current).map(String::from);
        Ok(Observed::Release(Box::new((release, found))))
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        match (observed, &self.want) {
            (Observed::NoArtifact(reason), Some(want)) => {
                Plan::blocked(format!("version {}", want.version), "unsupported", reason)
            }
            (Observed::Release(seen), Some(want)) => plan::plan(want, &seen.0, &seen.1),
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
        let needed = self.needed(pass, job.id);
        let (dir, archives) = (self.dir.clone(), Self::spares(pass, job.id));
        pass.records.put_details(job.id, &Details::App { dir, held: needed.held.clone(), archives })?;
        let (machine, action) = (pass.host.machine.clone(), action.clone());
        if let Action::Download(artifact) = action {
            let (web, is_limited) = (machine.network.options()?, pass.is_data_limited(job));
            let fetch = Fetch { web, is_limited, ..Fetch::default() };
            pass.shared::<Patches>().borrow_mut().0.insert(job.id.clone(), fetch.patched.clone());
            return Ok(machine.downloads.start(artifact, fetch, &pass.host.executor));
        }
        let steps = self.want.as_ref().and_then(|want| want.build.clone());
        Ok(pass.host.executor.act(async move {
            match action {
                Action::Download(_) => Ok(()),
                Action::Unpack(release) | Action::Restore(release) => {
                    blocking(move || release.unpack(&machine)).await
                }
                Action::Build(release) => build::run(release, steps.ok_or("it has no build")?, machine).await,
                Action::Switch(release) => blocking(move || release.switch(&machine, &needed)).await,
                Action::Remove(folder) => blocking(move || folder.remove(&machine, &needed)).await,
            }
        }))
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, _: &Ended<Action>) {
        let patched = pass.shared::<Patches>().borrow_mut().0.remove(job.id);
        if let Some(result) = patched.and_then(|patched| patched.take()) {
            pass.findings.action("patch", job.id, result);
        }
    }

    /// Lets go of the release that was held, once no way back needs it.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        let (id, sweeps) = (job.id, pass.shared::<Sweeps>());
        let (sweeps, mut held) = (&mut sweeps.borrow_mut().0, held(pass, id));
        match sweeps.get_mut(id).map(Task::progress) {
            Some(Progress::Running) => return,
            Some(Progress::Ended(()) | Progress::Lost) => {
                sweeps.remove(id);
                held = None;
                pass.look_again(std::time::Duration::ZERO);
            }
            None if !outcome.is_in_sync => return,
            None => {
                let spare = held.clone().filter(|_| held != self.needed(pass, id).held);
                if let Some(task) = spare.and_then(|release| self.sweep(pass, id, release)) {
                    sweeps.insert(id.clone(), task);
                    pass.findings.busy = true;
                }
            }
        }
        // Going back to the `dir` that it had before takes no action, so no `apply` records that.
        if pass.records.has_details(id) {
            let mut archives = Self::spares(pass, id);
            let current = pass.declared.get(id).and_then(|resource| Self::retains(resource));
            if let Some(current) =
                current.filter(|current| outcome.is_in_sync && archives.first() != Some(current))
            {
                archives = [current].into_iter().chain(archives.first().copied()).collect();
            }
            pass.records.note_details(id, &Details::App { dir: self.dir.clone(), held, archives });
        }
    }

    fn lingers(pass: &Pass, id: &ResourceId) -> bool {
        held(pass, id).is_some()
    }

    fn lacks_for_way_back(pass: &Pass, old: &Resource) -> Option<String> {
        let ((dir, release), machine) = (release_of(old)?, &pass.host.machine);
        let is_there = machine.downloads.has(artifact_of(old)?)
            || folder(pass, &old.id, dir).ok()?.has(machine, &release);
        (!is_there).then(|| format!("neither its release {release} nor its archive is on the disk"))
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

    fn spares(pass: &Pass, id: &ResourceId) -> Vec<Digest> {
        if let Ok(Details::App { archives, .. }) = pass.records.details(id) { archives } else { Vec::new() }
    }

    fn retains(resource: &Resource) -> Option<Digest> {
        artifact_of(resource).map(|artifact| artifact.sha256)
    }
}
