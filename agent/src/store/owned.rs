//! The records of the ledger: what the agent owns on the device, and what it still has to do about it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{Refresh, ResourceId, Watcher},
    spec::{container::Engine, service::State},
    status::Cause,
};

use crate::{
    host::{custom::Subject, entry::Meta},
    kind::edit::Trace,
};

/// A resource that is neither a path nor a service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedResource {
    /// Its digest when it was last found in sync.
    pub spec: Option<Digest>,
    pub keep: bool,
    pub watchers: Vec<Watcher>,
    pub holding: Holding,
}

/// What pruning has to undo, and what else must outlast the agent's process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holding {
    /// The agent has made nothing.
    #[default]
    Nothing,
    /// It was absent, and the agent installed it.
    Package,
    User {
        created: bool,
        joined: BTreeSet<String>,
    },
    App {
        dir: String,
    },
    /// `pulled` is oldest first.
    Containers {
        engine: Engine,
        pulled: Vec<String>,
    },
    /// `past_return` is set before a step that is not reversible. `failed` holds for one spec.
    Runbook {
        past_return: bool,
        failed: Option<(Digest, String)>,
    },
    /// How many reboots in a row one desired state has brought.
    Reboot {
        state: Digest,
        count: u32,
    },
    /// How many tries of its `heals` a probe has used.
    Ladder {
        spec: Digest,
        climbed: usize,
    },
    Custom(Box<Subject>),
}

/// A change that a `run`, `reboot`, `container` or `compose` has yet to answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Due {
    pub because: ResourceId,
    pub cause: Cause,
    /// The boot in which it happened.
    pub boot: String,
}

/// How much of a path is the agent's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Share {
    #[default]
    Whole,
    /// It is data as soon as it differs from what the agent put there.
    Seed,
    Edit(Trace),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedPath {
    pub resource: ResourceId,
    /// The digest of the resource when it was last worked on. `None` for a parent directory that was implied.
    pub spec: Option<Digest>,
    pub original: Original,
    /// What the agent last put there, to tell a hand edit from its own work.
    pub made: Made,
    pub secret: bool,
    pub keep: bool,
    /// The services to refresh when it is pruned, since the commit that prunes it no longer says.
    pub watchers: Vec<Watcher>,
    #[serde(default)]
    pub share: Share,
}

impl OwnedPath {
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnedService {
    pub spec: Option<Digest>,
    /// It has `command`, so it exists only because of the fleet.
    pub defined: bool,
    pub keep: bool,
    pub masked_by_us: bool,
    /// For a oneshot, the boot in which it last ran.
    pub ran_in: Option<String>,
    pub stale: Option<Stale>,
    #[serde(default)]
    pub found: Option<Found>,
}

/// How a unit was before the agent first touched it, which is what a rollback returns it to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// `None` if there was no such unit.
    pub state: Option<State>,
    pub enabled: bool,
}

/// A run of a service that a change has outdated. It is void once that run is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stale {
    pub invocation: String,
    pub refresh: Refresh,
    pub because: ResourceId,
    pub cause: Cause,
}
