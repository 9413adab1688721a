//! One release of an app: comparing it with its manifest, unpacking it, and switching to it.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use trimtab_fleet::{
    Digest,
    spec::{
        artifact::Artifact,
        path::{ancestors, is_below},
    },
    tree::Content,
};
use trimtab_sys::record;

use super::{
    folder::{DRAFT, Folder, Needed, link_to},
    manifest::{self, Item, Manifest, is_cache, item, make_dir, make_dirs, walk},
};
use crate::{
    host::{
        Machine,
        archive::{self, Member, write_file},
        entry::Node,
        explain, if_exists, room,
    },
    state::saved::Saved,
};

/// Where a release's files come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Archive {
        artifact: Artifact,
        strip: u32,
    },
    /// The role's own, each with whether it is executable.
    Files(BTreeMap<String, (Content, bool)>),
}

/// One release of one app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub app: Folder,
    pub name: String,
    pub origin: Origin,
    /// Its build is given a secret, so nothing that it prints is passed on.
    pub is_discreet: bool,
    /// Paths inside it that are not compared.
    pub ignore: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub current: Node,
    /// `None` if the release is not unpacked. Otherwise how it differs from its archive.
    pub flaws: Option<Vec<String>>,
    pub downloaded: bool,
    /// There is a copy of what its build has made.
    pub is_built: bool,
}

/// Stands for a release's inodes as they were when it was last found intact.
pub type Intact = Arc<Mutex<Option<Digest>>>;

impl Release {
    pub fn manifest_file(&self, machine: &Machine) -> PathBuf {
        self.app.beside_manifest(machine, &self.name, "json")
    }

    /// Where the copy of what its build has made is kept.
    pub fn built(&self, machine: &Machine) -> PathBuf {
        self.app.beside_manifest(machine, &self.name, "built")
    }

    fn is_built(&self, machine: &Machine) -> bool {
        self.built(machine).exists() && self.manifest_file(machine).exists()
    }

    pub fn observe(&self, machine: &Machine, intact: &Intact) -> Result<Found, String> {
        let (folder, failed) =
            (self.app.releases(machine)?.join(&self.name), |error| explain(&self.app.dir, &error));
        let flaws = match (folder.symlink_metadata(), manifest::read(&self.manifest_file(machine))?) {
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
            downloaded: match &self.origin {
                Origin::Archive { artifact, .. } => machine.downloads.has(artifact),
                Origin::Files(_) => true,
            },
            is_built: self.is_built(machine),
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
        let releases = self.app.releases(machine)?;
        let (draft, folder) = (releases.join(DRAFT), releases.join(&self.name));
        let drafted = if self.is_built(machine) {
            self.copy_built(machine, &draft)
        } else {
            self.unpack_draft(machine)
        };
        let placed = drafted.and_then(|manifest| {
            let place = || {
                record::write(&self.manifest_file(machine), &manifest)?;
                match folder.symlink_metadata() {
                    Ok(meta) if meta.is_dir() => self.mend(machine, &folder, &draft, &manifest)?,
                    Ok(_) => fs::remove_file(&folder).and_then(|()| fs::rename(&draft, &folder))?,
                    Err(_) => fs::rename(&draft, &folder)?,
                }
                Ok(rustix::fs::syncfs(File::open(&releases)?)?)
            };
            place().map_err(|error| explain(&self.app.dir, &error))
        });
        let _ = fs::remove_dir_all(&draft);
        placed
    }

    fn copy_built(&self, machine: &Machine, draft: &Path) -> Result<Manifest, String> {
        let _ = fs::remove_dir_all(draft);
        let copied = manifest::copy_tree(&self.built(machine), draft).and_then(|()| manifest::of(draft));
        let copied = copied.map_err(|error| explain(&self.app.dir, &error))?;
        let mut wanted = manifest::read(&self.manifest_file(machine))?.unwrap_or_default();
        wanted.retain(|path, _| !is_cache(path));
        if copied != wanted {
            let _ = fs::remove_dir_all(self.built(machine));
            return Err("the copy of what was built is damaged, so it will be built again".into());
        }
        Ok(copied)
    }

    /// Puts the files of its origin into the folder [`DRAFT`].
    pub fn unpack_draft(&self, machine: &Machine) -> Result<Manifest, String> {
        let releases = self.app.releases(machine)?;
        let draft = releases.join(DRAFT);
        let _ = fs::remove_dir_all(&draft);
        // A first reading writes nothing, so that an archive that is refused or too large wears no flash.
        let mut size = 0;
        self.read(machine, &mut |_, member| {
            size += 4096;
            let Member::File { bytes, .. } = member else { return Ok(()) };
            while let count @ 1.. = io::copy(&mut bytes.take(64 << 20), &mut io::sink())? {
                size += count;
                if count == 64 << 20 && room::check(&releases, size, "").is_err() {
                    break;
                }
            }
            Ok(())
        })?;
        room::check(&releases, size, "unpacking it")?;

        let failed = |error| explain(&self.app.dir, &error);
        make_dirs(&draft).map_err(failed)?;
        self.read(machine, &mut |path, member| {
            let place = draft.join(path);
            if_exists(fs::remove_file(&place))?;
            match member {
                Member::Dir => make_dir(&place),
                Member::File { executable, bytes } => write_file(&place, executable, bytes).map(drop),
                Member::Link(target) => symlink(target, place),
                Member::HardLink(first) => fs::hard_link(draft.join(first), place),
            }
        })?;
        File::open(&draft)
            .and_then(|folder| Ok(rustix::fs::syncfs(folder)?))
            .and_then(|()| manifest::of(&draft))
            .map_err(failed)
    }

    /// Shows `visit` each folder once, and before what is in it.
    fn read(
        &self,
        machine: &Machine,
        visit: &mut dyn FnMut(&str, Member) -> io::Result<()>,
    ) -> Result<(), String> {
        let read = match &self.origin {
            Origin::Archive { artifact, strip } => {
                archive::read(&mut machine.downloads.open(artifact)?, *strip, &self.app.name, visit)
            }
            Origin::Files(files) => {
                let folders: std::collections::BTreeSet<_> =
                    files.keys().flat_map(|path| ancestors(path)).collect();
                folders.into_iter().try_for_each(|folder| visit(folder, Member::Dir)).and_then(|()| {
                    files.iter().try_for_each(|(path, &(ref content, executable))| {
                        visit(path, Member::File { executable, bytes: &mut &content.load()?[..] })
                    })
                })
            }
        };
        read.map_err(|error| match error.raw_os_error() {
            Some(_) => explain(&self.app.dir, &error),
            None => format!("the archive cannot be used: {error}"),
        })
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
                (Ok(meta), Some(&Item::Dir { mode })) if meta.is_dir() => {
                    std::os::unix::fs::lchown(&place, Some(rustix::process::geteuid().as_raw()), None)?;
                    fs::set_permissions(&place, Permissions::from_mode(mode))?;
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
                Some(&Item::Dir { mode }) => fs::create_dir(&place)
                    .and_then(|()| fs::set_permissions(&place, Permissions::from_mode(mode)))?,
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
