//! The inventory, the rollout with its releases, and the rollout's log.

use std::sync::Arc;

use trimtab_fleet::rollout::{Release, Rollout};
use trimtab_protocol::{Digest, api::Note};

use super::{
    Result,
    connection::{Connection, Transaction},
};
use crate::inventory::Inventory;

impl Connection {
    pub fn inventory(&mut self, fleet: Digest) -> Result<Option<Inventory>> {
        self.sql.body("SELECT body FROM inventory WHERE fleet = $1", &cells![fleet.to_string()])
    }

    /// The releases of `known` are not read again.
    pub fn rollout(&mut self, fleet: Digest, known: Option<&Rollout>) -> Result<Option<Rollout>> {
        let mut releases: Vec<_> = known.iter().flat_map(|known| known.releases()).cloned().collect();
        for hash in self.sql.column::<String>("SELECT hash FROM releases", &[])? {
            if !releases.iter().any(|release| release.commit == hash) {
                releases.extend(
                    self.sql
                        .body::<Arc<Release>>("SELECT body FROM releases WHERE hash = $1", &cells![hash])?,
                );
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
            self.sql.put("releases", "hash", &release.commit, release)?;
        }
        for hash in stored.into_iter().filter(|hash| releases.iter().all(|release| release.commit != *hash)) {
            self.sql.change("DELETE FROM releases WHERE hash = $1", &cells![hash])?;
        }
        let rows: Vec<_> = notes.iter().map(|text| cells![now, text.as_str()]).collect();
        self.sql.insert_all("INSERT INTO notes (time, text) VALUES {}", &rows)
    }
}
