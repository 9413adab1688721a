//! The trust floor on disk: the furthest commit that was verified, below which no host may take the device.

use std::{fmt::Display, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use trimtab_fleet::trust::Floor;
use trimtab_sys::record::{self, ReadError};

use super::Follower;
use crate::PullError;

/// How many pulls fail for a floor that cannot be read, before it counts as lost.
/// A passing fault must not lower the floor, and a lasting one must not keep every new commit out.
const READ_TRIES: u8 = 5;

#[derive(Serialize, Deserialize)]
struct StoredFloor {
    branch: String,
    #[serde(flatten)]
    floor: Floor,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    taken: Option<Floor>,
}

impl Follower {
    /// Kept twice: losing the floor would let a host roll a device back.
    fn floor_file(&self) -> PathBuf {
        self.folder.join("floor.json")
    }

    /// Counts failed reads across restarts, for an agent that is started anew for each pull.
    fn failures_file(&self) -> PathBuf {
        self.folder.join("floor-failures.json")
    }

    /// Fails only if the floor may be whole, and a later read may work.
    pub(super) fn read_floor(&mut self) -> io::Result<()> {
        match record::read_twice::<StoredFloor>(&self.floor_file()) {
            Ok(stored) => {
                if let Some(stored) = stored.filter(|stored| stored.floor.fleet == self.anchor.fleet) {
                    self.moved = stored.branch != self.anchor.branch;
                    (self.floor, self.taken) = (Some(stored.floor), stored.taken.filter(|_| !self.moved));
                }
            }
            Err(ReadError::Io(error)) => return Err(error),
            Err(error) => warn_of_loss(&error),
        }
        self.floor_failures = None;
        let _ = record::remove(&self.failures_file());
        Ok(())
    }

    /// Reads the floor, unless that is done. No tip may be verified while this fails.
    pub(super) fn load_floor(&mut self) -> Result<(), PullError> {
        let Some(own_failures) = self.floor_failures else { return Ok(()) };
        let Err(error) = self.read_floor() else { return Ok(()) };
        // The count may be as unreadable as the floor. This process's own then has to do.
        let failures = own_failures.max(record::read(&self.failures_file()).ok().flatten().unwrap_or(0));
        if failures >= READ_TRIES {
            warn_of_loss(&error);
            self.floor_failures = None;
            return Ok(());
        }
        self.floor_failures = Some(failures + 1);
        if self.durable {
            let _ = record::write(&self.failures_file(), &(failures + 1));
        }
        Err(PullError::Unreachable(format!(
            "cannot read the trust floor {} ({error}): check the disk, and the file's owner",
            self.floor_file().display()
        )))
    }

    pub(super) fn store(&self, floor: &Floor, taken: Option<&Floor>) -> Result<(), PullError> {
        if !self.durable {
            return Ok(());
        }
        let stored =
            StoredFloor { branch: self.anchor.branch.clone(), floor: floor.clone(), taken: taken.cloned() };
        let path = self.floor_file();
        record::write_twice(&path, &stored).map_err(|error| PullError::disk(&path, error))
    }

    pub(super) fn raise(&mut self, floor: Floor) -> Result<(), PullError> {
        if self.moved || self.floor.as_ref() != Some(&floor) {
            self.store(&floor, self.taken.as_ref())?;
        }
        (self.floor, self.moved, self.floor_failures) = (Some(floor), false, None);
        self.refusals.clear();
        Ok(())
    }
}

fn warn_of_loss(error: &dyn Display) {
    tracing::warn!("the trust floor is lost, and trust starts again from the fleet ID: {error}");
}

#[cfg(test)]
mod tests {
    use std::fs;

    use trimtab_fleet::{Digest, trust::Anchor};

    use super::*;

    /// A follower that has stored a floor, and was started again while both copies could not be read.
    fn with_unreadable_floor(folder: &std::path::Path) -> (Follower, Floor) {
        let fleet = Digest::of(b"fleet");
        let anchor = Anchor { fleet, branch: "main".into(), min_policy: 0 };
        let floor = Floor {
            fleet,
            policy: 3,
            policy_hash: fleet,
            epoch: 1,
            commit: "c".repeat(40),
            substance: fleet,
        };
        Follower::open(folder, anchor.clone()).adopt(floor.clone()).unwrap();
        fs::rename(folder.join("floor.json"), folder.join("whole")).unwrap();
        fs::remove_file(folder.join("floor.json.copy")).unwrap();
        // Reading a folder fails for root too.
        fs::create_dir(folder.join("floor.json")).unwrap();
        (Follower::open(folder, anchor), floor)
    }

    #[test]
    fn a_floor_that_cannot_be_read_stops_the_pull_and_is_read_again() {
        let folder = tempfile::tempdir().unwrap();
        let (mut follower, floor) = with_unreadable_floor(folder.path());
        let error = follower.import(&folder.path().join("bundle"), None).unwrap_err();
        assert!(error.to_string().starts_with("cannot read the trust floor"), "{error}");
        fs::rename(folder.path().join("whole"), folder.path().join("floor.json.copy")).unwrap();
        assert_eq!((follower.load_floor(), follower.floor()), (Ok(()), Some(&floor)));
    }

    #[test]
    fn a_floor_that_stays_unreadable_counts_as_lost_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let (mut follower, _) = with_unreadable_floor(folder.path());
        let failures = (0..10).filter(|_| follower.load_floor().is_err()).count();
        assert_eq!((failures, follower.floor()), (READ_TRIES.into(), None));
    }

    #[test]
    fn failed_reads_add_up_across_restarts_until_one_works() {
        let folder = tempfile::tempdir().unwrap();
        let anchor = with_unreadable_floor(folder.path()).0.anchor;
        let fails = || Follower::open(folder.path(), anchor.clone()).load_floor().is_err();
        assert!(fails() && fails());
        fs::copy(folder.path().join("whole"), folder.path().join("floor.json.copy")).unwrap();
        assert!(!fails());
        fs::remove_file(folder.path().join("floor.json.copy")).unwrap();
        assert_eq!((0..10).filter(|_| fails()).count(), usize::from(READ_TRIES));
    }
}
