//! Approvals, and the model's advice.

use std::collections::BTreeMap;

use serde::Deserialize;
use trimtab_protocol::{
    api::{Advice, Approval},
    report::EventKind,
};

use super::{
    Result,
    connection::{Connection, Transaction},
    value::{Json, json},
};

#[derive(Deserialize)]
pub struct AdviceRow {
    gap: String,
    #[serde(rename = "body", deserialize_with = "json")]
    pub advice: Advice,
    /// When the gap was last seen open.
    pub seen: i64,
}

impl Connection {
    pub fn approvals(&mut self) -> Result<Vec<Approval>> {
        Ok(self
            .sql
            .column("SELECT body FROM approvals", &[])?
            .into_iter()
            .map(|Json(approval)| approval)
            .collect())
    }

    /// By gap.
    pub fn advice(&mut self) -> Result<BTreeMap<String, AdviceRow>> {
        let rows: Vec<AdviceRow> = self.sql.rows("SELECT gap, body, seen FROM advice", &[])?;
        Ok(rows.into_iter().map(|row| (row.gap.clone(), row)).collect())
    }
}

impl Transaction<'_> {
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
                serde_json::to_string(&EventKind::Remedy(step.clone()))?,
            );
            Ok(cells![device.as_str(), id, now, false, body])
        };
        let add = "INSERT INTO events (device, id, time, local_drift, body) VALUES {} ON CONFLICT DO NOTHING";
        self.sql.insert_all(add, &approvals.iter().map(row).collect::<Result<Vec<_>>>()?)
    }

    pub fn set_advice(&mut self, gap: &str, advice: &Advice, seen: i64) -> Result<()> {
        let store =
            "INSERT INTO advice VALUES ($1, $2, $3) ON CONFLICT (gap) DO UPDATE SET seen = $2, body = $3";
        self.sql.change(store, &cells![gap, seen, serde_json::to_string(advice)?]).map(drop)
    }
}
