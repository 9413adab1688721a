//! What the agent keeps in `state_dir`. Each file is synced before anything relies on it.

pub mod card;
pub mod content;
pub mod in_force;
pub mod journal;
pub mod ownership;
pub mod pauses;
pub mod records;
pub mod remedies;
pub mod saved;
pub mod slots;
pub mod starts;
pub mod stored_id;
pub mod tryout;

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use trimtab_fleet::Digest;
use trimtab_sys::record;

/// An agent that was killed a moment ago may not have let go yet.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// Held by `run` and `once`. It dies with its process.
pub struct Lock(#[allow(dead_code)] File);

impl Lock {
    pub fn take(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join("lock");
        // Opened for reading where it exists, so that an agent on a read-only disk still starts.
        let file =
            File::open(&path).or_else(|_| record::make_folder(state_dir).and_then(|()| File::create(&path)));
        let file = file.with_context(|| {
            format!("cannot use {} (run as root, or set `state_dir`)", state_dir.display())
        })?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::WouldBlock) if started.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                Err(TryLockError::WouldBlock) => {
                    bail!(
                        "another agent is using {}: ask it with `trimtab-agent status`, or stop it first",
                        state_dir.display()
                    )
                }
                Err(TryLockError::Error(error)) => {
                    return Err(error).with_context(|| format!("cannot lock {}", path.display()));
                }
            }
        }
    }
}

/// Removes the entries of `folder` that `keep` does not claim. What fails is tried again next time.
pub fn sweep(folder: &Path, keep: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !keep(&entry.file_name().to_string_lossy()) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

/// As [`sweep`], for a folder whose entries are named after digests.
pub fn sweep_digests(folder: &Path, needed: &BTreeSet<Digest>) {
    sweep(folder, |name| {
        name.split('.')
            .next()
            .and_then(|stem| stem.parse().ok())
            .is_some_and(|digest| needed.contains(&digest))
    });
}
