//! The history of each device's vitals: the last that it has sent in each hour.

use std::collections::BTreeMap;

use trimtab_protocol::{api::VitalSample, vitals::Vitals};

use super::{
    Result,
    connection::{Connection, Transaction},
    value::Json,
};
use crate::clock::HOUR;

pub const VITALS_DAYS: i64 = 30;

fn oldest_hour(now: i64) -> i64 {
    now / HOUR - VITALS_DAYS * 24
}

impl Transaction<'_> {
    pub fn add_vitals(&mut self, device: &str, vitals: &Vitals, time: i64) -> Result<()> {
        let values: BTreeMap<_, _> = vitals.values().into_iter().collect();
        let body = serde_json::to_string(&VitalSample { time, values })?;
        let store =
            "INSERT INTO vitals VALUES ($1, $2, $3) ON CONFLICT (device, hour) DO UPDATE SET body = $3";
        self.sql.change(store, &cells![device, time / HOUR, body])?;
        self.sql
            .change("DELETE FROM vitals WHERE device = $1 AND hour < $2", &cells![device, oldest_hour(time)])
            .map(drop)
    }
}

impl Connection {
    /// Oldest first.
    pub fn vitals(&mut self, device: &str, now: i64) -> Result<Vec<VitalSample>> {
        let query = "SELECT body FROM vitals WHERE device = $1 AND hour >= $2 ORDER BY hour";
        Ok(self
            .sql
            .column(query, &cells![device, oldest_hour(now)])?
            .into_iter()
            .map(|Json(sample)| sample)
            .collect())
    }
}
