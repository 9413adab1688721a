//! What the server must still know after a restart: the inventory, the rollout, enrolments and alerts.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use rusqlite::params;
use trimtab_fleet::{
    Digest,
    report::Enrolment,
    rollout::{Release, Rollout},
};

use super::Database;
use crate::{alerts::Sent, follow::Inventory};

impl Database {
    pub fn inventory(&self, fleet: Digest) -> Result<Option<Inventory>> {
        Ok(self.bodies("SELECT body FROM inventory WHERE fleet = ?", [fleet.to_string()])?.pop())
    }

    pub fn set_inventory(&self, fleet: Digest, inventory: &Inventory) -> Result<()> {
        self.0.execute(
            "INSERT OR REPLACE INTO inventory VALUES (?, ?)",
            [fleet.to_string(), serde_json::to_string(inventory)?],
        )?;
        Ok(())
    }

    pub fn rollout(&self, fleet: Digest) -> Result<Option<Rollout>> {
        let releases: Vec<_> =
            self.bodies::<Release>("SELECT body FROM releases", [])?.into_iter().map(Arc::new).collect();
        let stored = self.bodies("SELECT body FROM rollouts WHERE fleet = ?", [fleet.to_string()])?.pop();
        Ok(stored.and_then(|stored| Rollout::restore(stored, &releases)))
    }

    pub fn set_rollout(
        &mut self,
        fleet: Digest,
        rollout: &Rollout,
        notes: &[String],
        now: i64,
    ) -> Result<()> {
        let (transaction, releases) = (self.0.transaction()?, rollout.releases());
        let body = serde_json::to_string(&rollout.stored())?;
        transaction.execute("INSERT OR REPLACE INTO rollouts VALUES (?, ?)", [fleet.to_string(), body])?;
        for release in &releases {
            if !transaction
                .prepare_cached("SELECT 1 FROM releases WHERE hash = ?")?
                .exists([&release.commit])?
            {
                transaction.execute(
                    "INSERT INTO releases VALUES (?, ?)",
                    [&release.commit, &serde_json::to_string(&***release)?],
                )?;
            }
        }
        let live =
            serde_json::to_string(&releases.iter().map(|release| &release.commit).collect::<Vec<_>>())?;
        transaction
            .execute("DELETE FROM releases WHERE hash NOT IN (SELECT value FROM json_each(?))", [live])?;
        for text in notes {
            transaction.execute("INSERT INTO notes (time, text) VALUES (?, ?)", params![now, text])?;
        }
        Ok(transaction.commit()?)
    }

    /// With when each first and last asked, by device.
    pub fn enrolments(&self) -> Result<Vec<(Enrolment, i64, i64)>> {
        self.bodies("SELECT json_array(json(body), first, last) FROM enrolments ORDER BY device, first", [])
    }

    /// False if it is new, and there are `most` already, or `most_each` for its device.
    pub fn add_enrolment(&self, enrolment: &Enrolment, now: i64, most: u32, most_each: u32) -> Result<bool> {
        let insert = "INSERT INTO enrolments SELECT ?1, ?2, ?3, ?3, ?4
            WHERE EXISTS (SELECT 1 FROM enrolments WHERE device = ?1 AND key = ?2)
               OR ((SELECT count(*) FROM enrolments) < ?5 AND (SELECT count(*) FROM enrolments WHERE device = ?1) < ?6)
            ON CONFLICT DO UPDATE SET last = ?3, body = ?4";
        let (key, body) = (String::from(enrolment.key.clone()), serde_json::to_string(enrolment)?);
        Ok(self.0.execute(insert, params![enrolment.device, key, now, body, most, most_each])? > 0)
    }

    /// Without `key`, all of that device's. Returns how many there were.
    pub fn remove_enrolments(&self, device: &str, key: Option<String>) -> Result<usize> {
        Ok(self.0.execute(
            "DELETE FROM enrolments WHERE device = ?1 AND key = coalesce(?2, key)",
            params![device, key],
        )?)
    }

    pub fn alerts(&self) -> Result<BTreeMap<String, Sent>> {
        Ok(self.bodies("SELECT json_array(cause, json(body)) FROM alerts", [])?.into_iter().collect())
    }

    pub fn set_alerts(&mut self, alerts: &BTreeMap<String, Sent>) -> Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute("DELETE FROM alerts", [])?;
        for (cause, sent) in alerts {
            transaction
                .execute("INSERT INTO alerts VALUES (?, ?)", [cause, &serde_json::to_string(sent)?])?;
        }
        Ok(transaction.commit()?)
    }
}
