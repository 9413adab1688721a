//! Reports, events and counts over time, and the bounds on them.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    report::{Event, Happening, Report},
    status::{Cause, Health, Status},
    text::clipped,
};

use super::Database;
use crate::roster::{Heard, Pulse};

const HOUR: i64 = 3600;
const DAY: i64 = 86_400;
const EVENTS_PER_DEVICE: u32 = 1000;
const NOTES: u32 = 1000;
const KEPT_DAYS: i64 = 90;
/// A device that waits to be accepted asks again every few minutes, while it has power.
const ENROLMENT_DAYS: i64 = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(skip)]
    pub device: String,
    /// Unix seconds.
    pub time: i64,
    #[serde(flatten)]
    pub happening: Happening,
}

/// A turn in a rollout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note {
    pub time: i64,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// The start of a UTC day, in Unix seconds.
    pub day: i64,
    pub bytes: u64,
}

/// The axes that have changed. Health that is only on its way is no news.
fn turns(before: Option<&Report>, report: &Report) -> Vec<Event> {
    let axes = |status: &Status| {
        let health = if status.health == Health::Progressing { Health::Healthy } else { status.health };
        [("source", status.source.as_str()), ("sync", status.sync.as_str()), ("health", health.as_str())]
    };
    let old = axes(before.map_or(&Status::default(), |before| &before.status));
    let changed = axes(&report.status).into_iter().filter(|axis| !old.contains(axis));
    let event = |(axis, value): (&str, &str)| {
        let value = if axis == "health" { report.status.health.as_str() } else { value };
        let reason = report.status.reasons.get(axis).map(|reason| clipped(reason, 600));
        Event {
            id: format!("{} {} {axis}", report.nonce, report.counter),
            age_seconds: 0,
            happening: Happening::Status { axis: axis.into(), value: value.into(), reason },
        }
    };
    changed.map(event).collect()
}

