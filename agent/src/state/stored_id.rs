//! Resource ids inside records, written so that agent 0.1.0 can read them.
//!
//! That agent takes over again after a failed update, and drops a whole record in which one id has a kind that
//! it does not know. So such an id is stored as the id of a file that no device has. Use `#[serde(with = …)]`.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use trimtab_fleet::resource::{Refresh, ResourceId, Watcher};

/// The kinds that agent 0.1.0 knows. This list never grows.
const FIRST_KINDS: [&str; 14] = [
    "app",
    "compose",
    "container",
    "custom",
    "dir",
    "file",
    "link",
    "package",
    "probe",
    "reboot",
    "run",
    "runbook",
    "service",
    "user",
];
const DISGUISE: &str = "file:/.trimtab-id/";

/// Whether `id` has a kind that came after agent 0.1.0.
pub fn is_newer(id: &str) -> bool {
    id.split_once(':').is_some_and(|(kind, _)| !FIRST_KINDS.contains(&kind))
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Stored(ResourceId);

impl From<Stored> for String {
    fn from(Stored(id): Stored) -> Self {
        let id = id.to_string();
        if is_newer(&id) { format!("{DISGUISE}{}", id.replace('%', "%25").replace('/', "%2F")) } else { id }
    }
}

impl TryFrom<String> for Stored {
    type Error = String;

    /// An id whose kind is too new for this agent as well stays in its disguise.
    fn try_from(text: String) -> Result<Self, String> {
        let real = text.strip_prefix(DISGUISE).map(|id| id.replace("%2F", "/").replace("%25", "%"));
        real.and_then(|id| id.parse().ok()).map_or_else(|| text.parse(), Ok).map(Self)
    }
}

/// A field that holds ids.
pub trait Ids {
    type Stored: Serialize + for<'de> Deserialize<'de>;
    fn to_stored(&self) -> Self::Stored;
    fn from_stored(stored: Self::Stored) -> Self;
}

impl Ids for ResourceId {
    type Stored = Stored;

    fn to_stored(&self) -> Stored {
        Stored(self.clone())
    }

    fn from_stored(stored: Stored) -> Self {
        stored.0
    }
}

impl Ids for Option<ResourceId> {
    type Stored = Option<Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.clone().map(Stored)
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.map(Ids::from_stored)
    }
}

impl Ids for Vec<Option<ResourceId>> {
    type Stored = Vec<Option<Stored>>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(Ids::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(Ids::from_stored).collect()
    }
}

impl Ids for BTreeSet<ResourceId> {
    type Stored = Vec<Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(Ids::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(Ids::from_stored).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct StoredWatcher {
    #[serde(alias = "service")]
    id: Stored,
    refresh: Refresh,
}

impl Ids for Vec<Watcher> {
    type Stored = Vec<StoredWatcher>;

    fn to_stored(&self) -> Self::Stored {
        self.iter()
            .map(|Watcher { id, refresh }| StoredWatcher { id: id.to_stored(), refresh: *refresh })
            .collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(|StoredWatcher { id, refresh }| Watcher { id: id.0, refresh }).collect()
    }
}

pub fn serialize<T: Ids, S: Serializer>(ids: &T, serializer: S) -> Result<S::Ok, S::Error> {
    ids.to_stored().serialize(serializer)
}

pub fn deserialize<'de, T: Ids, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Stored::deserialize(deserializer).map(T::from_stored)
}
