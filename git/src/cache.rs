//! The packs that hold the newest verified commit, so that the next fetch is only a difference.
//!
//! Nothing in it is relied on. A manifest lists each file with its hash: what is not listed is an
//! interruption's leftover, and one mismatch empties the cache. A fetch lands in `incoming/` and
//! moves in only once its commit is verified, so what a hostile host sends never stays.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use git2::{ObjectType, Oid};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, text::clipped};
use trimtab_sys::record;

use crate::{
    PullError,
    budget::Budget,
    objects::Objects,
    pack::{Store, Writer},
    wire::Scanner,
};

/// Each pack is an open file while the cache is read. Merging them rewrites the whole tree, so
/// fewer would wear the flash faster.
const MOST_PACKS: usize = 8;
/// On a disk with no room to merge them.
const MOST_UNMERGED: usize = 64;
const RESOLVING: Duration = Duration::from_secs(300);

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// The commit whose whole tree is here.
    base: Option<String>,
    files: BTreeMap<String, Digest>,
}

pub struct Cache {
    folder: PathBuf,
    manifest: Manifest,
}

pub type Sink<'a> = dyn FnMut(&[u8]) -> Result<(), PullError> + 'a;

impl Cache {
    pub fn open(folder: &Path) -> Result<Self, PullError> {
        let manifest = record::read(&folder.join("manifest.json")).unwrap_or_else(|error| {
            tracing::debug!("the Git cache is fetched again, since its manifest cannot be read: {error}");
            None
        });
        let mut cache = Self { folder: folder.into(), manifest: manifest.unwrap_or_default() };
        let intact = |(name, digest): (&String, &Digest)| {
            hash(&cache.packs().join(name)).is_ok_and(|found| found == *digest)
        };
        if !cache.manifest.files.iter().all(intact) {
            tracing::warn!("the Git cache is damaged, and is fetched again");
            cache.manifest = Manifest::default();
        }
        if cache.manifest.files.is_empty() || cache.sweep().is_err() {
            cache.clear()?;
        }
        Ok(cache)
    }

    fn packs(&self) -> PathBuf {
        self.folder.join("pack")
    }

    fn incoming(&self) -> PathBuf {
        self.folder.join("incoming")
    }

    pub fn base(&self) -> Option<&str> {
        self.manifest.base.as_deref()
    }

    /// Whether the disk could take it anew. If not, it is all that lets a small commit arrive.
    pub fn would_fit(&self, budget: &Budget) -> bool {
        pack_sizes(&self.packs()).map_or(true, |sizes| budget.check_room(sizes.iter().sum()).is_ok())
    }

    pub fn clear(&mut self) -> Result<(), PullError> {
        self.manifest = Manifest::default();
        remove(&self.folder)
            .and_then(|()| record::make_folder(&self.packs()))
            .map_err(|error| PullError::disk(&self.folder, error))
    }

