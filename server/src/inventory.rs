//! The devices that the repo lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize, Serializer};
use trimtab_fleet::{inventory::Pin, matching::Labels, version::AgentNeed};
use trimtab_protocol::{Digest, report::DeviceKey};

use crate::presence::CachedPresence;

#[derive(Clone, Default, Serialize, Deserialize)]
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
    /// Of the files that list the devices.
    #[serde(default)]
    pub devices_digest: Option<Digest>,
    /// They are stored apart, since most commits leave them as they are.
    #[serde(default, skip_serializing)]
    pub devices: Arc<DeviceList>,
}

/// Sorted by id. A device's place in that order is its position, by which sets of devices name it.
#[derive(Default, Deserialize)]
#[serde(from = "BTreeMap<String, InventoryEntry>")]
pub struct DeviceList {
    entries: Vec<(String, InventoryEntry)>,
    by_label: OnceLock<LabelIndex>,
}

/// By name and value, the devices that have a label.
type LabelIndex = BTreeMap<String, BTreeMap<String, RoaringBitmap>>;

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

impl DeviceList {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The position of the first device whose id is not below `id`.
    pub fn position_from(&self, id: &str) -> u32 {
        self.entries.partition_point(|(own, _)| own.as_str() < id) as u32
    }

    pub fn position(&self, id: &str) -> Option<u32> {
        let position = self.position_from(id);
        self.entries.get(position as usize).filter(|(own, _)| own == id).map(|_| position)
    }

    /// `position` must be from this list.
    pub fn at(&self, position: u32) -> (&str, &InventoryEntry) {
        let (id, entry) = &self.entries[position as usize];
        (id, entry)
    }

    pub fn get(&self, id: &str) -> Option<&InventoryEntry> {
        Some(self.at(self.position(id)?).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &InventoryEntry)> {
        self.entries.iter().map(|(id, entry)| (id, entry))
    }

    pub fn by_label(&self) -> &LabelIndex {
        self.by_label.get_or_init(|| {
            let mut index = BTreeMap::<&String, BTreeMap<&String, RoaringBitmap>>::new();
            for (position, (_, entry)) in (0..).zip(&self.entries) {
                for (name, value) in entry.labels.iter() {
                    index.entry(name).or_default().entry(value).or_default().insert(position);
                }
            }
            let owned = |(value, members): (&String, _)| (value.clone(), members);
            index
                .into_iter()
                .map(|(name, values)| (name.clone(), values.into_iter().map(owned).collect()))
                .collect()
        })
    }

    pub fn with_label(&self, name: &str, value: &str) -> Option<&RoaringBitmap> {
        self.by_label().get(name)?.get(value)
    }
}

impl FromIterator<(String, InventoryEntry)> for DeviceList {
    fn from_iter<I: IntoIterator<Item = (String, InventoryEntry)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Self { entries, by_label: OnceLock::new() }
    }
}

impl From<BTreeMap<String, InventoryEntry>> for DeviceList {
    /// Devices with equal labels come to share them.
    fn from(mut entries: BTreeMap<String, InventoryEntry>) -> Self {
        let mut known = BTreeSet::<Arc<Labels>>::new();
        for InventoryEntry { labels, .. } in entries.values_mut() {
            match known.get(labels) {
                Some(same) => *labels = same.clone(),
                None => drop(known.insert(labels.clone())),
            }
        }
        entries.into_iter().collect()
    }
}

impl Serialize for DeviceList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl Inventory {
    pub fn key_of(&self, id: &str) -> Option<&DeviceKey> {
        self.devices.get(id)?.key.as_ref()
    }
}
