//! The devices that the repo lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{inventory::Pin, matching::Labels, version::AgentNeed};
use trimtab_protocol::report::DeviceKey;

use crate::presence::CachedPresence;

#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    pub name: String,
    pub commit: Option<String>,
    pub subject: String,
    /// The number of its trust policy.
    #[serde(default)]
    pub policy: u32,
    /// How many signers that policy asks for.
    #[serde(default)]
    pub signatures: u32,
    /// The oldest agent that can read the commit. It is not stored, since the first pull reads the commit again.
    #[serde(skip)]
    pub needs_agent: Option<AgentNeed>,
    /// The tasks that its roles declare. They are not stored either.
    #[serde(skip)]
    pub tasks: BTreeSet<String>,
    pub devices: BTreeMap<String, InventoryEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct InventoryEntry {
    #[serde(skip)]
    pub presence: CachedPresence,
    pub labels: Arc<Labels>,
    pub key: Option<DeviceKey>,
    pub retired: bool,
    #[serde(default)]
    pub pin: Option<Pin>,
}

impl Inventory {
    pub fn key_of(&self, id: &str) -> Option<&DeviceKey> {
        self.devices.get(id)?.key.as_ref()
    }
}
