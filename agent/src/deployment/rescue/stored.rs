//! What the search for a lost link keeps on disk.

use std::{collections::BTreeSet, io, path::Path, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trimtab_fleet::{Digest, resource::ResourceId};
use trimtab_sys::record;

use super::search::Search;
use crate::{deployment::stopwatch::Stopwatch, host::fault_point, state::stored_id};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The last state that had a link after a boot, and its commit.
    pub booted: Option<(Digest, String)>,
    /// The device has followed another state since, and not everything comes back with a revert.
    pub has_strayed: bool,
    /// The boot and the uptime of the last change for a commit's sake.
    pub changed: (String, Duration),
    /// A boot, or an agent with a new agent.toml, has begun on another state than the booted one, and the home state has had no link since.
    pub doubts_boot: bool,
    /// The services that have started since the link last worked, as of the first attempt.
    #[serde(with = "stored_id")]
    pub started: BTreeSet<ResourceId>,
    pub search: Option<Search>,
    #[serde(with = "stored_id")]
    pub tried: BTreeSet<ResourceId>,
    /// What the home state has for the resources of the attempt in force, as one digest.
    pub replaced: Option<Digest>,
    /// For how long polls have been failing under an attempt that is kept.
    pub silence: Option<Stopwatch>,
}

/// A value, and how it is on disk.
pub struct Stored<T> {
    pub value: T,
    pub written: T,
}

impl<T: Clone + Default + PartialEq + Serialize + DeserializeOwned> Stored<T> {
    pub fn read(file: &Path, damage: &mut Vec<String>) -> Self {
        let value = record::read(file).inspect_err(|error| damage.push(format!("{error}: check the card")));
        let value: T = value.ok().flatten().unwrap_or_default();
        Self { written: value.clone(), value }
    }

    pub fn write(&mut self, file: &Path) -> io::Result<()> {
        if self.value != self.written {
            fault_point().and_then(|()| record::write(file, &self.value))?;
            self.written = self.value.clone();
        }
        Ok(())
    }
}
