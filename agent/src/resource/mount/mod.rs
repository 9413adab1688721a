//! `mount`: what its unit does not see to. systemd mounts it, and does not notice when it is remounted with other flags.

use std::{fs, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Spec, mount::Mount as Wanted, path::ancestors},
};

use crate::{
    engine::{self, Effect, Job, Kind, Outcome, Pace, Pass, Plan, Unobserved, Verb, wrong_spec},
    host::{child, explain, mounts, task::Applied},
};

/// The options that the kernel shows just as they are declared.
const FLAGS: [&str; 6] = ["ro", "rw", "noexec", "nosuid", "nodev", "noatime"];

pub enum Mount {
    Declared(Wanted),
    /// While it is being pruned: the folders that were made for it, innermost first.
    Undoing(Vec<String>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// The folders that were missing before it was first mounted.
    Made(Vec<String>),
}

pub enum Observed {
    Unsupported,
    NoDisk,
    Mounted {
        flags: Vec<String>,
    },
    /// With the innermost of its own folders that can go.
    Unmounted {
        empty: Option<String>,
    },
}

#[derive(PartialEq)]
pub enum Action {
    Remount(String),
    RemoveFolder(String),
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        match self {
            Self::Remount(_) => Verb::slow("remount", Effect::Adjust),
            Self::RemoveFolder(_) => Verb::new("remove", Effect::Adjust, Pace::Instant),
        }
    }
}

/// Of what is on top at `path`.
fn flags_at(path: &str) -> Result<Option<Vec<String>>, String> {
    let table = mounts::read(mounts::TABLE).map_err(|error| explain(mounts::TABLE, &error))?;
    let top = table.iter().rfind(|mount| mount.path == path);
    Ok(top.map(|mount| mount.flags.split(',').map(String::from).collect()))
}

impl Kind for Mount {
    type Observed = Observed;
    type Action = Action;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Mount(want) = spec { Ok(Self::Declared(want.clone())) } else { wrong_spec() }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::Made(folders) = pass.records.details(id)? {
            Some(Self::Undoing(folders))
        } else {
            None
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        if pass.host.root.prefix().is_some() || !pass.host.init.has_unit_files() {
            return Ok(Observed::Unsupported);
        }
        let path = job.id.name();
        if pass.host.root.locate(path, true).is_ok_and(|real| real != path)
            && matches!(self, Self::Declared(_))
        {
            return Err(format!(
                "{path} leads through a link, where systemd mounts nothing: name the real path"
            )
            .into());
        }
        let is_empty =
            |folder: &&String| fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        Ok(match (flags_at(path)?, self) {
            (Some(flags), _) => Observed::Mounted { flags },
            (None, Self::Undoing(folders)) => {
                Observed::Unmounted { empty: folders.iter().find(is_empty).cloned() }
            }
            (None, Self::Declared(want))
                if want.source().starts_with("/dev/") && !fs::exists(want.source()).unwrap_or(true) =>
            {
                Observed::NoDisk
            }
            (None, Self::Declared(_)) => Observed::Unmounted { empty: None },
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        match (self, observed) {
            (Self::Declared(_), Observed::Unsupported) => Plan::blocked(
                "a mount",
                "unsupported",
                "mounts need systemd, and no `root`: leave this out with `when`",
            ),
            (Self::Declared(Wanted { what, .. }), Observed::NoDisk) => Plan::blocked(
                what,
                "no such disk",
                format!("the device has no disk {what}: plug it in, or check its name with `lsblk -f`"),
            ),
            (Self::Declared(want), Observed::Mounted { flags }) => {
                let wanted: Vec<_> =
                    want.options.iter().filter(|own| FLAGS.contains(&own.as_str())).cloned().collect();
                match wanted.iter().all(|flag| flags.contains(flag)) {
                    true => Plan::default(),
                    false => {
                        Plan::closing(wanted.join(","), flags.join(","), [Action::Remount(wanted.join(","))])
                    }
                }
            }
            (_, Observed::Unmounted { empty: Some(folder) }) => {
                Plan::closing("absent", "an empty mount point", [Action::RemoveFolder(folder.clone())])
            }
            _ => Plan::default(),
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        _: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        match action {
            Action::RemoveFolder(folder) => {
                fs::remove_dir(folder).map(|()| Applied::Done).map_err(|error| explain(folder, &error))
            }
            Action::Remount(flags) => {
                let is_bind = matches!(self, Self::Declared(want) if want.options.iter().any(|own| own.ends_with("bind")));
                let options = format!("remount,{}{flags}", if is_bind { "bind," } else { "" });
                let path = job.id.name().to_owned();
                Ok(pass.host.executor.act(async move {
                    child::tool("mount", &["-o", &options, &path], Duration::from_secs(120)).await.map(drop)
                }))
            }
        }
    }

    /// Its unit comes after it, so the first pass sees the path before systemd makes it.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        if outcome.is_in_sync && !pass.records.has_details(job.id) {
            let missing = [job.id.name()]
                .into_iter()
                .chain(ancestors(job.id.name()))
                .filter(|path| !fs::exists(path).unwrap_or(true));
            pass.records.note_details(job.id, &Details::Made(missing.map(String::from).collect()));
        }
    }
}
