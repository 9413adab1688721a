//! An app's folder: unpacked releases, and the link that says which one counts.
//!
//! A release is ours if it has a manifest in `state_dir`, which is written before the release appears.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, spec::path::is_below};
use trimtab_sys::record::{self, ReadError};

use crate::{
    host::{
        Machine,
        archive::{self, Member, write_file},
        entry::Node,
        explain, if_exists, list, room,
    },
    state::{records::unrecorded, saved::Saved},
};

const DRAFT: &str = ".trimtab-draft~";

/// One release of one app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub app: Folder,
    pub name: String,
    pub sha256: Digest,
    pub strip: u32,
    /// Paths inside it that are not compared.
    pub ignore: Vec<String>,
}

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub current: Node,
    /// `None` if the release is not unpacked. Otherwise how it differs from its archive.
    pub flaws: Option<Vec<String>>,
    pub downloaded: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Item {
    Dir {
        mode: u32,
    },
    File {
        mode: u32,
        sha256: Digest,
    },
    Link(String),
    /// A device, socket or pipe, or something of another owner.
    Foreign,
}

type Manifest = BTreeMap<String, Item>;

/// Stands for a release's inodes as they were when it was last found intact.
pub type Intact = Arc<Mutex<Option<Digest>>>;

/// `None` if it is missing or damaged.
fn read_manifest(file: &Path) -> Result<Option<Manifest>, String> {
    match record::read(file) {
        Err(ReadError::Damaged(_)) => Ok(None),
        result => result.map_err(|error| unrecorded(&error.into())),
    }
}

