//! Approvals, and the model's advice.

use std::collections::BTreeMap;

use anyhow::Result;
use trimtab_fleet::report::Happening;

use super::{Database, sql::Json};
use crate::{
    adviser::Advice,
    approval::{self, Approval},
};

/// In seconds. A gap that has been closed for longer is a new one when it comes back.
const ADVICE_KEPT: i64 = 86_400;

impl Database {
    pub fn approvals(&mut self) -> Result<Vec<Approval>> {
        Ok(self
            .sql
            .column("SELECT body FROM approvals", &[])?
            .into_iter()
            .map(|Json(approval)| approval)
            .collect())
    }

    pub fn set_approvals(&mut self, approvals: &[Approval]) -> Result<()> {
        let row = |own: &Approval| {
            Ok(cells![own.device.as_str(), own.step.resource.as_str(), own.time, serde_json::to_string(own)?])
        };
        let store = "INSERT INTO approvals VALUES {} ON CONFLICT (device, resource) DO UPDATE SET time = excluded.time, body = excluded.body";
        self.sql.insert_all(store, &approvals.iter().map(row).collect::<Result<Vec<_>>>()?)
    }

    /// Puts where each stands into its device's timeline.
    pub fn add_steps(&mut self, approvals: &[Approval], now: i64) -> Result<()> {
        let row = |Approval { device, step, .. }: &Approval| {
            let (id, body) = (
                format!("{} {}", step.approval, step.outcome.as_str()),
                serde_json::to_string(&Happening::Remedy(step.clone()))?,
            );
            Ok(cells![device.as_str(), id, now, false, body])
        };
        let add = "INSERT INTO events (device, id, time, local_drift, body) VALUES {} ON CONFLICT DO NOTHING";
        self.sql.insert_all(add, &approvals.iter().map(row).collect::<Result<Vec<_>>>()?)
    }

    /// By gap, with when that was last seen open.
    pub fn advice(&mut self) -> Result<BTreeMap<String, (Advice, i64)>> {
        let rows = self.sql.rows("SELECT gap, body, seen FROM advice", &[])?;
        Ok(rows.into_iter().map(|(gap, Json(advice), seen)| (gap, (advice, seen))).collect())
    }

    pub fn set_advice(&mut self, gap: &str, advice: &Advice, seen: i64) -> Result<()> {
        let store =
            "INSERT INTO advice VALUES ($1, $2, $3) ON CONFLICT (gap) DO UPDATE SET seen = $2, body = $3";
        self.sql.change(store, &cells![gap, seen, serde_json::to_string(advice)?]).map(drop)
    }

    pub(super) fn expire_remedies(&mut self, now: i64) -> Result<()> {
        self.sql.change("DELETE FROM approvals WHERE time < $1", &cells![now - approval::KEPT])?;
        self.sql.change("DELETE FROM advice WHERE seen < $1", &cells![now - ADVICE_KEPT]).map(drop)
    }
}
