//! The packs that hold the newest verified commit, so that the next fetch is only a difference.
//!
//! Nothing in it is relied on. A manifest lists each file with its hash: what is not listed is an
//! interruption's leftover, and one mismatch empties the cache. A fetch lands in `incoming/` and
//! moves in only once its commit is verified.

mod arrivals;
mod files;

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use git2::{ObjectType, OdbLookupFlags, Oid};
use serde::{Deserialize, Serialize};
use trimtab_fleet::Digest;
use trimtab_sys::record;

pub use self::arrivals::{Arrivals, Ending};
use self::files::{pack_sizes, remove};
use crate::{
    PullError,
    budget::Budget,
    objects::Objects,
    pack::{Store, Writer},
};

/// Each pack is an open file while the cache is read. Merging them rewrites the whole tree, so
/// fewer would wear the flash faster.
const MOST_PACKS: usize = 8;
/// On a disk with no room to merge them.
const MOST_UNMERGED: usize = 64;

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// The commit whose files are here: all of them, or one device's share.
    base: Option<String>,
    files: BTreeMap<String, Digest>,
}

pub struct Cache {
    folder: PathBuf,
    manifest: Manifest,
    pub arrivals: Arrivals,
}

impl Cache {
    pub fn open(folder: &Path, budget: &Budget) -> Result<Self, PullError> {
        let manifest = record::read(&folder.join("manifest.json")).unwrap_or_else(|error| {
            tracing::debug!("the Git cache is fetched again, since its manifest cannot be read: {error}");
            None
        });
        let (manifest, arrivals) = (manifest.unwrap_or_default(), Arrivals::of(folder));
        let mut cache = Self { folder: folder.into(), manifest, arrivals };
        let intact = |(name, digest): (&String, &Digest)| {
            hash(&cache.packs().join(name)).is_ok_and(|found| found == *digest)
        };
        if !cache.manifest.files.iter().all(intact) {
            tracing::warn!("the Git cache is damaged, and is fetched again");
            cache.manifest = Manifest::default();
        }
        if cache.sweep().is_err() {
            cache.clear()?;
        }
        cache.arrivals.take_stock(budget);
        Ok(cache)
    }

    fn packs(&self) -> PathBuf {
        self.folder.join("pack")
    }

    pub fn base(&self) -> Option<&str> {
        self.manifest.base.as_deref()
    }

    fn clear(&mut self) -> Result<(), PullError> {
        self.manifest = Manifest::default();
        remove(&self.folder)
            .and_then(|()| record::make_folder(&self.packs()))
            .map_err(|error| PullError::disk(&self.folder, error))
    }

    /// Removes all that the manifest does not list, but for what has arrived.
    fn sweep(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)?.chain(fs::read_dir(self.packs())?) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !matches!(name.as_str(), "pack" | "manifest.json" | "incoming")
                && !self.manifest.files.contains_key(&name)
            {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    /// What is kept and what has come in.
    pub fn objects(&self) -> Result<Objects, PullError> {
        Objects::in_folders(&self.arrivals.folders().iter().map(PathBuf::as_path).collect::<Vec<_>>())
    }

    /// Makes a verified commit the base. A failure only makes the next fetch larger.
    pub fn keep(&mut self, commit: &str, budget: &Budget) {
        if let Err(error) = self.try_keep(commit, budget) {
            tracing::warn!("the Git cache could not be updated, and is emptied: {error}");
            let _ = self.clear();
        }
    }

    fn try_keep(&mut self, commit: &str, budget: &Budget) -> io::Result<()> {
        let (Some(mut source), kept) = (self.arrivals.finish(budget)?, self.packs()) else { return Ok(()) };
        let sizes = |folder| pack_sizes(folder).map(|sizes| sizes.into_values().collect::<Vec<_>>());
        let (kept_sizes, new_sizes) = (sizes(&kept)?, sizes(&source)?);
        let largest = kept_sizes.iter().copied().max().unwrap_or(0);
        let count = kept_sizes.len() + new_sizes.len();
        if count > MOST_PACKS
            || (largest > 0 && kept_sizes.iter().chain(&new_sizes).sum::<u64>() > 2 * largest)
        {
            let merged = self.arrivals.scratch();
            match self.merge(commit, &merged, budget) {
                // An empty cache would make the next fetch too large for this disk.
                Err(error) if error.kind() == io::ErrorKind::StorageFull && count <= MOST_UNMERGED => {}
                result => {
                    result?;
                    source = merged;
                    self.manifest.files.clear();
                }
            }
        }
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            self.manifest
                .files
                .insert(entry.file_name().to_string_lossy().into_owned(), hash(&entry.path())?);
            File::open(entry.path())?.sync_all()?;
            fs::rename(entry.path(), kept.join(entry.file_name()))?;
        }
        File::open(&kept)?.sync_all()?;
        self.manifest.base = Some(commit.into());
        record::write(&self.folder.join("manifest.json"), &self.manifest)?;
        self.arrivals.discard();
        self.sweep()
    }

    /// Writes one pack with `commit` and what is here of its tree.
    fn merge(&self, commit: &str, folder: &Path, budget: &Budget) -> io::Result<()> {
        let objects = self.objects().map_err(io::Error::other)?;
        let ids = reachable(&objects.repo, commit).map_err(io::Error::other)?;
        let store = Store::open(&self.arrivals.folders(), &self.folder);
        let fits = |size| budget.check_room(size).is_ok();
        Writer::create(folder, "draft")?.gather(&store, ids.into_iter(), fits).map(drop)
    }
}

/// A commit, and those of its trees and files that are here.
fn reachable(repo: &git2::Repository, commit: &str) -> Result<HashSet<Oid>, git2::Error> {
    let (commit, odb) = (repo.find_commit(Oid::from_str(commit)?)?, repo.odb()?);
    let (mut ids, mut trees) = (HashSet::from([commit.id(), commit.tree_id()]), vec![commit.tree_id()]);
    while let Some(tree) = trees.pop() {
        for entry in &repo.find_tree(tree)? {
            // A commit in a tree is a submodule's.
            let is_new = entry.kind() != Some(ObjectType::Commit)
                && odb.exists_ext(entry.id(), OdbLookupFlags::NO_REFRESH)
                && ids.insert(entry.id());
            trees.extend((is_new && entry.kind() == Some(ObjectType::Tree)).then(|| entry.id()));
        }
    }
    Ok(ids)
}

fn hash(path: &Path) -> io::Result<Digest> {
    Digest::of_reader(File::open(path)?)
}
