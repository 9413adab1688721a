//! The hashes of files that have not changed, so that a pass need not read them again.
//!
//! A file's *stamp* is its inode, size, mtime and ctime. The same stamp does not prove the same content: an edit in the
//! clock's same tick leaves it as it is, and so does a second write through `mmap` before the first has reached the disk.
//! Both happen only soon after the stamp has changed. So a hash is trusted only for as long as the stamp had lasted
//! when the hash was taken. That is measured in uptime, and no timestamp is ever compared with a clock.

use std::{collections::HashMap, fs::File, io, time::Duration};

use rustix::fs::{self as sys, AtFlags, Stat};
use trimtab_fleet::Digest;

use super::{
    entry::{Body, Node, hash},
    root::Root,
};

/// Longer than a tick of any file system.
const RACY: Duration = Duration::from_secs(3);
/// With the wait for the next pass, this stays under an hour for every `interval` that does.
const LONGEST: Duration = Duration::from_mins(25);

/// ext2 to ext4, XFS, Btrfs, F2FS, UBIFS and overlayfs. Others are always hashed: FAT has no ctime, tmpfs notes
/// no write through `mmap`, and what is on sysfs, FUSE or a network changes without this kernel's help.
const STAMPING: [u32; 6] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x2405_1905, 0x794c_7630];

#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp {
    size: i64,
    times: [i64; 4],
}

/// The numbers of a file system and of a file in it.
type Inode = (u64, u64);

// The types of these fields differ from one processor to the next.
#[allow(clippy::unnecessary_cast)]
fn identify(stat: &Stat) -> (Inode, Stamp) {
    let times =
        [stat.st_mtime as i64, stat.st_mtime_nsec as i64, stat.st_ctime as i64, stat.st_ctime_nsec as i64];
    ((stat.st_dev as u64, stat.st_ino as u64), Stamp { size: stat.st_size as i64, times })
}

struct Known {
    stamp: Stamp,
    digest: Digest,
    /// The uptime at which it was first seen with this stamp and this digest.
    since: Duration,
    trusted_until: Duration,
    is_used: bool,
}

#[derive(Default)]
pub struct Hashes(HashMap<Inode, Known>);

impl Hashes {
    /// As [`Root::observe`], for a `path` that has no link above it. `now` is the uptime.
    pub fn observe(&mut self, root: &Root, path: &str, now: Duration) -> io::Result<Node> {
        if let Ok(stat) = sys::statat(sys::CWD, root.outside(path), AtFlags::SYMLINK_NOFOLLOW)
            && let Some(digest) = self.trusted(identify(&stat), now)
        {
            return Ok(Node::file(&stat, Body::Hashed(digest)));
        }
        root.find(path)?.map_or(Ok(Node::Absent), |entry| entry.observe_with(|file| self.hash(file, now)))
    }

    fn trusted(&mut self, (inode, stamp): (Inode, Stamp), now: Duration) -> Option<Digest> {
        let known =
            self.0.get_mut(&inode).filter(|known| known.stamp == stamp && now < known.trusted_until)?;
        known.is_used = true;
        Some(known.digest)
    }

    fn hash(&mut self, file: &File, now: Duration) -> io::Result<Digest> {
        // The stamp comes first, so that a change in between outdates it.
        let (identity, digest) = (identify(&sys::fstat(file)?), hash(file)?);
        if sys::fstatfs(file).is_ok_and(|system| STAMPING.contains(&(system.f_type as u32))) {
            self.note(identity, digest, now);
        }
        Ok(digest)
    }

    fn note(&mut self, (inode, stamp): (Inode, Stamp), digest: Digest, now: Duration) {
        let same = self.0.get(&inode).filter(|known| (known.stamp, known.digest) == (stamp, digest));
        let since = same.map_or(now, |known| known.since);
        let trusted_until = now + now.saturating_sub(since + RACY).min(LONGEST);
        self.0.insert(inode, Known { stamp, digest, since, trusted_until, is_used: true });
    }

    /// Has every file hashed at its next observation.
    pub fn distrust(&mut self) {
        self.0.values_mut().for_each(|known| known.trusted_until = Duration::ZERO);
    }

    /// Forgets the files that have not been observed since the last sweep.
    pub fn sweep(&mut self) {
        self.0.retain(|_, known| std::mem::take(&mut known.is_used));
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    const FILE: (Inode, Stamp) = ((1, 1), Stamp { size: 1, times: [0; 4] });

    /// The seconds at which a file whose stamp never changes is hashed, if there is a pass at each of `passes`.
    fn hashed_at(passes: impl Iterator<Item = u64>, content: impl Fn(u64) -> u8) -> Vec<u64> {
        let mut hashes = Hashes::default();
        let is_hashed = |second: &u64| {
            let now = Duration::from_secs(*second);
            let is_due = hashes.trusted(FILE, now).is_none();
            if is_due {
                hashes.note(FILE, Digest::of(&[content(*second)]), now);
            }
            hashes.sweep();
            is_due
        };
        passes.filter(is_hashed).collect()
    }

    #[test]
    fn no_hash_is_trusted_in_the_tick_of_its_stamp_and_an_edit_that_leaves_no_trace_starts_the_count_again() {
        assert_eq!(hashed_at(0..30, |_| 0), [0, 1, 2, 3, 4, 5, 7, 11, 19]);
        assert_eq!(hashed_at(0..18, |second| u8::from(second >= 9))[7..], [11, 12, 13, 14, 15, 16]);
    }

    #[test]
    fn every_file_is_hashed_within_an_hour_at_any_interval() {
        for interval in [1, 30, 600, 1499, 1500, 1501, 3599] {
            let times = hashed_at((0..86_400).step_by(interval), |_| 0);
            assert!(times.windows(2).all(|pair| pair[1] - pair[0] < 3600), "{interval}");
            assert!(times.len() < 80 && times[times.len() - 1] > 86_400 - 3600, "{interval}");
        }
    }

    #[test]
    fn a_change_to_any_part_of_the_stamp_ends_the_trust() {
        let (mut hashes, (inode, stamp), now) = (Hashes::default(), FILE, Duration::from_secs(60));
        [Duration::ZERO, now].into_iter().for_each(|now| hashes.note(FILE, Digest::of(b""), now));
        let times = (0..4).map(|part| std::array::from_fn(|index| i64::from(index == part)));
        let others = times.map(|times| (inode, Stamp { times, ..stamp }));
        for other in others.chain([((1, 2), stamp), ((2, 1), stamp), (inode, Stamp { size: 2, ..stamp })]) {
            assert_eq!(hashes.trusted(other, now), None);
        }
        assert!(hashes.trusted(FILE, now).is_some());
        hashes.distrust();
        assert_eq!(hashes.trusted(FILE, now), None);
    }

    #[test]
    fn a_file_whose_stamp_says_nothing_is_never_remembered() {
        let (mut hashes, root) = (Hashes::default(), Root::new(Path::new("/")));
        let in_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        for path in [Path::new("/proc/uptime"), &fs::canonicalize(in_memory.path()).unwrap()] {
            let found = hashes.observe(&root, path.to_str().unwrap(), Duration::ZERO).unwrap();
            assert!(matches!(found, Node::File { body: Body::Hashed(_), .. }) && hashes.0.is_empty());
        }
    }
}
