//! Pauses, and requests for a new budget: what `pause` and `resume` leave for the agent.
//!
//! A pause runs down by uptime, so that it ends on a device without a clock. Where the time is known,
//! it also runs down while the device is off.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use trimtab_fleet::{duration::roughly, resource::ResourceId, spec::path::is_below};
use trimtab_sys::record::{self, ReadError};

use super::stored_id;
use crate::host::{boot_id, uptime};

/// How much of its time a pause can win back by a power cut.
const CHECKPOINT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pause {
    /// `None` for the whole device.
    #[serde(with = "stored_id")]
    pub resource: Option<ResourceId>,
    pub reason: String,
    /// As it was asked for.
    length: Duration,
    /// What was left of it at the uptime `at` of `boot`.
    left: Duration,
    boot: String,
    at: Duration,
    /// In seconds since 1970.
    ends: Option<i64>,
}

impl Pause {
    pub fn new(
        resource: Option<ResourceId>,
        length: Duration,
        reason: String,
        now: Option<Timestamp>,
    ) -> Self {
        let ends = now
            .and_then(|now| now.checked_add(length + Duration::from_secs(1)).ok())
            .map(Timestamp::as_second);
        Self { resource, reason, length, left: length, boot: boot_id(), at: uptime(), ends }
    }

    /// A directory's pause covers what is in it. `None` stands for the whole device.
    pub fn covers(&self, id: Option<&ResourceId>) -> bool {
        self.resource.as_ref().is_none_or(|paused| {
            id.is_some_and(|id| {
                id == paused
                    || id.path().zip(paused.path()).is_some_and(|(path, folder)| is_below(path, folder))
            })
        })
    }

    /// The uptime at which it ends.
    pub fn until(&self) -> Duration {
        self.at + self.left
    }

    pub fn length(&self) -> Duration {
        self.length
    }

    /// Returns whether it still lasts.
    pub fn run_down(&mut self, now: Option<Timestamp>) -> bool {
        let (boot, at) = (boot_id(), uptime());
        if self.boot != boot {
            // Every boot takes something off, so that no pause lasts for ever on a device that keeps losing power.
            (self.boot, self.at, self.left) =
                (boot, at, self.left.saturating_sub((CHECKPOINT / 2).min(self.length / 10)));
        } else if at >= self.at + CHECKPOINT {
            (self.left, self.at) = (self.until().saturating_sub(at), at);
        }
        at < self.until() && self.ends.zip(now).is_none_or(|(ends, now)| now.as_second() < ends)
    }

    /// It leaves out the time that is left, which would make news of every pass.
    pub fn describe(&self) -> String {
        let reason = if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) };
        format!("paused for {}{reason}", roughly(self.length))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requests {
    pub pauses: Vec<Pause>,
    /// `None` stands for every resource.
    #[serde(with = "stored_id")]
    pub resets: Vec<Option<ResourceId>>,
}

impl Requests {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("requests").join("pauses.json")
    }

    /// `None` if the file is damaged.
    fn stored(state_dir: &Path) -> io::Result<Option<Self>> {
        match record::read(&Self::file(state_dir)) {
            Err(ReadError::Damaged(_)) => Ok(None),
            stored => Ok(Some(stored?.unwrap_or_default())),
        }
    }

    /// The pauses that have not run out. It writes nothing.
    pub fn read(state_dir: &Path, now: Option<Timestamp>) -> io::Result<Self> {
        let mut requests = Self::stored(state_dir)?.unwrap_or_default();
        requests.run_down(now);
        Ok(requests)
    }

    /// Reads, changes and writes, with nobody else in between. A damaged file counts as empty.
    pub fn change<T>(
        state_dir: &Path,
        now: Option<Timestamp>,
        change: impl FnOnce(&mut Self) -> T,
    ) -> io::Result<T> {
        let (file, folder) = (Self::file(state_dir), state_dir.join("requests"));
        record::make_folder(&folder)?;
        let turn = File::open(&folder)?;
        turn.lock()?;
        let stored = Self::stored(state_dir)?;
        let mut requests = stored.clone().unwrap_or_default();
        requests.run_down(now);
        let result = change(&mut requests);
        match stored {
            Some(stored) if stored == requests => {}
            _ if requests == Self::default() => record::remove(&file)?,
            _ => record::write(&file, &requests)?,
        }
        Ok(result)
    }

    fn run_down(&mut self, now: Option<Timestamp>) {
        self.pauses.retain_mut(|pause| pause.run_down(now));
    }
}
