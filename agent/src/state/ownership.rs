//! The records that all kinds share, unless they have a table of their own.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use trimtab_fleet::{
    Digest,
    resource::{ResourceId, Watcher},
    status::Cause,
};

use super::{
    records::{Record, Records},
    stored_id,
};

/// A resource that is or was declared, by its id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnershipRecord {
    /// Its digest when it was last found in sync.
    pub spec: Option<Digest>,
    pub keep: bool,
    #[serde(with = "stored_id")]
    pub watchers: Vec<Watcher>,
    #[serde(rename = "holding")]
    pub details: Details,
}

impl Record for OwnershipRecord {
    const TABLE: &'static str = "resources";

    fn is_newer(name: &str) -> bool {
        stored_id::is_newer(name)
    }
}

/// The part of a record that only its kind understands: what pruning has to undo, and what else must outlast the
/// agent's process. A kind stores an enum whose default variant is `Nothing`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details(Box<RawValue>);

impl Details {
    fn of(details: &impl Serialize) -> Self {
        Self(to_raw_value(details).unwrap_or_default())
    }
}

impl Default for Details {
    fn default() -> Self {
        Self::of(&"nothing")
    }
}

impl PartialEq for Details {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

/// A change that a resource has yet to answer, by that resource's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Due {
    #[serde(with = "stored_id")]
    pub because: ResourceId,
    pub cause: Cause,
    /// The boot in which it happened.
    pub boot: String,
}

impl Record for Due {
    const TABLE: &'static str = "due";

    fn is_newer(name: &str) -> bool {
        stored_id::is_newer(name)
    }
}

impl Records {
    pub fn ownership(&self, id: &ResourceId) -> Option<&OwnershipRecord> {
        self.get(&id.to_string())
    }

    pub fn has_details(&self, id: &ResourceId) -> bool {
        self.ownership(id).is_some_and(|record| record.details != Details::default())
    }

    pub fn details<T: DeserializeOwned + Default>(&self, id: &ResourceId) -> Result<T, String> {
        let details = self.ownership(id).map(|record| serde_json::from_str(record.details.0.get()));
        details.unwrap_or_else(|| Ok(T::default())).map_err(|_| "its record is from a newer agent".into())
    }

    /// Must succeed before the change that it describes is made.
    pub fn put_details(&mut self, id: &ResourceId, details: &impl Serialize) -> Result<(), String> {
        self.put(&id.to_string(), self.with_details(id, Details::of(details)))
    }

    /// As [`Records::put_anyway`].
    pub fn note_details(&mut self, id: &ResourceId, details: &impl Serialize) {
        self.put_anyway(&id.to_string(), self.with_details(id, Details::of(details)));
    }

    fn with_details(&self, id: &ResourceId, details: Details) -> OwnershipRecord {
        OwnershipRecord { details, ..self.ownership(id).cloned().unwrap_or_default() }
    }

    pub fn due(&self, id: &ResourceId) -> Option<&Due> {
        self.get(&id.to_string())
    }

    pub fn clear_due(&mut self, id: &ResourceId) {
        self.remove::<Due>(&id.to_string());
    }
}
