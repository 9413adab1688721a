//! Each device's last report, what heartbeats have changed since, and the data that it has used.

use serde::Deserialize;
use trimtab_protocol::{api::DailyUsage, report::Report};

use super::{
    Result,
    connection::{Connection, Transaction},
    value::json,
};
use crate::clock::DAY;

#[derive(Deserialize)]
pub struct ReportRow {
    #[serde(deserialize_with = "json")]
    pub report: Report,
    /// When the report itself came.
    pub reported: i64,
    /// When it was last known to hold.
    pub received: i64,
    pub soaked_ms: u64,
}

/// What heartbeats have changed of one device.
pub struct HeartbeatRow {
    pub device: String,
    pub received: i64,
    pub soaked_ms: i64,
    /// Used since the last such row.
    pub bytes: i64,
}

impl Connection {
    pub fn last_reports(&mut self) -> Result<Vec<ReportRow>> {
        let query = "SELECT body AS report, reports.received AS reported, coalesce(pulses.received, reports.received) AS received,
            coalesce(soaked_ms, 0) AS soaked_ms FROM reports LEFT JOIN pulses USING (device)";
        self.sql.rows(query, &[])
    }

    /// The days of the last `days` that have any, oldest first.
    pub fn usage(&mut self, device: &str, now: i64, days: i64) -> Result<Vec<DailyUsage>> {
        let query =
            "SELECT day * 86400 AS day, bytes FROM usage WHERE device = $1 AND day > $2 ORDER BY usage.day";
        self.sql.rows(query, &cells![device, now / DAY - days])
    }
}

impl Transaction<'_> {
    pub fn set_report(&mut self, report: &Report, received: i64) -> Result<()> {
        let device = report.status.device.as_str();
        let store = "INSERT INTO reports VALUES ($1, $2, $3) ON CONFLICT (device) DO UPDATE SET received = $2, body = $3";
        self.sql.change(store, &cells![device, received, serde_json::to_string(report)?])?;
        // Its soak time may be that of another state. The next flush stores the right one.
        self.sql.change("DELETE FROM pulses WHERE device = $1", &cells![device]).map(drop)
    }

    pub fn add_heartbeats(&mut self, rows: &[HeartbeatRow], now: i64) -> Result<()> {
        let times: Vec<_> =
            rows.iter().map(|row| cells![row.device.as_str(), row.received, row.soaked_ms]).collect();
        let store = "INSERT INTO pulses VALUES {} ON CONFLICT (device) DO UPDATE SET received = excluded.received, soaked_ms = excluded.soaked_ms";
        self.sql.insert_all(store, &times)?;
        let used: Vec<_> = rows.iter().map(|row| cells![row.device.as_str(), now / DAY, row.bytes]).collect();
        let add = "INSERT INTO usage VALUES {} ON CONFLICT (device, day) DO UPDATE SET bytes = usage.bytes + excluded.bytes";
        self.sql.insert_all(add, &used)
    }
}