impl Folder {
    fn releases(&self, machine: &Machine) -> Result<PathBuf, String> {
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

    /// Whether the agent has unpacked `release` here. Its files are not compared.
    pub fn has(&self, machine: &Machine, release: &str) -> bool {
        self.manifests(machine).join(format!("{release}.json")).exists()
            && self.releases(machine).is_ok_and(|releases| releases.join(release).is_dir())
    }

    pub fn current(&self) -> String {
        format!("{}/current", self.dir)
    }

    /// The releases that the agent has unpacked.
    pub fn recorded(&self, machine: &Machine) -> Result<Vec<String>, String> {
        let entries = list(&self.manifests(machine)).map_err(|error| unrecorded(&error))?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into()))
            .collect())
    }

    /// Removes what the archive brought. Whatever has been added or changed is data, and stays.
    fn discard(&self, machine: &Machine, release: &str, needed: &Needed) -> Result<(), String> {
        if needed.held.as_deref() == Some(release) {
            return Ok(());
        }
        let (folder, file) =
            (self.releases(machine)?.join(release), self.manifests(machine).join(format!("{release}.json")));
        if needed.shared.iter().any(|shared| shared == release) {
            return record::remove(&file).map_err(|error| unrecorded(&error));
        }
        let manifest = read_manifest(&file)?.unwrap_or_default();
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
        Ok(self.recorded(machine)?.iter().any(|release| {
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
        for folder in [releases, machine.root.outside(&self.dir), self.manifests(machine)] {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

pub fn link_to(release: &str) -> String {
    format!("releases/{release}")
}

impl Release {
    fn manifest_file(&self, machine: &Machine) -> PathBuf {
        self.app.manifests(machine).join(format!("{}.json", self.name))
    }

    pub fn observe(&self, machine: &Machine, intact: &Intact) -> Result<Found, String> {
        let (folder, failed) =
            (self.app.releases(machine)?.join(&self.name), |error| explain(&self.app.dir, &error));
        let flaws = match (folder.symlink_metadata(), read_manifest(&self.manifest_file(machine))?) {
            (Err(error), _) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
            (Ok(meta), Some(manifest)) if meta.is_dir() => {
                Some(self.flaws(intact, &folder, &manifest).map_err(failed)?)
            }
            (Ok(_), _) => Some(vec!["no record of its files".into()]),
            (Err(_), _) => None,
        };
        Ok(Found {
            current: machine.root.observe(&self.app.current()).map_err(failed)?,
            flaws,
            downloaded: machine.downloads.path(self.sha256).exists(),
        })
    }

    /// Reads the files only if an inode has changed since they were last found intact. No edit can keep its ctime.
    fn flaws(&self, intact: &Intact, folder: &Path, manifest: &Manifest) -> io::Result<Vec<String>> {
        let found = walk(folder)?;
        let compared = found.iter().filter(|(path, _)| !self.ignores(path));
        let stamp = |meta: &fs::Metadata| {
            if meta.is_dir() {
                (0, meta.mode().into(), meta.uid().into())
            } else {
                (meta.ino(), meta.ctime(), meta.ctime_nsec())
            }
        };
        let stamps = Digest::of_value(&(
            &self.name,
            &self.ignore,
            compared.map(|(path, meta)| (path, stamp(meta))).collect::<Vec<_>>(),
        ));
        let mut intact = intact.lock().unwrap_or_else(PoisonError::into_inner);
        if *intact == Some(stamps) {
            return Ok(Vec::new());
        }
        let differing = self.differing(folder, &found, manifest);
        if differing.is_empty() {
            *intact = Some(stamps);
        }
        let how = |path: &String| match (manifest.contains_key(path), found.contains_key(path)) {
            (true, true) => format!("{path} changed"),
            (true, false) => format!("{path} removed"),
            (false, _) => format!("{path} added"),
        };
        Ok(differing.iter().map(how).collect())
    }

    fn ignores(&self, path: &str) -> bool {
        is_cache(path) || self.ignore.iter().any(|ignored| ignored == path || is_below(path, ignored))
    }

    /// Sorted, so that a folder comes before what is in it.
    fn differing(
        &self,
        folder: &Path,
        found: &BTreeMap<String, fs::Metadata>,
        manifest: &Manifest,
    ) -> Vec<String> {
        let differs = |path: &&String| match (manifest.get(*path), found.get(*path)) {
            (None, Some(meta)) if meta.is_dir() => !self.ignore.iter().any(|ignored| is_below(ignored, path)),
            (Some(wanted), Some(meta)) => item(&folder.join(path), meta).ok().as_ref() != Some(wanted),
            _ => true,
        };
        let added = found.keys().filter(|path| !manifest.contains_key(*path));
        let mut paths: Vec<_> = manifest
            .keys()
            .chain(added)
            .filter(|path| !self.ignores(path))
            .filter(differs)
            .cloned()
            .collect();
        paths.sort();
        paths
    }

    /// Unpacks beside the release. Then that becomes the release, or mends it file by file.
    pub fn unpack(&self, machine: &Machine) -> Result<(), String> {
        let (mut file, releases) = (machine.downloads.open(self.sha256)?, self.app.releases(machine)?);
        let (draft, folder) = (releases.join(DRAFT), releases.join(&self.name));
        let failed = |error: io::Error| match error.raw_os_error() {
            Some(_) => explain(&self.app.dir, &error),
            None => format!("the archive cannot be used: {error}"),
        };
        let _ = fs::remove_dir_all(&draft);
        // A first reading writes nothing, so that an archive that is refused or too large wears no flash.
        let mut size = 0;
        archive::read(&mut file, self.strip, &self.app.name, &mut |_, member| {
            size += 4096;
            let Member::File { bytes, .. } = member else { return Ok(()) };
            while let count @ 1.. = io::copy(&mut bytes.take(64 << 20), &mut io::sink())? {
                size += count;
                if count == 64 << 20 && room::check(&releases, size, "").is_err() {
                    break;
                }
            }
            Ok(())
        })
        .map_err(failed)?;
        room::check(&releases, size, "unpacking it")?;

        let placed = self.fill(&mut file, &draft).and_then(|manifest| {
            record::write(&self.manifest_file(machine), &manifest)?;
            match folder.symlink_metadata() {
                Ok(meta) if meta.is_dir() => self.mend(machine, &folder, &draft, &manifest)?,
                Ok(_) => fs::remove_file(&folder).and_then(|()| fs::rename(&draft, &folder))?,
                Err(_) => fs::rename(&draft, &folder)?,
            }
            Ok(rustix::fs::syncfs(File::open(&releases)?)?)
        });
        let _ = fs::remove_dir_all(&draft);
        placed.map_err(failed)
    }

    fn fill(&self, file: &mut File, draft: &Path) -> io::Result<Manifest> {
        draft
            .ancestors()
            .filter(|folder| !folder.exists())
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .try_for_each(make_dir)?;
        archive::read(file, self.strip, &self.app.name, &mut |path, member| {
            let place = draft.join(path);
            if_exists(fs::remove_file(&place))?;
            match member {
                Member::Dir => make_dir(&place),
                Member::File { executable, bytes } => write_file(&place, executable, bytes).map(drop),
                Member::Link(target) => symlink(target, place),
                Member::HardLink(first) => fs::hard_link(draft.join(first), place),
            }
        })?;
        rustix::fs::syncfs(File::open(draft)?)?;
        walk(draft)?
            .into_iter()
            .map(|(path, meta)| item(&draft.join(&path), &meta).map(|item| (path, item)))
            .collect()
    }

    fn mend(&self, machine: &Machine, folder: &Path, draft: &Path, manifest: &Manifest) -> io::Result<()> {
        for path in self.differing(folder, &walk(folder)?, manifest) {
            let (place, wanted) = (folder.join(&path), manifest.get(&path));
            // What was above it may have been replaced by now, by a link of the release too.
            if Path::new(&path)
                .ancestors()
                .skip(1)
                .any(|above| !folder.join(above).symlink_metadata().is_ok_and(|meta| meta.is_dir()))
            {
                continue;
            }
            match (place.symlink_metadata(), wanted) {
                (Ok(meta), Some(Item::Dir { .. })) if meta.is_dir() => {
                    std::os::unix::fs::lchown(&place, Some(rustix::process::geteuid().as_raw()), None)?;
                    fs::set_permissions(&place, Permissions::from_mode(0o755))?;
                    continue;
                }
                (Ok(meta), _) => {
                    self.save(machine, folder, &path, &meta);
                    match wanted {
                        _ if meta.is_dir() => fs::remove_dir_all(&place)?,
                        None | Some(Item::Dir { .. }) => fs::remove_file(&place)?,
                        Some(_) => {}
                    }
                }
                (Err(_), _) => {}
            }
            match wanted {
                Some(Item::Dir { .. }) => make_dir(&place)?,
                Some(_) => fs::rename(draft.join(&path), &place)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Keeps a copy of each small file at or below `path`, which someone else has put there.
    fn save(&self, machine: &Machine, folder: &Path, path: &str, meta: &fs::Metadata) {
        let below = walk(&folder.join(path)).ok().filter(|_| meta.is_dir()).into_iter().flatten();
        let all =
            below.map(|(inner, meta)| (format!("{path}/{inner}"), meta)).chain([(path.into(), meta.clone())]);
        for (path, _) in all.filter(|(_, meta)| meta.is_file() && meta.len() < 1 << 20).take(20) {
            let name = format!("{}/{path}", self.app.current());
            let _ = fs::read(folder.join(&path))
                .and_then(|bytes| Saved::new(&machine.state_dir).keep(&name, &bytes));
        }
    }

    /// Points `current` at this release, and keeps only the one that it pointed at before and those that are `needed`.
    pub fn switch(&self, machine: &Machine, needed: &Needed) -> Result<(), String> {
        let current = self.app.current();
        let switched = machine.root.entry(&current).and_then(|entry| {
            let before = entry.observe()?;
            entry.make_link(&link_to(&self.name)).map(|()| before)
        });
        if let Node::Link { target: previous } = switched.map_err(|error| explain(&current, &error))? {
            for old in self
                .app
                .recorded(machine)
                .unwrap_or_default()
                .iter()
                .filter(|old| **old != self.name && link_to(old) != previous)
            {
                self.app
                    .discard(machine, old, needed)
                    .unwrap_or_else(|error| tracing::warn!("an old release stays: {error}"));
            }
        }
        Ok(())
    }
}

/// Python writes these beside any code that it may.
fn is_cache(path: &str) -> bool {
    path.split('/').any(|part| part == "__pycache__")
}

/// Everything below `top`, by relative path. No link is followed.
fn walk(top: &Path) -> io::Result<BTreeMap<String, fs::Metadata>> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![(top.to_owned(), String::new())]);
    while let Some((folder, start)) = pending.pop() {
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        };
        // The app may be removing its own files just now.
        for (entry, meta) in
            entries.flatten().filter_map(|entry| entry.metadata().ok().map(|meta| (entry, meta)))
        {
            let path = format!("{start}{}", entry.file_name().display());
            if meta.is_dir() {
                pending.push((entry.path(), format!("{path}/")));
            }
            found.insert(path, meta);
        }
    }
    Ok(found)
}

fn item(path: &Path, meta: &fs::Metadata) -> io::Result<Item> {
    let mode = meta.mode() & 0o5777;
    Ok(match meta.file_type() {
        _ if meta.uid() != rustix::process::geteuid().as_raw() => Item::Foreign,
        kind if kind.is_dir() => Item::Dir { mode },
        kind if kind.is_file() => Item::File { mode, sha256: Digest::of_reader(File::open(path)?)? },
        kind if kind.is_symlink() => Item::Link(fs::read_link(path)?.to_string_lossy().into()),
        _ => Item::Foreign,
    })
}

fn make_dir(path: &Path) -> io::Result<()> {
    fs::create_dir(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
}
