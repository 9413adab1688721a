//! What has drifted and what was done, a line each, in two files of bounded size.
//!
//! It is the device's own history, and what is left to deliver after an outage.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use trimtab_fleet::report::{Event, Happening};
use trimtab_sys::{fault, record};

use crate::host::{boot_id, if_exists, uptime};

const FILE_BYTES: u64 = 256 << 10;
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    format: u32,
    pub id: String,
    boot: String,
    /// In seconds. For an entry that was read back, it counts from the present boot, and may be negative.
    uptime: i64,
    /// In seconds since 1970, if that was known.
    time: Option<i64>,
    #[serde(flatten)]
    happening: Happening,
}

fn seconds_up() -> i64 {
    uptime().as_secs().try_into().unwrap_or(0)
}

impl Entry {
    pub fn new(id: String, now: Option<Timestamp>, happening: Happening) -> Self {
        Self {
            format: FORMAT,
            id,
            boot: boot_id(),
            uptime: seconds_up(),
            time: now.map(Timestamp::as_second),
            happening,
        }
    }

    pub fn event(&self) -> Event {
        let age_seconds = seconds_up().saturating_sub(self.uptime).max(0).try_into().unwrap_or(u32::MAX);
        Event { id: self.id.clone(), age_seconds, happening: self.happening.clone() }
    }
}

#[derive(Clone)]
pub struct Journal(PathBuf);

impl Journal {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("history"))
    }

    pub fn append(&self, entries: &[Entry]) -> io::Result<()> {
        self.write(entries).inspect_err(|error| fault::note(&self.0, error))
    }

    fn write(&self, entries: &[Entry]) -> io::Result<()> {
        let path = self.0.join("newer.jsonl");
        record::make_folder(&self.0)?;
        for entries in entries.chunks(100) {
            if fs::metadata(&path).is_ok_and(|file| file.len() > FILE_BYTES) {
                fs::rename(&path, self.0.join("older.jsonl"))?;
            }
            let mut file = File::options().read(true).append(true).create(true).mode(0o600).open(&path)?;
            // A line that a power cut has torn must not take the next one with it.
            let (size, mut last) = (file.metadata()?.len(), [b'\n']);
            let _ = size.checked_sub(1).map(|end| file.read_exact_at(&mut last, end));
            let mut lines = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
            for entry in entries {
                serde_json::to_writer(&mut lines, entry)?;
                lines.push(b'\n');
            }
            file.write_all(&lines)?;
            file.sync_data()?;
            if size == 0 {
                File::open(&self.0)?.sync_all()?;
            }
        }
        Ok(())
    }

    /// Oldest first. Without a clock, the time for which the device was off counts as none.
    pub fn read(&self, now: Option<Timestamp>) -> io::Result<Vec<Entry>> {
        let read = |name| if_exists(fs::read(self.0.join(name))).map(Option::unwrap_or_default);
        let bytes = [read("older.jsonl")?, read("newer.jsonl")?].join(&b'\n');
        let mut entries: Vec<Entry> =
            bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let (present, mut boot, mut shift) = (boot_id(), boot_id(), 0i64);
        for entry in entries.iter_mut().rev() {
            if entry.boot != boot {
                (boot, shift) = (entry.boot.clone(), shift.saturating_add(entry.uptime));
            }
            entry.uptime = match entry.time.zip(now).filter(|_| boot != present) {
                Some((then, now)) => seconds_up().saturating_sub(now.as_second().saturating_sub(then)),
                None => entry.uptime.saturating_sub(shift),
            };
        }
        Ok(entries)
    }

    /// What the server has not acknowledged. If the mark is lost that is everything, and the server drops what it has.
    pub fn undelivered(&self, now: Option<Timestamp>) -> io::Result<Vec<Entry>> {
        let (mut entries, mark) =
            (self.read(now)?, record::read::<String>(&self.0.join("delivered.json")).ok().flatten());
        Ok(entries.split_off(
            entries.iter().position(|entry| Some(&entry.id) == mark.as_ref()).map_or(0, |at| at + 1),
        ))
    }

    pub fn mark_delivered(&self, id: &str) {
        let _ = record::write(&self.0.join("delivered.json"), &id);
    }
}
