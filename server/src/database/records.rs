//! What the server must still know after a restart: the inventory, the rollout, enrolments and alerts.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use trimtab_fleet::{
    Digest,
    report::Enrolment,
    rollout::{Release, Rollout},
};

use super::{Database, sql::Json};
use crate::{alerts::Sent, follow::Inventory};

const VERDICTS: &str = "verdicts";

impl Database {
    /// For a table of a key and a body.
    fn put(&mut self, table: &str, column: &str, key: &str, body: &impl Serialize) -> Result<()> {
        let query = format!(
            "INSERT INTO {table} VALUES ($1, $2) ON CONFLICT ({column}) DO UPDATE SET body = excluded.body"
        );
        self.sql.change(&query, &cells![key, serde_json::to_string(body)?]).map(drop)
    }

    /// One of the small values that all servers of a database have in common.
    pub fn shared<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.sql.body("SELECT body FROM shared WHERE name = $1", &cells![name])
    }

    pub fn share(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.put("shared", "name", name, value)
    }

    pub fn inventory(&mut self, fleet: Digest) -> Result<Option<Inventory>> {
        self.sql.body("SELECT body FROM inventory WHERE fleet = $1", &cells![fleet.to_string()])
    }

    pub fn set_inventory(&mut self, fleet: Digest, inventory: &Inventory) -> Result<()> {
        self.put("inventory", "fleet", &fleet.to_string(), inventory)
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
        let stored =
            self.sql.body("SELECT body FROM rollouts WHERE fleet = $1", &cells![fleet.to_string()])?;
        stored
            .and_then(|stored| Rollout::restore(stored, &releases))
            .map(|rollout| self.with_verdicts(rollout))
            .transpose()
    }

    pub fn with_verdicts(&mut self, rollout: Rollout) -> Result<Rollout> {
        Ok(rollout.with_verdicts(self.shared(VERDICTS)?.unwrap_or_default()))
    }

    pub fn set_verdicts(&mut self, rollout: &Rollout) -> Result<()> {
        self.share(VERDICTS, &rollout.verdicts())
    }

    pub fn set_rollout(
        &mut self,
        fleet: Digest,
        rollout: &Rollout,
        notes: &[String],
        now: i64,
    ) -> Result<()> {
        self.put("rollouts", "fleet", &fleet.to_string(), &rollout.stored())?;
        let (stored, releases) =
            (self.sql.column::<String>("SELECT hash FROM releases", &[])?, rollout.releases());
        for release in releases.iter().filter(|release| !stored.contains(&release.commit)) {
            self.put("releases", "hash", &release.commit, release)?;
        }
        for hash in stored.into_iter().filter(|hash| releases.iter().all(|release| release.commit != *hash)) {
            self.sql.change("DELETE FROM releases WHERE hash = $1", &cells![hash])?;
        }
        let rows: Vec<_> = notes.iter().map(|text| cells![now, text.as_str()]).collect();
        self.sql.insert_all("INSERT INTO notes (time, text) VALUES {}", &rows)
    }

    /// With when each first and last asked, by device.
    pub fn enrolments(&mut self) -> Result<Vec<(Enrolment, i64, i64)>> {
        let rows = self.sql.rows("SELECT body, first, last FROM enrolments ORDER BY device, first", &[])?;
        Ok(rows.into_iter().map(|(Json(enrolment), first, last)| (enrolment, first, last)).collect())
    }

    /// False if it is new, and there are `most` already, or `most_each` for its device.
    pub fn add_enrolment(
        &mut self,
        enrolment: &Enrolment,
        now: i64,
        most: u32,
        most_each: u32,
    ) -> Result<bool> {
        let insert = "INSERT INTO enrolments SELECT $1, $2, $3, $3, $4
            WHERE EXISTS (SELECT 1 FROM enrolments WHERE device = $1 AND key = $2)
               OR ((SELECT count(*) FROM enrolments) < $5 AND (SELECT count(*) FROM enrolments WHERE device = $1) < $6)
            ON CONFLICT (device, key) DO UPDATE SET last = $3, body = $4";
        let (key, body) = (String::from(enrolment.key.clone()), serde_json::to_string(enrolment)?);
        Ok(self.sql.change(insert, &cells![enrolment.device.as_str(), key, now, body, most, most_each])? > 0)
    }

    /// Without `key`, all of that device's. Returns how many there were.
    pub fn remove_enrolments(&mut self, device: &str, key: Option<String>) -> Result<u64> {
        self.sql.change(
            "DELETE FROM enrolments WHERE device = $1 AND $2 IN ('', key)",
            &cells![device, key.unwrap_or_default()],
        )
    }

    pub fn alerts(&mut self) -> Result<BTreeMap<String, Sent>> {
        let rows = self.sql.rows("SELECT cause, body FROM alerts", &[])?;
        Ok(rows.into_iter().map(|(cause, Json(sent))| (cause, sent)).collect())
    }

    pub fn set_alerts(&mut self, alerts: &BTreeMap<String, Sent>) -> Result<()> {
        self.sql.change("DELETE FROM alerts", &[])?;
        alerts.iter().try_for_each(|(cause, sent)| self.put("alerts", "cause", cause, sent))
    }
}
