//! The disk that holds `state_dir`: its reserve, and whether it can still be written.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::fs::{Access, access, statvfs};
use trimtab_sys::{
    fault, record,
    reserve::{self, Part},
};

use super::records::unrecorded;

const RESERVE: &str = "reserve";
/// A card that has failed once is likely to fail again, so the warning outlasts the next good write.
const REMEMBERED: Duration = Duration::from_secs(86_400);

pub struct Card {
    state_dir: PathBuf,
    /// When the reserve's folder had last changed, the last time that it was found whole.
    whole_at: Option<SystemTime>,
}

/// Lets the writes of this process fall back on the reserve. Only for the agent that holds the lock.
pub fn use_reserve(state_dir: &Path) {
    reserve::draw_from(&state_dir.join(RESERVE));
}

impl Card {
    pub fn new(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.into(), whole_at: None }
    }

    /// Called at the start of each turn of `run` and `once`. Returns what a person should know.
    ///
    /// While all is well it makes two system calls, and writes nothing.
    pub fn tend(&mut self) -> Vec<String> {
        let mut warnings = Vec::new();
        match self.check_writable() {
            Err(error) => {
                warnings.push(format!("no commit or record can be stored, since {}", unrecorded(&error)))
            }
            // The simulation's disk is full only in pretence, and the reserve is one for the whole process.
            Ok(()) if cfg!(test) => {}
            Ok(()) => warnings.extend(self.restore_reserve().err().map(|error| {
                format!(
                    "the reserve that lets a fix arrive on a full disk is not whole, since {}",
                    unrecorded(&error)
                )
            })),
        }
        let fault = fault::last().filter(|fault| !fault.is_read_only && fault.at.elapsed() < REMEMBERED);
        warnings.extend(
            fault.map(|fault| {
                format!("the disk of `state_dir` is failing ({}): replace the card", fault.what)
            }),
        );
        warnings
    }

    fn check_writable(&self) -> io::Result<()> {
        access(&self.state_dir, Access::WRITE_OK)?;
        // After an error, ext4 may refuse writes although its mount still allows them.
        if fault::last().is_some_and(|fault| fault.is_read_only) {
            let probe = self.state_dir.join("probe");
            record::write_bytes(&probe, b"").and_then(|()| record::remove(&probe))?;
        }
        Ok(())
    }

    fn restore_reserve(&mut self) -> io::Result<()> {
        let folder = self.state_dir.join(RESERVE);
        let changed = fs::metadata(&folder).and_then(|found| found.modified()).ok();
        if changed.is_some() && changed == self.whole_at {
            return Ok(());
        }
        record::make_folder(&folder)?;
        let disk = statvfs(&folder)?;
        let parts = Part::for_disk(disk.f_blocks.saturating_mul(disk.f_frsize));
        // As much again stays free, for what a fix needs and cannot take from the reserve, such as a restart.
        let whole = parts.iter().map(|part| part.bytes()).sum();
        let mut spare = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(whole);
        for part in parts.into_iter().filter(|part| !part.is_in(&folder)) {
            spare = spare.checked_sub(part.bytes()).ok_or(io::ErrorKind::StorageFull)?;
            part.make_in(&folder).inspect_err(|error| fault::note(&folder, error))?;
        }
        self.whole_at = changed;
        Ok(())
    }
}