impl Database {
    pub fn record(
        &mut self,
        report: &Report,
        events: &[Event],
        before: Option<&Report>,
        received: i64,
    ) -> Result<()> {
        let (transaction, device, turns) =
            (self.0.transaction()?, &report.status.device, turns(before, report));
        let body = serde_json::to_string(report)?;
        transaction
            .prepare_cached("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)")?
            .execute(params![device, received, body])?;
        // Its soak time may be that of another state. The next flush stores the right one.
        transaction.prepare_cached("DELETE FROM pulses WHERE device = ?")?.execute([device])?;
        for event in events.iter().chain(&turns).filter(|event| event.happening != Happening::Unknown) {
            let local_drift =
                matches!(&event.happening, Happening::Drift(drift) if drift.cause == Cause::Local);
            let (time, body) =
                (received - i64::from(event.age_seconds), serde_json::to_string(&event.happening)?);
            let insert =
                "INSERT OR IGNORE INTO events (device, id, time, local_drift, body) VALUES (?, ?, ?, ?, ?)";
            if transaction.prepare_cached(insert)?.execute(params![
                device,
                event.id,
                time,
                local_drift,
                body
            ])? > 0
                && local_drift
            {
                let count =
                    "INSERT INTO drift_by_hour VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1";
                transaction.prepare_cached(count)?.execute([time / HOUR])?;
            }
        }
        if events.len() + turns.len() > 0 {
            let trim = "DELETE FROM events WHERE device = ?1 AND number <=
                (SELECT number FROM events WHERE device = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)";
            transaction.prepare_cached(trim)?.execute(params![device, EVENTS_PER_DEVICE])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn record_pulses(&mut self, pulses: &[Pulse], now: i64) -> Result<()> {
        let transaction = self.0.transaction()?;
        for Pulse { device, received, soaked, bytes } in pulses {
            let (soaked, bytes) = (i64::try_from(soaked.as_millis())?, i64::try_from(*bytes)?);
            transaction
                .prepare_cached("INSERT OR REPLACE INTO pulses VALUES (?, ?, ?)")?
                .execute(params![device, received, soaked])?;
            let add = "INSERT INTO usage VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET bytes = min(bytes + ?3, 1 << 60)";
            transaction.prepare_cached(add)?.execute(params![device, now / DAY, bytes])?;
        }
        Ok(transaction.commit()?)
    }

    /// With each device's soak time.
    pub fn last_reports(&self) -> Result<Vec<(Heard, Duration)>> {
        let query = "SELECT json_array(json(body), coalesce(pulses.received, reports.received), coalesce(soaked_ms, 0))
            FROM reports LEFT JOIN pulses USING (device)";
        let rows = self.bodies::<(Report, i64, u64)>(query, [])?.into_iter();
        Ok(rows
            .map(|(report, received, soaked)| {
                (Heard { received, report: Arc::new(report) }, Duration::from_millis(soaked))
            })
            .collect())
    }

    /// Newest first.
    pub fn events(&self, device: &str, limit: u32) -> Result<Vec<Entry>> {
        self.entries(
            "SELECT device, time, body FROM events WHERE device = ? ORDER BY number DESC LIMIT ?",
            params![device, limit],
        )
    }

    /// What changed on devices without a commit asking for it, newest first.
    pub fn local_drift(&self, device: Option<&str>, limit: u32) -> Result<Vec<Entry>> {
        match device {
            None => self.entries("SELECT device, time, body FROM events WHERE local_drift ORDER BY number DESC LIMIT ?", [limit]),
            Some(device) => self.entries(
                "SELECT device, time, body FROM events WHERE device = ? AND local_drift ORDER BY number DESC LIMIT ?",
                params![device, limit],
            ),
        }
    }

    fn entries(&self, query: &str, parameters: impl Params) -> Result<Vec<Entry>> {
        let mut select = self.0.prepare_cached(query)?;
        let rows =
            select.query_map(parameters, |row| Ok((row.get(0)?, row.get(1)?, row.get::<_, String>(2)?)))?;
        rows.map(|row| {
            let (device, time, body) = row?;
            Ok(Entry { device, time, happening: serde_json::from_str(&body)? })
        })
        .collect()
    }

    /// For each of the last `hours`, oldest first.
    pub fn drift_by_hour(&self, now: i64, hours: usize) -> Result<Vec<u64>> {
        let query =
            "SELECT json_array(?1 - hour, count) FROM drift_by_hour WHERE hour <= ?1 AND hour > ?1 - ?2";
        let mut counts = vec![0; hours];
        for (age, count) in self.bodies::<(usize, u64)>(query, [now / HOUR, i64::try_from(hours)?])? {
            counts[hours - 1 - age] = count;
        }
        Ok(counts)
    }

    /// The days of the last `days` that have any, oldest first.
    pub fn usage(&self, device: &str, now: i64, days: i64) -> Result<Vec<Usage>> {
        let query = "SELECT json_object('day', day * 86400, 'bytes', bytes) FROM usage WHERE device = ? AND day > ? ORDER BY day";
        self.bodies(query, params![device, now / DAY - days])
    }

    /// Newest first.
    pub fn notes(&self, limit: u32) -> Result<Vec<Note>> {
        self.bodies(
            "SELECT json_object('time', time, 'text', text) FROM notes ORDER BY number DESC LIMIT ?",
            [limit],
        )
    }

    /// Drops what is too old. A device that has left the inventory goes once it has been silent for as long.
    pub fn expire(&mut self, now: i64, is_listed: impl Fn(&str) -> bool) -> Result<()> {
        let oldest = now - KEPT_DAYS * DAY;
        let silent: Vec<String> =
            self.bodies("SELECT json_quote(device) FROM reports WHERE received < ?", [oldest])?;
        let transaction = self.0.transaction()?;
        for device in silent.iter().filter(|device| !is_listed(device)) {
            transaction.execute("DELETE FROM reports WHERE device = ?", [device])?;
            transaction.execute("DELETE FROM pulses WHERE device = ?", [device])?;
        }
        transaction.execute("DELETE FROM events WHERE time < ?", [oldest])?;
        transaction.execute("DELETE FROM usage WHERE day < ?", [oldest / DAY])?;
        transaction.execute("DELETE FROM drift_by_hour WHERE hour < ?", [oldest / HOUR])?;
        transaction.execute("DELETE FROM enrolments WHERE last < ?", [now - ENROLMENT_DAYS * DAY])?;
        transaction
            .execute("DELETE FROM notes WHERE number <= (SELECT max(number) FROM notes) - ?", [NOTES])?;
        Ok(transaction.commit()?)
    }
}
