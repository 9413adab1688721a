//! The packs that hold the newest verified commit, so that the next fetch is only a difference.
//!
//! Nothing in it is relied on. A manifest lists each file with its hash: what is not listed is an
//! interruption's leftover, and one mismatch empties the cache. A fetch lands in `incoming/` and
//! moves in only once its commit is verified, so what a hostile host sends never stays.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use git2::{Indexer, Oid};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, text::clipped};
use trimtab_sys::record;

use crate::{PullError, budget::Budget, objects::Objects, wire::Scanner};

/// Each pack is an open file while the cache is read. Merging them rewrites the whole tree, so
/// fewer would wear the flash faster.
const MOST_PACKS: usize = 8;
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

    pub fn clear(&mut self) -> Result<(), PullError> {
        self.manifest = Manifest::default();
        remove(&self.folder)
            .and_then(|()| fs::create_dir_all(self.packs()))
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
    pub fn objects(&self) -> Result<Objects, PullError> {
        let (tip, history) = (self.incoming().join("tip"), self.incoming().join("history"));
        let folders = [&self.folder, &tip, &history];
        Objects::in_folders(
            &folders.map(PathBuf::as_path).into_iter().filter(|folder| folder.is_dir()).collect::<Vec<_>>(),
        )
    }

    /// Indexes the pack that `fetch` writes. History is for one proof, and is never kept.
    pub fn receive(
        &self,
        history: bool,
        budget: &Budget,
        fetch: impl FnOnce(&mut Sink) -> Result<(), PullError>,
    ) -> Result<(), PullError> {
        let folder = self.incoming().join(if history { "history/pack" } else { "tip/pack" });
        remove(&folder)
            .and_then(|()| fs::create_dir_all(&folder))
            .map_err(|error| PullError::disk(&folder, error))?;
        let objects = self.objects()?;
        let failed =
            |message: &str| budget.check_time().err().unwrap_or_else(|| pack_error(message, &folder));
        let odb = objects.0.odb().map_err(|error| failed(error.message()))?;
        let mut indexer =
            Indexer::new(Some(&odb), &folder, 0o600, false).map_err(|error| failed(error.message()))?;
        indexer.progress(|_| budget.check_time().is_ok());
        let (mut size, mut scanner) = (0, Scanner::default());
        fetch(&mut |bytes| {
            size += bytes.len() as u64;
            budget.check_room(size)?;
            scanner.feed(bytes)?;
            indexer.write_all(bytes).map_err(|error| failed(&error.to_string()))
        })?;
        // Long chains of deltas take time that grows with their square.
        let deadline = Instant::now() + RESOLVING;
        indexer.progress(move |_| Instant::now() < deadline);
        indexer.commit().map(drop).map_err(|error| match Instant::now() < deadline {
            true => failed(error.message()),
            false => PullError::Refused(format!(
                "its pack takes over {} s to unpack: run `git gc` on the host, and push again",
                RESOLVING.as_secs()
            )),
        })
    }

    /// Makes a verified commit the base. A failure only makes the next fetch larger.
    pub fn keep(&mut self, commit: &str) {
        if let Err(error) = self.try_keep(commit) {
            tracing::warn!("the Git cache could not be updated, and is emptied: {error}");
            let _ = self.clear();
        }
    }

    fn try_keep(&mut self, commit: &str) -> io::Result<()> {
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
            source = self.incoming().join("merged");
            self.merge(commit, &source).map_err(io::Error::other)?;
            self.manifest.files.clear();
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
    fn merge(&self, commit: &str, folder: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        fs::create_dir_all(folder)?;
        let objects = self.objects()?;
        let mut builder = objects.0.packbuilder()?;
        builder.insert_commit(Oid::from_str(commit)?)?;
        Ok(builder.write(folder, 0o600)?)
    }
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

fn pack_error(message: &str, folder: &Path) -> PullError {
    if message.contains("No space left") {
        PullError::disk(folder, "it is full")
    } else {
        PullError::Unreachable(format!(
            "the pack is damaged ({}): check the source and the link",
            clipped(message.split(';').next().unwrap_or(message), 200)
        ))
    }
}
