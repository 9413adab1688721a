//! How many bytes and how much time one pull may take.

use std::{
    cell::Cell,
    path::Path,
    time::{Duration, Instant},
};

use tokio::runtime::Handle;
use trimtab_fleet::limits::{FETCH_BYTES, MIB};
use trimtab_sys::{reserve, web::Busy};

use crate::PullError;

/// Silence for this long ends a pull before its deadline.
const STALL: Duration = Duration::from_secs(60);
const LEAST_ROOM: u64 = reserve::LARGEST_PART / 2;

pub struct Budget {
    timeout: Duration,
    deadline: Instant,
    /// What the cache's disk can spare, if that is less than a pull may bring.
    room: Cell<Option<u64>>,
    /// How many times a device's limits hold.
    factor: u32,
    is_advancing: Cell<bool>,
    spent: Cell<u64>,
    excuse: Cell<Option<Excuse>>,
}

/// A cause of failure that says nothing against the link or the credentials.
#[derive(Clone, Copy)]
pub enum Excuse {
    Busy(Busy),
    /// This machine killed ssh, or had no memory to start it.
    Starved,
}

impl Budget {
    pub fn new(timeout: Duration, disk: &Path, factor: u32) -> Self {
        let budget = Self {
            timeout,
            deadline: Instant::now() + timeout,
            room: Cell::new(None),
            factor,
            is_advancing: Cell::new(false),
            spent: Cell::new(0),
            excuse: Cell::new(None),
        };
        budget.measure(disk);
        budget
    }

    /// A pull may take half of the free space, so that no host can fill the disk even for a moment.
    /// A small one is always tried, since the reserve may hold it.
    pub fn measure(&self, disk: &Path) {
        let free = rustix::fs::statvfs(disk).ok().filter(|disk| disk.f_blocks > 0);
        let room = free.map(|disk| (disk.f_bavail.saturating_mul(disk.f_frsize) / 2).max(LEAST_ROOM));
        self.room.set(room.filter(|room| *room < self.most_bytes()));
    }

    /// Whether files may have to come out of the reserve, which has few.
    pub fn is_disk_full(&self) -> bool {
        self.room.get() == Some(LEAST_ROOM)
    }

    pub fn factor(&self) -> u32 {
        self.factor
    }

    pub fn most_bytes(&self) -> u64 {
        FETCH_BYTES * u64::from(self.factor)
    }

    /// Notes that the pull ends only because it was cut off, and has got further.
    pub fn note_advance(&self) {
        self.is_advancing.set(true);
    }

    pub fn is_advancing(&self) -> bool {
        self.is_advancing.get()
    }

    pub fn excuse(&self, excuse: Excuse) {
        self.excuse.set(Some(excuse));
    }

    pub fn take_excuse(&self) -> Option<Excuse> {
        self.excuse.take()
    }

    pub fn spend(&self, bytes: usize) -> Result<(), PullError> {
        self.spent.set(self.spent.get() + bytes as u64);
        if self.spent.get() > self.most_bytes() {
            let limit = self.most_bytes() / MIB;
            return Err(PullError::Refused(format!(
                "the fetch is over the limit of {limit} MiB: take large files out of the repo"
            )));
        }
        self.check_time()
    }

    pub fn spent(&self) -> u64 {
        self.spent.get()
    }

    /// Fails if `bytes` on disk would be more than it can spare.
    pub fn check_room(&self, bytes: u64) -> Result<(), PullError> {
        match self.room.get().filter(|room| bytes > *room) {
            Some(room) => Err(PullError::Unreachable(format!(
                "the fetch needs more than the {} KiB that the disk can spare: free some space",
                room >> 10
            ))),
            None => Ok(()),
        }
    }

    pub fn check_time(&self) -> Result<(), PullError> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        let seconds = self.timeout.as_secs_f32();
        Err(PullError::Unreachable(format!(
            "the fetch passed its deadline of {seconds} s: check the link, or raise `fetch_timeout`"
        )))
    }

    /// Blocks on one step of network work, within the deadline.
    pub fn wait<T>(&self, runtime: &Handle, step: impl Future<Output = T>) -> Result<T, PullError> {
        let limit = self.deadline.saturating_duration_since(Instant::now()).min(STALL);
        runtime.block_on(async { tokio::time::timeout(limit, step).await }).or_else(|_| {
            self.check_time()?;
            Err(PullError::Unreachable(format!(
                "the host sent nothing for {} s: check the link",
                STALL.as_secs()
            )))
        })
    }
}
