//! What the machine has, seen without the agent's records, so that `--check` can tell whether undoing left a trace.

use std::{collections::BTreeMap, fs, os::unix::fs::MetadataExt, time::Duration};

use anyhow::{Result, anyhow};
use trimtab_fleet::{
    Desired, Digest,
    means::place,
    spec::{Kind, Spec, path::is_below, service::unit_name},
};

use crate::{
    config::Config,
    host::{child, facts::host_name, packages::Manager, root::Root, task::runtime},
};

/// Where a role installs things. What a service writes while it runs belongs elsewhere.
const TREES: [&str; 5] = ["/etc", "/opt", "/srv", "/usr/local", "/boot"];
/// The lock and the backups of the tools that change accounts, and a cache.
const BOOKKEEPING: [&str; 8] = [
    "/etc/.pwd.lock",
    "/etc/passwd-",
    "/etc/group-",
    "/etc/shadow-",
    "/etc/gshadow-",
    "/etc/subuid-",
    "/etc/subgid-",
    "/etc/ld.so.cache",
];

/// A description of each thing, by its path or its name.
#[derive(Default)]
pub struct Survey(BTreeMap<String, String>);

impl Survey {
    /// Which of the packages of `desired` are installed.
    pub fn of_packages(config: &Config, desired: &Desired) -> Result<Self> {
        let Some(manager) = Manager::detect().filter(|_| config.machine().root.prefix().is_none()) else {
            return Ok(Self::default());
        };
        let inventory = manager.inventory().map_err(|error| anyhow!(error))?;
        let ids = desired.resources.iter().map(|resource| &resource.id);
        let installed =
            ids.filter(|id| id.kind() == Kind::Package && inventory.packages.contains_key(id.name()));
        Ok(Self(installed.map(|id| (id.to_string(), String::new())).collect()))
    }

    pub fn of(config: &Config, desired: &Desired) -> Result<Self> {
        let (mut survey, root) = (Self::default(), config.machine().root);
        let declared: Vec<_> = desired
            .resources
            .iter()
            .filter_map(place)
            .filter_map(|path| root.locate(path, false).ok())
            .collect();
        // Undoing writes a file anew, so its time says nothing. Hashing all of /opt would take too long.
        let is_hashed = |path: &str| {
            is_below(path, "/etc") || declared.iter().any(|own| own == path || is_below(path, own))
        };
        let mut pending: Vec<_> = TREES.map(String::from).into();
        let mut lone = declared.clone();
        while let Some((path, is_tree)) =
            pending.pop().map(|path| (path, true)).or_else(|| Some((lone.pop()?, false)))
        {
            let outside = root.outside(&path);
            let Ok(meta) = outside.symlink_metadata() else { continue };
            if outside == config.state_dir
                || BOOKKEEPING.contains(&path.as_str())
                || path.ends_with(".last-good")
            {
                continue;
            }
            let entries =
                fs::read_dir(&outside).into_iter().flatten().flatten().filter(|_| is_tree && meta.is_dir());
            pending.extend(entries.map(|entry| format!("{path}/{}", entry.file_name().display())));
            let body = describe(&root, &path, &meta, is_hashed(&path));
            survey.0.insert(path, format!("{:o} {}:{} {body}", meta.mode(), meta.uid(), meta.gid()));
        }
        survey.0.extend(root.prefix().is_none().then(|| ("the host name".into(), host_name())));
        for resource in desired
            .resources
            .iter()
            .filter(|resource| config.systemd && matches!(resource.spec, Spec::Service(_)))
        {
            let unit = unit_name(resource.id.name());
            let is_active = runtime()?.block_on(child::tool(
                "systemctl",
                &["is-active", "--", &unit],
                Duration::from_secs(60),
            ));
            survey.0.insert(resource.id.to_string(), is_active.is_ok().to_string());
        }
        Ok(survey)
    }

    /// Data is no trace: pruning leaves a declared directory that has files of others in it.
    pub fn traces_since(&self, before: &Self, desired: &Desired) -> Vec<String> {
        let paths = |is_dir: bool| {
            let own = desired
                .resources
                .iter()
                .filter(move |resource| matches!(resource.spec, Spec::Dir(_)) == is_dir);
            own.filter_map(|resource| resource.id.path())
        };
        let is_data = |path: &str| {
            let is_related = |dir: &str| dir == path || is_below(path, dir) || is_below(dir, path);
            paths(true).any(is_related) && paths(false).all(|file| file != path)
        };
        let changed = self.0.iter().filter_map(|(name, now)| match before.0.get(name) {
            None if !is_data(name) => Some(format!("{name} is still there")),
            Some(then) if then != now => Some(format!("{name} is not as it was")),
            _ => None,
        });
        let gone =
            before.0.keys().filter(|name| !self.0.contains_key(*name)).map(|name| format!("{name} is gone"));
        changed.chain(gone).collect()
    }
}

fn describe(root: &Root, path: &str, meta: &fs::Metadata, is_hashed: bool) -> String {
    let outside = root.outside(path);
    match meta.file_type() {
        kind if kind.is_symlink() => fs::read_link(outside).unwrap_or_default().display().to_string(),
        kind if kind.is_file() && is_hashed => {
            fs::File::open(outside).and_then(Digest::of_reader).map(String::from).unwrap_or_default()
        }
        kind if kind.is_file() => format!("{} {}.{}", meta.len(), meta.mtime(), meta.mtime_nsec()),
        _ => String::new(),
    }
}
