//! Approvals, what has come of them, and the model's advice.

use std::collections::BTreeMap;

use serde::Deserialize;
use trimtab_protocol::{
    api::{Advice, Approval, TrackRecord},
    report::{EventKind, Outcome, RemedyStep},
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

/// By gap, and then by remedy.
pub type TrackRecords = BTreeMap<String, BTreeMap<String, TrackRecord>>;

#[derive(Deserialize)]
struct OutcomeRow {
    gap: String,
    remedy: String,
    helped: u32,
    tried: u32,
}

impl Connection {
    pub fn track_records(&mut self) -> Result<TrackRecords> {
        let mut records = TrackRecords::new();
        for OutcomeRow { gap, remedy, helped, tried } in
            self.sql.rows("SELECT gap, remedy, helped, tried FROM remedy_outcomes", &[])?
        {
            records.entry(gap).or_default().insert(remedy, TrackRecord { helped, tried });
        }
        Ok(records)
    }

    /// What a task has printed. Only the timeline has it, so that it takes no memory.
    pub fn task_output(&mut self, device: &str, step: &RemedyStep) -> Result<Option<String>> {
        let query = "SELECT body FROM events WHERE device = $1 AND id = $2";
        Ok(match self.sql.body(query, &cells![device, step.event_id()])? {
            Some(EventKind::Task(step)) => step.output,
            _ => None,
        })
    }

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
            let (id, body) = (step.event_id(), serde_json::to_string(&EventKind::from(step.clone()))?);
            Ok(cells![device.as_str(), id, now, false, body])
        };
        let add = "INSERT INTO events (device, id, time, local_drift, body) VALUES {} ON CONFLICT DO NOTHING";
        self.sql.insert_all(add, &approvals.iter().map(row).collect::<Result<Vec<_>>>()?)
    }

    /// For approvals that have just changed. It counts the remedies among them that have had their try.
    pub fn count_outcomes(&mut self, approvals: &[Approval], now: i64) -> Result<()> {
        let count = "INSERT INTO remedy_outcomes VALUES ($1, $2, $3, 1, $4) ON CONFLICT (gap, remedy)
            DO UPDATE SET helped = remedy_outcomes.helped + $3, tried = remedy_outcomes.tried + 1, time = $4";
        for Approval { gap, step, .. } in approvals.iter().filter(|own| own.step.task().is_none()) {
            if matches!(step.outcome, Outcome::Helped | Outcome::NoEffect | Outcome::Failed) {
                let helped = i64::from(step.outcome == Outcome::Helped);
                self.sql.change(count, &cells![gap.as_str(), step.remedy.as_str(), helped, now])?;
            }
        }
        Ok(())
    }

    pub fn set_advice(&mut self, gap: &str, advice: &Advice, seen: i64) -> Result<()> {
        let store =
            "INSERT INTO advice VALUES ($1, $2, $3) ON CONFLICT (gap) DO UPDATE SET seen = $2, body = $3";
        self.sql.change(store, &cells![gap, seen, serde_json::to_string(advice)?]).map(drop)
    }
}
