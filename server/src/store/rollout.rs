//! The inventory, the rollout with its releases, and the rollout's log.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trimtab_fleet::{
    rollout::{Placement, Placements, Release, Rollout},
    wave::Rule,
};
use trimtab_protocol::{Digest, api::Note};

use super::{
    Result,
    connection::{Connection, Transaction},
};
use crate::inventory::Inventory;

/// Up to version 5, a release has its `devices` by id.
#[derive(Serialize, Deserialize)]
struct StoredRelease {
    commit: String,
    subject: String,
    waves: Vec<Rule>,
    #[serde(default, skip_serializing)]
    devices: BTreeMap<String, Placement>,
    #[serde(default)]
    placements: Placements,
}

impl From<&Release> for StoredRelease {
    fn from(Release { commit, subject, waves, devices }: &Release) -> Self {
        let placements = devices.iter().map(|(id, placement)| (id.as_str(), placement.clone())).collect();
        Self {
            commit: commit.clone(),
            subject: subject.clone(),
            waves: waves.clone(),
            devices: BTreeMap::new(),
            placements,
        }
    }
}

impl From<StoredRelease> for Release {
    fn from(StoredRelease { commit, subject, waves, devices, placements }: StoredRelease) -> Self {
        Self { commit, subject, waves, devices: devices.into_iter().chain(placements.iter()).collect() }
    }
}

/// Up to version 5, the devices are in the fleet's own row.
fn devices_key(fleet: Digest) -> String {
    format!("{fleet}/devices")
}

impl Connection {
    pub fn inventory(&mut self, fleet: Digest) -> Result<Option<Inventory>> {
        let Some(mut inventory) = self.inventory_row::<Inventory>(fleet.to_string())? else {
            return Ok(None);
        };
        if inventory.devices_digest.is_some() {
            let Some(devices) = self.inventory_row(devices_key(fleet))? else { return Ok(None) };
            inventory.devices = devices;
        }
        Ok(Some(inventory))
    }

    fn inventory_row<T: DeserializeOwned>(&mut self, key: String) -> Result<Option<T>> {
        self.sql.body("SELECT body FROM inventory WHERE fleet = $1", &cells![key])
    }

    /// The releases of `known` are not read again.
    pub fn rollout(&mut self, fleet: Digest, known: Option<&Rollout>) -> Result<Option<Rollout>> {
        let mut releases: Vec<_> = known.iter().flat_map(|known| known.releases()).cloned().collect();
        for hash in self.sql.column::<String>("SELECT hash FROM releases", &[])? {
            if !releases.iter().any(|release| release.commit == hash) {
                let stored = self
                    .sql
                    .body::<StoredRelease>("SELECT body FROM releases WHERE hash = $1", &cells![hash])?;
                releases.extend(stored.map(|stored| Arc::new(stored.into())));
            }
        }
        let query = "SELECT body FROM rollouts WHERE fleet = $1";
        let Some(stored) = self.sql.body(query, &cells![fleet.to_string()])? else { return Ok(None) };
        let Some(rollout) = Rollout::restore(stored, &releases) else {
            tracing::warn!(
                "the stored rollout has lost its tip, so it is rebuilt, and any hold on it has ended"
            );
            return Ok(None);
        };
        Ok(Some(rollout.with_verdicts(self.verdicts()?)))
    }

    /// Newest first.
    pub fn notes(&mut self, limit: u32) -> Result<Vec<Note>> {
        self.sql.rows("SELECT time, text FROM notes ORDER BY number DESC LIMIT $1", &cells![limit])
    }
}

impl Transaction<'_> {
    pub fn set_inventory(&mut self, fleet: Digest, inventory: &Inventory) -> Result<()> {
        let stored =
            self.inventory_row::<Inventory>(fleet.to_string())?.and_then(|stored| stored.devices_digest);
        if stored != inventory.devices_digest {
            self.sql.put("inventory", "fleet", &devices_key(fleet), &inventory.devices)?;
        }
        self.sql.put("inventory", "fleet", &fleet.to_string(), inventory)
    }

    pub fn set_rollout(
        &mut self,
        fleet: Digest,
        rollout: &Rollout,
        notes: &[String],
        now: i64,
    ) -> Result<()> {
        self.sql.put("rollouts", "fleet", &fleet.to_string(), &rollout.stored())?;
        let (stored, releases) =
            (self.sql.column::<String>("SELECT hash FROM releases", &[])?, rollout.releases());
        for release in releases.iter().filter(|release| !stored.contains(&release.commit)) {
            self.sql.put("releases", "hash", &release.commit, &StoredRelease::from(&***release))?;
        }
        for hash in stored.into_iter().filter(|hash| releases.iter().all(|release| release.commit != *hash)) {
            self.sql.change("DELETE FROM releases WHERE hash = $1", &cells![hash])?;
        }
        let rows: Vec<_> = notes.iter().map(|text| cells![now, text.as_str()]).collect();
        self.sql.insert_all("INSERT INTO notes (time, text) VALUES {}", &rows)
    }
}
