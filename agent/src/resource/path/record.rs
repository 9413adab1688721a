//! The record of a path: whose it is, what was there before, and what the agent has put there.

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{ResourceId, Watcher},
};

use super::{access::Wanted, parts::Traces};
use crate::{
    host::entry::{Extras, Meta},
    state::{
        records::{Record, Records, unrecorded},
        stored_id,
    },
};

/// How much of a path is the agent's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    #[default]
    Whole,
    /// It is data as soon as it differs from what the agent put there.
    Seed,
    Edit(Traces),
}

/// By where the path really is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathRecord {
    #[serde(with = "stored_id")]
    pub resource: ResourceId,
    /// The digest of the resource when it was last worked on. `None` for a parent directory that was implied.
    pub spec: Option<Digest>,
    pub original: Original,
    /// What the agent last put there, to tell a hand edit from its own work.
    pub made: Made,
    pub secret: bool,
    pub keep: bool,
    /// What to trigger when it is pruned, since the commit that prunes it no longer says.
    #[serde(with = "stored_id")]
    pub watchers: Vec<Watcher>,
    #[serde(default)]
    pub share: Share,
    /// Of the original. Agent 0.1.0 has not kept them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extras: Option<Extras>,
    /// Each of mode, owner and group that a commit has declared.
    #[serde(default, skip_serializing_if = "Wanted::is_empty")]
    pub declared: Wanted,
}

impl Record for PathRecord {
    const TABLE: &'static str = "paths";
}

impl PathRecord {
    pub fn trace(&self) -> Option<&Traces> {
        if let Share::Edit(trace) = &self.share { Some(trace) } else { None }
    }

    /// What takes back the declared mode and owner of a file that is not all the agent's.
    pub fn former_access(&self) -> Wanted {
        self.extras.as_ref().map(|extras| self.declared.as_in(extras.meta)).unwrap_or_default()
    }

    /// A directory that the agent created, and so must stay on record while anything is inside it.
    pub fn is_own_dir(&self) -> bool {
        self.made == Made::Dir && !matches!(self.original, Original::Dir { .. } | Original::Untouched)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Original {
    /// It was as wanted, and the agent has never changed it.
    Untouched,
    Nothing,
    File {
        sha256: Digest,
        meta: Meta,
    },
    Dir {
        meta: Meta,
    },
    Link {
        target: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Made {
    Nothing,
    File(Digest),
    Dir,
    Link,
}

pub fn forget(records: &mut Records, path: &str) {
    records.remove::<PathRecord>(path);
    // A record that comes back without its copy would let the next takeover destroy the original.
    if !records.is_on_disk::<PathRecord>(path) {
        records.remove_original(path);
    }
}

pub fn rename(records: &mut Records, from: &str, to: &str) -> Result<(), String> {
    let Some(record) = records.get::<PathRecord>(from).cloned() else { return Ok(()) };
    if let Original::File { sha256, .. } = record.original
        && let Some(original) = records.original(from, sha256).map_err(|error| unrecorded(&error))?
    {
        records.keep_original(to, &original)?;
    }
    records.put(to, record)?;
    forget(records, from);
    Ok(())
}
