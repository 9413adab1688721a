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

/// The fields `Status`, `Version` and `Provides`, by name and architecture.
type Entries = BTreeMap<(String, String), [String; 3]>;

fn parse(file: &Path, entries: &mut Entries) -> io::Result<()> {
    let mut fields: [String; 5] = Default::default();
    for line in BufReader::new(File::open(file)?).split(b'\n').chain([Ok(Vec::new())]) {
        let line = line?;
        if line.is_empty() {
            let [name, arch, rest @ ..] = std::mem::take(&mut fields);
            entries.insert((name, arch), rest);
        }
        for (key, field) in
            ["Package:", "Architecture:", "Status:", "Version:", "Provides:"].iter().zip(&mut fields)
        {
            if let Some(value) = line.strip_prefix(key.as_bytes()) {
                *field = String::from_utf8_lossy(value).trim().into();
            }
        }
    }
    Ok(())
}

fn inventory(entries: Entries, unfinished: bool) -> Inventory {
    let native = Database::native(&entries);
    let (mut packages, mut provided) = (BTreeMap::new(), Vec::new());
    for ((name, arch), [status, version, provides]) in entries {
        let flaw = match status.rsplit(' ').next().unwrap_or("") {
            _ if status.contains("reinstreq") => Some("half-installed".into()),
            "" | "not-installed" | "config-files" => continue,
            state => (state != "installed").then(|| state.into()),
        };
        let found = Found { version, flaw, is_held: status.starts_with("hold") };
        if arch == native || arch == "all" {
            for entry in provides.split(',').filter(|_| found.flaw.is_none()) {
                let mut words =
                    entry.split([' ', '(', '=', ')']).filter(|word| !word.is_empty()).map(String::from);
                provided.extend(words.next().map(|other| (other, name.clone(), words.next())));
            }
            packages.insert(name.clone(), found.clone());
        }
        packages.insert(format!("{name}:{}", if arch == "all" { &native } else { &arch }), found);
    }
    Inventory { packages, provided, unfinished }
}

/// The program that holds the lock at `path`. A lock is never taken from its holder, nor its file removed.
fn holder(path: &str) -> Option<String> {
    let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()??;
    let name = lock.pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/comm")).ok());
    Some(name.as_deref().map_or("another program", str::trim).into())
}

pub fn lock_holder() -> Option<String> {
    LOCKS.iter().find_map(|path| Some(format!("{} holds {path}", holder(path)?)))
}

/// Whether a transaction is open. It may run dpkg several times, or not yet.
pub fn is_locked() -> bool {
    holder(LOCKS[0]).is_some()
}

pub fn is_running() -> bool {
    holder(LOCKS[1]).is_some_and(|program| program == "dpkg")
}
