//! Finding the agent's own means on the device: where its files really are, and which unit it runs in.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
};

use trimtab_fleet::{
    means::{Mean, NAME, Needed, PROGRAM_FOLDERS, Role},
    spec::service::UNIT_FOLDERS,
};

use super::{Config, fallback};

/// As many as the kernel follows.
const LINK_HOPS: usize = 40;

/// The system service that this process is part of, which need not have the packaged name.
fn running_unit() -> Option<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let mut inside = groups.lines().filter_map(|line| line.rsplit_once("/system.slice/"));
    inside.find_map(|(_, rest)| rest.split('/').find(|name| name.ends_with(".service"))).map(String::from)
}

/// The installed program, also for an agent that it has started from `state_dir`.
fn installed_program() -> Option<PathBuf> {
    let path = env::var_os("TRIMTAB_LAUNCHER").map(PathBuf::from).or(env::current_exe().ok())?;
    // The kernel adds this once an upgrade has replaced the file.
    Some(path.to_str()?.trim_end_matches(" (deleted)").into())
}

impl Config {
    /// For `run`. Another command may be part of any unit, such as cron's, which is then none of the agent's means.
    pub fn in_running_unit(self) -> Self {
        Self { unit: running_unit(), ..self }
    }

    pub(super) fn means(&self) -> Vec<Mean> {
        let named = [
            ("token_file", &self.token_file),
            ("ssh_key", &self.ssh_key),
            ("known_hosts", &self.known_hosts),
            ("ca_file", &self.network.ca_file),
        ];
        let mut paths = vec![
            (self.file.clone(), Role::AgentToml(self.vet())),
            (fallback::beside(&self.file), Role::Fallback),
            (self.state_dir.clone(), Role::StateDir),
        ];
        paths.extend(named.into_iter().filter_map(|(key, path)| Some((path.clone()?, Role::Named(key)))));
        let as_called = env::args_os().next().filter(|name| name.as_encoded_bytes().contains(&b'/'));
        let as_called = as_called.and_then(|name| std::path::absolute(name).ok());
        paths.extend(installed_program().into_iter().chain(as_called).map(|path| (path, Role::Program)));

        let mut means = vec![Mean::Package(NAME.into()), Mean::Fixed(self.vet_tunnels())];
        means.extend(self.is_named_by_host.then(|| Mean::HostName(self.device.clone())));
        if self.systemd {
            let mut units = vec![format!("{NAME}.service")];
            units.extend(self.unit.clone().filter(|own| *own != units[0]));
            let found = |folders: &[&str], name: &str| -> Vec<_> {
                folders
                    .iter()
                    .map(|folder| Path::new(folder).join(name))
                    .filter(|path| path.is_file())
                    .collect()
            };
            // systemd starts the first program that it finds. If a unit file goes, the next one takes its place.
            paths.extend(found(&PROGRAM_FOLDERS, NAME).into_iter().next().map(|path| (path, Role::Program)));
            for unit in units {
                paths.extend(found(&UNIT_FOLDERS, &unit).pop().map(|path| (path, Role::UnitFile)));
                means.push(Mean::Unit(unit));
            }
        }
        let root = fs::canonicalize(&self.root).unwrap_or_else(|_| self.root.clone());
        for (path, role) in paths {
            means.extend(way_to(&path, &role, &root).into_iter().map(Mean::Path));
        }
        means
    }
}

/// Each link that `path` leads through, and its end. What lies outside `root` is left out, since no resource reaches it.
fn way_to(path: &Path, role: &Role, root: &Path) -> Vec<Needed> {
    let mut way = Vec::new();
    let mut note = |path: &Path, role: Role, link: Option<&Path>| {
        let inside = path.strip_prefix(root).ok().and_then(Path::to_str);
        let link = link.map(|target| target.to_string_lossy().into());
        way.extend(inside.map(|inside| Needed { path: format!("/{inside}"), role, link }));
    };
    let (mut reached, mut rest, mut hops) = (PathBuf::new(), path.to_owned(), 0);
    loop {
        let mut parts = rest.components();
        let Some(first) = parts.next() else { break };
        let mut beyond = parts.as_path().to_owned();
        match first {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            _ => reached.push(first),
        }
        if let Some(target) = fs::read_link(&reached).ok().filter(|_| hops < LINK_HOPS) {
            let is_last = beyond.as_os_str().is_empty();
            note(&reached, if is_last { role.clone() } else { Role::Way }, Some(&target));
            reached.pop();
            (beyond, hops) = (target.join(beyond), hops + 1);
        }
        rest = beyond;
    }
    note(&reached, role.clone(), None);
    way
}
