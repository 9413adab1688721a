//! An app's folder: unpacked releases, and the link that says which one counts.
//!
//! A release is ours if it has a manifest in `state_dir`.

use std::{fs, path::PathBuf};

use trimtab_sys::record;

use super::manifest::{self, is_cache, item, walk};
use crate::{
    host::{Machine, entry::Node, explain, if_exists, list},
    state::records::unrecorded,
};

pub const DRAFT: &str = ".trimtab-draft~";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folder {
    pub name: String,
    /// Located: there is no link on the way.
    pub dir: String,
}

/// The releases in an app's folder that must not be discarded.
#[derive(Clone, Default)]
pub struct Needed {
    /// The app's own release in the last good state.
    pub held: Option<String>,
    /// Those of other apps with the same `dir`, as after a rename. Their files are no longer this app's to remove.
    pub shared: Vec<String>,
}

impl Folder {
    pub fn releases(&self, machine: &Machine) -> Result<PathBuf, String> {
        let path = format!("{}/releases", self.dir);
        machine
            .root
            .locate(&path, true)
            .map(|path| machine.root.outside(&path))
            .map_err(|error| explain(&path, &error))
    }

    fn manifests(&self, machine: &Machine) -> PathBuf {
        machine.state_dir.join("apps").join(&self.name)
    }

    /// The manifest itself has the `ending` json.
    pub fn beside_manifest(&self, machine: &Machine, release: &str, ending: &str) -> PathBuf {
        self.manifests(machine).join(format!("{release}.{ending}"))
    }

    fn with_ending(&self, machine: &Machine, ending: &str) -> Result<Vec<String>, String> {
        let entries = list(&self.manifests(machine)).map_err(|error| unrecorded(&error))?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(ending)?.into()))
            .collect())
    }

    /// Removes what is left of builds in which the agent was cut off.
    pub fn clear_sites(&self, machine: &Machine) -> Result<(), String> {
        for release in self.with_ending(machine, ".building")? {
            if !self.beside_manifest(machine, &release, "json").exists() {
                let _ = fs::remove_dir_all(self.releases(machine)?.join(&release));
                let _ = fs::remove_dir_all(self.beside_manifest(machine, &release, "built"));
            }
            let _ = fs::remove_file(self.beside_manifest(machine, &release, "building"));
        }
        Ok(())
    }

    /// Whether the agent has unpacked `release` here. Its files are not compared.
    pub fn has(&self, machine: &Machine, release: &str) -> bool {
        self.beside_manifest(machine, release, "json").exists()
            && self.releases(machine).is_ok_and(|releases| releases.join(release).is_dir())
    }

    pub fn current(&self) -> String {
        format!("{}/current", self.dir)
    }

    /// The releases that the agent has unpacked.
    pub fn recorded(&self, machine: &Machine) -> Result<Vec<String>, String> {
        self.with_ending(machine, ".json")
    }

    /// Removes what the archive brought. Whatever has been added or changed is data, and stays.
    pub fn discard(&self, machine: &Machine, release: &str, needed: &Needed) -> Result<(), String> {
        if needed.held.as_deref() == Some(release) {
            return Ok(());
        }
        let (folder, file) =
            (self.releases(machine)?.join(release), self.beside_manifest(machine, release, "json"));
        let _ = fs::remove_dir_all(self.beside_manifest(machine, release, "built"));
        if needed.shared.iter().any(|shared| shared == release) {
            return record::remove(&file).map_err(|error| unrecorded(&error));
        }
        let manifest = manifest::read(&file)?.unwrap_or_default();
        for (path, meta) in if_exists(walk(&folder))
            .map_err(|error| explain(&self.dir, &error))?
            .unwrap_or_default()
            .iter()
            .rev()
        {
            if meta.is_dir() {
                let _ = fs::remove_dir(folder.join(path));
            } else if is_cache(path)
                || manifest.get(path).is_some_and(|brought| {
                    item(&folder.join(path), meta).is_ok_and(|found| found == *brought)
                })
            {
                fs::remove_file(folder.join(path)).map_err(|error| explain(&self.dir, &error))?;
            }
        }
        let _ = fs::remove_dir(&folder);
        record::remove(&file).map_err(|error| unrecorded(&error))
    }

    fn leads_to(&self, machine: &Machine, release: &str) -> bool {
        matches!(machine.root.observe(&self.current()), Ok(Node::Link { target }) if target == link_to(release))
    }

    /// Whether [`Folder::remove`] has anything to do.
    pub fn is_unpacked(&self, machine: &Machine, needed: &Needed) -> Result<bool, String> {
        // A first build that has failed leaves only empty folders.
        let has_remains = self.manifests(machine).exists() && self.recorded(machine)?.is_empty();
        Ok(has_remains
            || self.recorded(machine)?.iter().any(|release| {
                needed.held.as_ref() != Some(release)
                    || (self.leads_to(machine, release) && !needed.shared.contains(release))
            }))
    }

    /// Discards a release that was held for the way back, unless it is the one in use or the one before that.
    pub fn let_go(&self, machine: &Machine, release: &str, needed: &Needed) -> Result<(), String> {
        let is_spare = self.recorded(machine)?.len() > 2 && !self.leads_to(machine, release);
        if is_spare { self.discard(machine, release, needed) } else { Ok(()) }
    }

    pub fn remove(&self, machine: &Machine, needed: &Needed) -> Result<(), String> {
        let (current, releases) = (self.current(), self.releases(machine)?);
        self.clear_sites(machine)?;
        let recorded = self.recorded(machine)?;
        if recorded.iter().any(|release| !needed.shared.contains(release) && self.leads_to(machine, release))
        {
            machine
                .root
                .entry(&current)
                .and_then(|entry| entry.remove())
                .map_err(|error| explain(&current, &error))?;
        }
        let _ = fs::remove_dir_all(releases.join(DRAFT));
        recorded.iter().try_for_each(|release| self.discard(machine, release, needed))?;
        for folder in [releases, machine.root.outside(&self.dir)] {
            let _ = fs::remove_dir(folder);
        }
        if self.recorded(machine)?.is_empty() {
            if_exists(fs::remove_dir_all(self.manifests(machine))).map_err(|error| unrecorded(&error))?;
        }
        Ok(())
    }
}

pub fn link_to(release: &str) -> String {
    format!("releases/{release}")
}