    /// Removes all that the manifest does not list.
    fn sweep(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)?.chain(fs::read_dir(self.packs())?) {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !matches!(name.as_str(), "pack" | "manifest.json") && !self.manifest.files.contains_key(&name)
            {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    /// What is kept and what has come in.
    fn folders(&self) -> Vec<PathBuf> {
        let folders = [self.folder.clone(), self.incoming().join("tip"), self.incoming().join("history")];
        folders.into_iter().filter(|folder| folder.is_dir()).collect()
    }

    pub fn objects(&self) -> Result<Objects, PullError> {
        Objects::in_folders(&self.folders().iter().map(PathBuf::as_path).collect::<Vec<_>>())
    }

    fn store(&self) -> Store {
        Store::open(&self.folders(), &self.folder)
    }

    /// Indexes the pack that `fetch` writes. History is for one proof, and is never kept.
    pub fn receive(
        &self,
        history: bool,
        budget: &Budget,
        fetch: impl FnOnce(&mut Sink) -> Result<(), PullError>,
    ) -> Result<(), PullError> {
        let folder = self.incoming().join(if history { "history/pack" } else { "tip/pack" });
        let failed = |error| pack_error(&error, &folder);
        let mut writer = remove(&folder).and_then(|()| Writer::create(&folder)).map_err(failed)?;
        let mut scanner = Scanner::default();
        fetch(&mut |bytes| {
            budget.check_room(writer.size() + bytes.len() as u64)?;
            scanner.feed(bytes)?;
            writer.receive(bytes).map_err(failed)
        })?;
        writer.index(&self.store(), Instant::now() + RESOLVING).map_err(failed)
    }

    /// Makes a verified commit the base. A failure only makes the next fetch larger.
    pub fn keep(&mut self, commit: &str, budget: &Budget) {
        if let Err(error) = self.try_keep(commit, budget) {
            tracing::warn!("the Git cache could not be updated, and is emptied: {error}");
            let _ = self.clear();
        }
    }

    fn try_keep(&mut self, commit: &str, budget: &Budget) -> io::Result<()> {
        let (arrived, kept) = (self.incoming().join("tip/pack"), self.packs());
        if !arrived.is_dir() {
            return Ok(());
        }
        let (kept_sizes, new_bytes) = (pack_sizes(&kept)?, pack_sizes(&arrived)?.iter().sum::<u64>());
        let largest = kept_sizes.iter().copied().max().unwrap_or(0);
        let mut source = arrived;
        if kept_sizes.len() >= MOST_PACKS
            || (largest > 0 && kept_sizes.iter().sum::<u64>() + new_bytes > 2 * largest)
        {
            let merged = self.incoming().join("merged");
            match self.merge(commit, &merged, budget) {
                // An empty cache would make the next fetch too large for this disk.
                Err(error)
                    if error.kind() == io::ErrorKind::StorageFull && kept_sizes.len() < MOST_UNMERGED => {}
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
        record::write(&self.folder.join("manifest.json"), &self.manifest)
    }

    /// Writes one pack with `commit` and its tree.
    fn merge(&self, commit: &str, folder: &Path, budget: &Budget) -> io::Result<()> {
        let objects = self.objects().map_err(io::Error::other)?;
        let ids = reachable(&objects.repo, commit).map_err(io::Error::other)?;
        Writer::create(folder)?.gather(&self.store(), ids.into_iter(), |size| budget.check_room(size).is_ok())
    }
}

/// A commit, and its trees and files.
fn reachable(repo: &git2::Repository, commit: &str) -> Result<HashSet<Oid>, git2::Error> {
    let commit = repo.find_commit(Oid::from_str(commit)?)?;
    let (mut ids, mut trees) = (HashSet::from([commit.id(), commit.tree_id()]), vec![commit.tree_id()]);
    while let Some(tree) = trees.pop() {
        for entry in &repo.find_tree(tree)? {
            // A commit in a tree is a submodule's.
            let is_new = entry.kind() != Some(ObjectType::Commit) && ids.insert(entry.id());
            trees.extend((is_new && entry.kind() == Some(ObjectType::Tree)).then(|| entry.id()));
        }
    }
    Ok(ids)
}

impl Drop for Cache {
    fn drop(&mut self) {
        // The next pull tries again.
        let _ = self.sweep();
    }
}

fn hash(path: &Path) -> io::Result<Digest> {
    Digest::of_reader(File::open(path)?)
}

/// For each pack, the space that it and its index take on a disk with 4 KiB blocks.
fn pack_sizes(folder: &Path) -> io::Result<Vec<u64>> {
    let mut sizes = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        *sizes.entry(entry.path().with_extension("")).or_default() +=
            entry.metadata()?.len().next_multiple_of(4096);
    }
    Ok(sizes.into_values().collect())
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

fn pack_error(error: &io::Error, folder: &Path) -> PullError {
    match error.kind() {
        _ if error.raw_os_error().is_some() => PullError::disk(folder, error),
        io::ErrorKind::TimedOut => PullError::Refused(format!(
            "its pack takes over {} s to unpack: run `git gc` on the host, and push again",
            RESOLVING.as_secs()
        )),
        io::ErrorKind::OutOfMemory => PullError::Unreachable(
            "neither the disk nor the memory has room to unpack a large file: free some space".into(),
        ),
        _ => PullError::Unreachable(format!(
            "the pack is damaged ({}): check the source and the link",
            clipped(&error.to_string(), 200)
        )),
    }
}
