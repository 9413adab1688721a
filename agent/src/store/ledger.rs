//! What the agent owns on the device, and what was there before.
//!
//! A record is written before the change that it describes, and is a file of its own: an update
//! costs one small write, and damage costs one record. Without a record nothing is ever pruned.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trimtab_fleet::{Digest, resource::ResourceId, tree::Content};
use trimtab_git::record;

use super::{
    owned::{Due, Holding, Original, OwnedPath, OwnedResource, OwnedService},
    remedies::Treatments,
};
use crate::host::explain;

/// Records of one sort by name, as they are on disk.
pub struct Shelf<T> {
    folder: PathBuf,
    records: BTreeMap<String, T>,
    /// False in a dry run, which changes only the memory.
    durable: bool,
    /// Records that are only in memory, since they could not be written.
    unsaved: BTreeSet<String>,
    damaged: Vec<PathBuf>,
    /// The last thing that went wrong on the disk.
    trouble: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Named<T> {
    name: String,
    record: T,
}

impl<T: Clone + PartialEq + Serialize + DeserializeOwned> Shelf<T> {
    fn open(folder: PathBuf) -> Self {
        let files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut shelf = Self {
            records: BTreeMap::new(),
            folder: folder.clone(),
            durable: true,
            unsaved: BTreeSet::new(),
            damaged: Vec::new(),
            trouble: None,
        };
        for path in files.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
            match record::read::<Named<T>>(&path) {
                Ok(named) => shelf.records.extend(named.map(|named| (named.name, named.record))),
                Err(error) => {
                    shelf.trouble = Some(format!(
                        "a record of ownership is lost, so its resource will not be pruned ({error}): check the card"
                    ));
                    shelf.damaged.extend((error.kind() == io::ErrorKind::InvalidData).then_some(path));
                }
            }
        }
        shelf
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}.json", Digest::of(name.as_bytes())))
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.records.get(name)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &T)> {
        self.records.iter().map(|(name, record)| (name.as_str(), record))
    }

    /// Writes nothing if nothing changed, and changes nothing if the write fails.
    pub fn put(&mut self, name: &str, record: T) -> io::Result<()> {
        if self.get(name) != Some(&record) {
            if self.durable {
                record::write(&self.file(name), &Named { name: name.into(), record: record.clone() })?;
            }
            self.records.insert(name.into(), record);
        }
        Ok(())
    }

    /// For notes that must not stand in the way of a repair: on a full disk they last until the agent ends.
    pub fn put_anyway(&mut self, name: &str, record: T) {
        if let Err(error) = self.put(name, record.clone()) {
            self.trouble = Some(format!(
                "the agent keeps its records in memory, since {}",
                explain("`state_dir`", &error)
            ));
            self.unsaved.insert(name.into());
            self.records.insert(name.into(), record);
        }
    }

    fn catch_up(&mut self) -> Option<String> {
        for path in self.damaged.drain(..).filter(|path| record::read::<Named<T>>(path).is_err()) {
            let _ = fs::remove_file(path);
        }
        if !self.unsaved.is_empty() {
            self.trouble = None;
            for (name, record) in std::mem::take(&mut self.unsaved)
                .iter()
                .filter_map(|name| self.records.remove_entry(name))
                .collect::<Vec<_>>()
            {
                self.put_anyway(&name, record);
            }
        }
        self.trouble.clone()
    }

    pub fn remove(&mut self, name: &str) {
        if self.records.remove(name).is_some()
            && self.durable
            && let Err(error) = record::remove(&self.file(name))
        {
            tracing::warn!("cannot write to {}: {error}", self.folder.display());
        }
    }

    fn sketch(&self) -> Self {
        Self {
            folder: self.folder.clone(),
            records: self.records.clone(),
            durable: false,
            unsaved: BTreeSet::new(),
            damaged: Vec::new(),
            trouble: self.trouble.clone(),
        }
    }
}

pub struct Ledger {
    pub paths: Shelf<OwnedPath>,
    pub services: Shelf<OwnedService>,
    /// By id, as is `due`.
    pub resources: Shelf<OwnedResource>,
    pub due: Shelf<Due>,
    /// Holds [`DAEMON_RELOAD`] from before a unit file changes until systemd has read it. systemd's
    /// own test goes by modification times, which mean nothing on a device without a clock.
    pub pending: Shelf<()>,
    /// Holds only [`TREATMENTS`].
    remedies: Shelf<Treatments>,
    originals: PathBuf,
}

