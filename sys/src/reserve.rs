//! Space that is set aside, so that a small commit can still be stored and applied on a full disk.
//!
//! Whatever has filled the disk would take freed blocks at once. So the reserve is a folder of allocated files and
//! empty folders, its parts, and a write that finds the disk full takes one over by renaming it.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::{
        fd::BorrowedFd,
        unix::fs::{DirBuilderExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use rustix::{
    fs::{FallocateFlags, fallocate, fstat, stat},
    io::Errno,
};

/// No larger file can be written into the reserve.
pub const LARGEST_PART: u64 = 512 << 10;
/// Sizes and counts, in the order in which a small disk gets them. A size of 0 stands for a folder.
const PARTS: [(u64, u32); 4] = [(4 << 10, 96), (0, 16), (64 << 10, 16), (LARGEST_PART, 6)];
/// Of a disk, the reserve takes one byte in this many at most.
const SHARE: u64 = 8;
const OPEN_FOR: Duration = Duration::from_secs(600);
/// How many parts one new name may cost.
const TRIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    size: u64,
    number: u32,
}

impl Part {
    fn all() -> impl Iterator<Item = Self> {
        PARTS.into_iter().flat_map(|(size, count)| (0..count).map(move |number| Self { size, number }))
    }

    /// The parts of a whole reserve on a disk of that size.
    pub fn for_disk(bytes: u64) -> Vec<Self> {
        let mut total = 0;
        let fits = |part: &Self| {
            total += part.bytes();
            total <= bytes / SHARE
        };
        Self::all().take_while(fits).collect()
    }

    /// What it takes on the disk.
    pub fn bytes(self) -> u64 {
        self.size.max(4 << 10)
    }

    fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}-{}", self.size, self.number))
    }

    pub fn is_in(self, folder: &Path) -> bool {
        fs::symlink_metadata(self.path(folder)).is_ok_and(|found| found.len() >= self.size)
    }

    pub fn make_in(self, folder: &Path) -> io::Result<()> {
        let _turn = lock();
        if self.size == 0 {
            return DirBuilder::new().mode(0o700).create(self.path(folder));
        }
        let path = self.path(folder);
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        let made = match fallocate(&file, FallocateFlags::empty(), 0, self.size) {
            Err(Errno::OPNOTSUPP) => file.write_all(&noise(self.size)),
            result => result.map_err(Into::into),
        };
        made.inspect_err(|_| drop(fs::remove_file(&path)))
    }
}

/// Zeros would take no room on a file system that compresses.
fn noise(bytes: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| (state >> 56) as u8).take(bytes as usize).collect()
}

pub(crate) struct Reserve {
    folder: Option<PathBuf>,
    open_until: Option<Instant>,
}

/// Held while a part is made or moved.
pub(crate) fn lock() -> MutexGuard<'static, Reserve> {
    static RESERVE: Mutex<Reserve> = Mutex::new(Reserve { folder: None, open_until: None });
    RESERVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Lets this process draw on the parts in `folder`. Without that, a full disk is just an error.
pub fn draw_from(folder: &Path) {
    lock().folder = Some(folder.into());
}

/// A commit is arriving, and may use all that is left. At other times half of the parts are out of reach, so that
/// days of repairs and records on a full disk leave room for the fix.
pub fn open_for_commit() {
    lock().open_until = Some(Instant::now() + OPEN_FOR);
}

impl Reserve {
    fn within_reach(&self, suits: impl Fn(u64) -> bool) -> Option<PathBuf> {
        let (folder, is_open) = (self.folder.as_ref()?, self.open_until > Some(Instant::now()));
        let mut parts = Part::all().filter(|part| suits(part.size) && (is_open || part.number % 2 == 1));
        parts.find(|part| part.is_in(folder)).map(|part| part.path(folder))
    }

    /// The smallest file that holds `bytes`, if the reserve is on the disk of `place`.
    pub(crate) fn file_for(&self, place: BorrowedFd, bytes: u64) -> Option<PathBuf> {
        let part = self.within_reach(|size| size >= bytes.max(1))?;
        (stat(&part).ok()?.st_dev == fstat(place).ok()?.st_dev).then_some(part)
    }
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Makes a spare folder into `folder`, which must not exist.
pub(crate) fn take_folder(folder: &Path) -> bool {
    lock().within_reach(|size| size == 0).is_some_and(|part| fs::rename(part, folder).is_ok())
}

/// For a new name in `place`, which no part can stand in for: while the disk is full, frees a part and tries again.
pub fn with_room<T>(place: BorrowedFd, mut step: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let free = || lock().file_for(place, 1).is_some_and(|part| fs::remove_file(part).is_ok());
    for _ in 0..TRIES {
        match step() {
            Err(error) if is_full(&error) && free() => {}
            result => return result,
        }
    }
    step()
}
