//! Converging an app.

use trimtab_fleet::{resource::ResourceId, spec::app::App};

use super::{Pass, converge::Target};
use crate::{
    host::{
        Machine, blocking, explain,
        release::{Folder, Release, link_to},
    },
    kind::{Plan, app},
    store::owned::Holding,
    verb::{AppVerb, Errand, Verb},
};

pub struct AppTarget<'a> {
    pub id: &'a ResourceId,
    pub want: &'a App,
}

fn folder(pass: &Pass, id: &ResourceId, dir: &str) -> Result<Folder, String> {
    Ok(Folder {
        name: id.name().into(),
        dir: pass.host.root.locate(dir, true).map_err(|error| explain(dir, &error))?,
    })
}

impl Target for AppTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let want = self.want;
        let artifact = match want.artifacts.for_arch(Machine::arch()) {
            Ok(artifact) => artifact,
            Err(reason) => {
                return Ok(Plan::blocked(format!("version {}", want.version), "unsupported", reason));
            }
        };
        let (app, name) = (folder(pass, self.id, &want.dir)?, app::release_name(want, artifact));
        // What another resource manages inside the release is no tampering.
        let (linked, real) = (format!("{}/current/", want.dir), format!("{}/{}/", app.dir, link_to(&name)));
        let declared =
            pass.desired.resources.iter().filter_map(|other| other.id.path()?.strip_prefix(&linked));
        let owned = pass.ledger.paths.iter().filter_map(|(path, _)| path.strip_prefix(&real));
        let mut ignore: Vec<_> = declared.chain(owned).map(String::from).chain(want.ignore.clone()).collect();
        ignore.sort();
        ignore.dedup();
        let release = Release { app, name, sha256: artifact.sha256, strip: want.strip, ignore };

        let (machine, looked_at) = (pass.host.machine.clone(), release.clone());
        let Some(sight) = pass.look(self.id, blocking(move || looked_at.observe(&machine)))? else {
            return Ok(Plan::unobserved());
        };
        pass.memory.entry(self.id.to_string()).or_default().version =
            app::version(&sight.current).map(String::from);
        Ok(app::plan(want, artifact, &release, &sight))
    }

    fn act(&mut self, pass: &mut Pass, _: &Verb) -> Result<(), String> {
        pass.ledger.hold(self.id, Holding::App { dir: self.want.dir.clone() })
    }
}

/// An app that is being pruned, and its `dir`.
pub struct FormerApp<'a>(pub &'a ResourceId, pub &'a str);

impl Target for FormerApp<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let (folder, mut plan) = (folder(pass, self.0, self.1)?, Plan::default());
        if !folder.recorded(&pass.host.machine).is_empty() {
            plan.close("absent", "unpacked", [Errand::App(AppVerb::Remove(folder))]);
        }
        Ok(plan)
    }
}