const TREATMENTS: &str = "treatments";
pub const DAEMON_RELOAD: &str = "daemon-reload";
/// In `pending` from before a package source changes until its index has been fetched.
pub const PACKAGE_INDEX: &str = "package-index";

impl Ledger {
    pub fn open(state_dir: &Path) -> Self {
        let folder = state_dir.join("owned");
        Self {
            paths: Shelf::open(folder.join("paths")),
            services: Shelf::open(folder.join("services")),
            resources: Shelf::open(folder.join("resources")),
            due: Shelf::open(folder.join("due")),
            pending: Shelf::open(folder.join("pending")),
            remedies: Shelf::open(folder.join("remedies")),
            originals: folder.join("originals"),
        }
    }

    /// Writes what could not be written before. Returns what a person should know about the disk.
    pub fn catch_up(&mut self) -> Option<String> {
        let troubles = [
            self.paths.catch_up(),
            self.services.catch_up(),
            self.resources.catch_up(),
            self.due.catch_up(),
            self.pending.catch_up(),
            self.remedies.catch_up(),
        ];
        troubles.into_iter().flatten().next()
    }

    /// A copy for a dry run to scribble on.
    pub fn sketch(&self) -> Self {
        Self {
            paths: self.paths.sketch(),
            services: self.services.sketch(),
            resources: self.resources.sketch(),
            due: self.due.sketch(),
            pending: self.pending.sketch(),
            remedies: self.remedies.sketch(),
            originals: self.originals.clone(),
        }
    }

    fn original_file(&self, path: &str) -> PathBuf {
        self.originals.join(Digest::of(path.as_bytes()).to_string())
    }

    pub fn keep_original(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        record::write_bytes(&self.original_file(path), bytes)
    }

    /// `None` if the copy is lost or damaged. An error may pass, and is no reason to give it up.
    pub fn original(&self, path: &str, sha256: Digest) -> io::Result<Option<Content>> {
        match fs::read(self.original_file(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok(Some(Content::new(bytes?)).filter(|content| content.digest() == sha256)),
        }
    }

    /// For a file that someone has moved. The old record goes only once the new one is whole.
    pub fn move_path(&mut self, from: &str, to: &str) -> io::Result<()> {
        let Some(owned) = self.paths.get(from).cloned() else { return Ok(()) };
        if let Original::File { sha256, .. } = owned.original
            && let Some(original) = self.original(from, sha256)?.filter(|_| self.paths.durable)
        {
            self.keep_original(to, original.bytes())?;
        }
        self.paths.put(to, owned)?;
        self.forget_path(from);
        Ok(())
    }

    pub fn forget_path(&mut self, path: &str) {
        self.paths.remove(path);
        if self.paths.durable {
            let _ = fs::remove_file(self.original_file(path));
        }
    }

    pub fn treatments(&self) -> Option<&Treatments> {
        self.remedies.get(TREATMENTS)
    }

    /// A full disk may be the very gap that a remedy is for.
    pub fn set_treatments(&mut self, treatments: Treatments) {
        self.remedies.put_anyway(TREATMENTS, treatments);
    }

    pub fn holding(&self, id: &ResourceId) -> Holding {
        self.resources.get(&id.to_string()).map(|owned| owned.holding.clone()).unwrap_or_default()
    }

    /// Must succeed before the change that it describes is made.
    pub fn hold(&mut self, id: &ResourceId, holding: Holding) -> Result<(), String> {
        let key = id.to_string();
        let record = OwnedResource { holding, ..self.resources.get(&key).cloned().unwrap_or_default() };
        self.resources.put(&key, record).map_err(|error| explain("`state_dir`", &error))
    }

    pub fn update_resource(&mut self, id: &ResourceId, update: impl FnOnce(&mut OwnedResource)) {
        let key = id.to_string();
        let mut record = self.resources.get(&key).cloned().unwrap_or_default();
        update(&mut record);
        self.resources.put_anyway(&key, record);
    }

    pub fn update_service(&mut self, name: &str, update: impl FnOnce(&mut OwnedService)) {
        let mut record = self.services.get(name).cloned().unwrap_or_default();
        update(&mut record);
        self.services.put_anyway(name, record);
    }
}
