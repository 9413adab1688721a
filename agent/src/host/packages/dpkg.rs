//! What dpkg has installed, read from its own files.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::{Found, Inventory};
use crate::host::{explain, list};

pub const STATUS: &str = "/var/lib/dpkg/status";
/// Numbered changes that dpkg has not merged into [`STATUS`] yet.
const JOURNAL: &str = "/var/lib/dpkg/updates";
const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

/// Inode, size and time of last change.
type Stamp = (u64, u64, i64, i64);

/// The last reading, which holds until one of its files changes.
#[derive(Default)]
pub struct Database(Vec<Stamp>, Arc<Inventory>);

impl Database {
    pub fn read(&mut self) -> Result<Arc<Inventory>, String> {
        let entries = list(Path::new(JOURNAL)).map_err(|error| explain(JOURNAL, &error))?.into_iter();
        let numbered =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
        let mut files: Vec<PathBuf> = numbered.map(|entry| entry.path()).collect();
        files.sort();
        files.insert(0, STATUS.into());
        let stamp =
            |file: &PathBuf| fs::metadata(file).ok().map(|m| (m.ino(), m.len(), m.ctime(), m.ctime_nsec()));
        let stamps: Vec<_> = files.iter().filter_map(stamp).collect();
        if stamps != self.0 || stamps.is_empty() {
            let mut entries = Entries::new();
            for file in &files {
                match parse(file, &mut entries) {
                    // dpkg has merged it just now.
                    Err(error) if error.kind() == io::ErrorKind::NotFound && file != Path::new(STATUS) => {}
                    result => result.map_err(|error| explain(STATUS, &error))?,
                }
            }
            *self = Self(stamps, Arc::new(inventory(entries, files.len() > 1)));
        }
        Ok(self.1.clone())
    }

    /// The architecture of dpkg itself, which a name without one stands for.
    fn native(entries: &Entries) -> String {
        entries.keys().find(|(name, _)| name == "dpkg").map(|(_, arch)| arch.clone()).unwrap_or_default()
    }
}

/// The state and the version, by name and architecture.
type Entries = BTreeMap<(String, String), (String, String)>;

fn parse(file: &Path, entries: &mut Entries) -> io::Result<()> {
    let mut fields: [String; 4] = Default::default();
    for line in BufReader::new(File::open(file)?).split(b'\n').chain([Ok(Vec::new())]) {
        let line = line?;
        if line.is_empty() {
            let [name, arch, status, version] = std::mem::take(&mut fields);
            let state = if status.contains("reinstreq") {
                "half-installed"
            } else {
                status.rsplit(' ').next().unwrap_or("")
            };
            entries.insert((name, arch), (state.into(), version));
        }
        for (key, field) in ["Package:", "Architecture:", "Status:", "Version:"].iter().zip(&mut fields) {
            if let Some(value) = line.strip_prefix(key.as_bytes()) {
                *field = String::from_utf8_lossy(value).trim().into();
            }
        }
    }
    Ok(())
}

fn inventory(entries: Entries, unfinished: bool) -> Inventory {
    let native = Database::native(&entries);
    let there = entries
        .into_iter()
        .filter(|(_, (state, _))| !matches!(state.as_str(), "" | "not-installed" | "config-files"));
    let mut packages = BTreeMap::new();
    for ((name, arch), (state, version)) in there {
        let found = Found { version, flaw: Some(state).filter(|state| state != "installed") };
        if arch == native || arch == "all" {
            packages.insert(name.clone(), found.clone());
        }
        packages.insert(format!("{name}:{}", if arch == "all" { &native } else { &arch }), found);
    }
    Inventory { packages, unfinished }
}

/// Only asks. A lock is never taken from its holder, nor its file removed.
pub fn lock_holder() -> Option<String> {
    LOCKS.iter().find_map(|path| {
        let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()??;
        let name = lock.pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok());
        Some(format!("{} holds {path}", name.as_deref().map_or("another program", str::trim)))
    })
}
