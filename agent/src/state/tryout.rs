//! The work tree that `trimtab-agent try` has asked the agent to follow for a time, in the place of its commit.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use trimtab_fleet::secrets::Identity;
use trimtab_sys::record::{self, ReadError};

use super::{in_force::InForce, pauses::Pause};
use crate::host::list;

/// What the state has in the place of a commit. The status then has none.
pub const COMMIT: &str = "work-tree";
/// Once the device has settled, `versions` has [`Request::label`] under this name.
pub const VERSION: &str = "try";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// Also the name of the folder that has the tree.
    pub id: String,
    pub stage: Stage,
    /// It runs down as a pause does, and so needs no clock.
    pub timer: Pause,
    /// The ids to leave out.
    pub skipped: Vec<String>,
    /// Made-up values for secrets.
    pub secrets: BTreeMap<String, String>,
    /// It is `--check`, which never reboots.
    pub is_check: bool,
}

/// `--check` installs the packages on their own, so that what they leave behind is not held against the roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Packages,
    Whole,
    BackToPackages,
    Back,
}

fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("try")
}

impl Request {
    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join("requests").join("try.json")
    }

    pub fn label(&self) -> String {
        format!("{}.{}", self.id, self.stage as u8 + 1)
    }

    /// With its timer run down. A damaged request counts as none, so that the device prunes what that has brought.
    pub fn read(state_dir: &Path, now: Option<Timestamp>) -> io::Result<Option<Self>> {
        let mut request = Self::stored(state_dir)?;
        request.iter_mut().for_each(|request| request.run_down(now));
        Ok(request)
    }

    fn stored(state_dir: &Path) -> io::Result<Option<Self>> {
        match record::read(&Self::file(state_dir)) {
            Err(ReadError::Damaged(_)) => Ok(None),
            stored => Ok(stored?),
        }
    }

    fn run_down(&mut self, now: Option<Timestamp>) {
        if self.stage != Stage::Back && !self.timer.run_down(now) {
            self.stage = Stage::Back;
        }
    }

    /// Reads, changes and writes, with nobody else in between. Trees that no request names any more go.
    pub fn change(
        state_dir: &Path,
        now: Option<Timestamp>,
        change: impl FnOnce(Option<Self>) -> io::Result<Option<Self>>,
    ) -> io::Result<Option<Self>> {
        let (file, requests) = (Self::file(state_dir), state_dir.join("requests"));
        record::make_folder(&requests)?;
        let turn = File::open(&requests)?;
        turn.lock()?;
        let (stored, request) = (Self::stored(state_dir)?, change(Self::read(state_dir, now)?)?);
        match &request {
            Some(_) if request == stored => return Ok(request),
            Some(request) => record::write(&file, request)?,
            None => record::remove(&file)?,
        }
        for old in list(&folder(state_dir))? {
            if request.as_ref().is_none_or(|request| old.file_name() != *request.id) {
                let _ = fs::remove_dir_all(old.path());
            }
        }
        Ok(request)
    }

    pub fn save_tree(&self, state_dir: &Path, state: &InForce) -> io::Result<()> {
        state.save(&folder(state_dir).join(&self.id), None)
    }

    pub fn load_tree(&self, state_dir: &Path, identity: &Identity) -> Result<InForce, String> {
        let loaded = InForce::load_with_secrets(&folder(state_dir).join(&self.id), identity, &self.secrets);
        loaded.map_err(|error| error.to_string())?.ok_or_else(|| "it is gone".into())
    }
}
