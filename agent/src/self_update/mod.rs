//! Self-update. The installed program is never replaced: it starts a newer one from `state_dir`, and takes over again if that fails.

mod launcher;
mod updater;

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::Digest;
use trimtab_sys::record::{self, ReadError};

pub use self::{
    launcher::{PROVED, hand_over, launch, relaunch},
    updater::Updater,
};

/// Set for an agent on trial, to the `source` that the agent before it had.
pub const TRIAL: &str = "TRIMTAB_TRIAL";
/// Set for an agent that the installed one has started, to the installed one's path.
const LAUNCHER: &str = "TRIMTAB_LAUNCHER";
const PROGRAM: &str = "trimtab-agent";

/// The installed agent reads what every later one writes here, so this may only gain fields that have a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// The hash of the installed program. When that changes, someone has upgraded it, and the rest is void.
    installed: Option<Digest>,
    /// Each agent goes by the `sha256` of its download.
    current: Option<Digest>,
    previous: Option<Digest>,
    candidate: Option<Candidate>,
    rejected: Option<Rejected>,
    /// How often `current` has been started in one boot without getting far.
    starts: (String, u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Candidate {
    sha256: Digest,
    /// For how long it may try.
    patience: Duration,
    source: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Rejected {
    sha256: Digest,
    /// The rest of a sentence that starts with "it".
    reason: String,
    tries: usize,
}

/// `state_dir/agent`
struct Folder(PathBuf);

impl Folder {
    fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("agent"))
    }

    fn program(&self, sha256: Digest) -> PathBuf {
        self.0.join("programs").join(sha256.to_string()).join(PROGRAM)
    }

    /// Without a sound record, the installed agent runs.
    fn read(&self) -> io::Result<Record> {
        match record::read(&self.0.join("update.json")) {
            Err(ReadError::Io(error)) if error.raw_os_error() != Some(libc::EIO) => Err(error),
            result => Ok(result.ok().flatten().unwrap_or_default()),
        }
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        if *record == self.read()? { Ok(()) } else { record::write(&self.0.join("update.json"), record) }
    }
}

impl Record {
    fn reject(&mut self, sha256: Digest, reason: String) {
        let tries = self
            .rejected
            .as_ref()
            .filter(|earlier| earlier.sha256 == sha256)
            .map_or(0, |earlier| earlier.tries);
        self.rejected = Some(Rejected { sha256, reason, tries: tries + 1 });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_1_record_still_opens() {
        let state_dir =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1-kinds/machine");
        assert_eq!(Folder::new(&state_dir).read().unwrap().rejected.unwrap().reason, "exited with status 1");
    }
}
