//! Reports, events and counts over time, and the bounds on them.

use std::{sync::Arc, time::Duration};

use anyhow::Result;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    report::{Event, Happening, Report},
    status::{Cause, Health, Status},
    text::clipped,
};

use super::{
    Database,
    sql::{Cell, Json},
};
use crate::roster::{Heard, Pulse};

const HOUR: i64 = 3600;
const DAY: i64 = 86_400;
const EVENTS_PER_DEVICE: u32 = 1000;
const NOTES: u32 = 1000;
const KEPT_DAYS: i64 = 90;
/// A device that waits to be accepted asks again at least every half hour, while it has power.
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

/// A device chooses its events' ids, and an index takes only short ones.
pub(super) fn event_key(id: &str) -> String {
    if id.len() > 200 { Digest::of(id.as_bytes()).to_string() } else { id.into() }
}

impl Database {
    /// Like all that changes something, call it in a transaction.
    pub fn record(
        &mut self,
        report: &Report,
        events: &[Event],
        before: Option<&Report>,
        received: i64,
    ) -> Result<()> {
        let (sql, device, turns) = (&mut self.sql, report.status.device.as_str(), turns(before, report));
        let store = "INSERT INTO reports VALUES ($1, $2, $3) ON CONFLICT (device) DO UPDATE SET received = $2, body = $3";
        sql.change(store, &cells![device, received, serde_json::to_string(report)?])?;
        // Its soak time may be that of another state. The next flush stores the right one.
        sql.change("DELETE FROM pulses WHERE device = $1", &cells![device])?;
        for event in events.iter().chain(&turns).filter(|event| event.happening != Happening::Unknown) {
            let local_drift =
                matches!(&event.happening, Happening::Drift(drift) if drift.cause == Cause::Local);
            let (time, body) =
                (received - i64::from(event.age_seconds), serde_json::to_string(&event.happening)?);
            let insert = "INSERT INTO events (device, id, time, local_drift, body) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
            if sql.change(insert, &cells![device, event_key(&event.id), time, local_drift, body])? > 0
                && local_drift
            {
                let count = "INSERT INTO drift_by_hour VALUES ($1, 1) ON CONFLICT (hour) DO UPDATE SET count = drift_by_hour.count + 1";
                sql.change(count, &cells![time / HOUR])?;
            }
        }
        if events.len() + turns.len() > 0 {
            let trim = "DELETE FROM events WHERE device = $1 AND number <=
                (SELECT number FROM events WHERE device = $1 ORDER BY number DESC LIMIT 1 OFFSET $2)";
            sql.change(trim, &cells![device, EVENTS_PER_DEVICE])?;
        }
        Ok(())
    }

    pub fn record_pulses(&mut self, pulses: &[Pulse], now: i64) -> Result<()> {
        let (mut times, mut used) = (Vec::new(), Vec::new());
        for Pulse { device, received, soaked, bytes } in pulses {
            times.push(cells![device.as_str(), *received, i64::try_from(soaked.as_millis())?]);
            used.push(cells![device.as_str(), now / DAY, i64::try_from(*bytes)?]);
        }
        let store = "INSERT INTO pulses VALUES {} ON CONFLICT (device) DO UPDATE SET received = excluded.received, soaked_ms = excluded.soaked_ms";
        self.sql.insert_all(store, &times)?;
        self.sql.insert_all("INSERT INTO usage VALUES {} ON CONFLICT (device, day) DO UPDATE SET bytes = usage.bytes + excluded.bytes", &used)
    }

    /// With each device's soak time.
    pub fn last_reports(&mut self) -> Result<Vec<(Heard, Duration)>> {
        let query = "SELECT body, reports.received, coalesce(pulses.received, reports.received), coalesce(soaked_ms, 0) FROM reports LEFT JOIN pulses USING (device)";
        let rows = self.sql.rows(query, &[])?.into_iter();
        Ok(rows
            .map(|(Json(report), reported, received, soaked)| {
                (Heard { received, ..Heard::new(Arc::new(report), reported) }, Duration::from_millis(soaked))
            })
            .collect())
    }

    /// Newest first.
    pub fn events(&mut self, device: &str, limit: u32) -> Result<Vec<Entry>> {
        self.entries("device = $2", &cells![limit, device])
    }

    /// What changed on devices without a commit asking for it, newest first.
    pub fn local_drift(&mut self, device: Option<&str>, limit: u32) -> Result<Vec<Entry>> {
        match device {
            None => self.entries("local_drift", &cells![limit]),
            Some(device) => self.entries("device = $2 AND local_drift", &cells![limit, device]),
        }
    }

    /// The first cell is the limit.
    fn entries(&mut self, condition: &str, cells: &[Cell]) -> Result<Vec<Entry>> {
        let query =
            format!("SELECT device, time, body FROM events WHERE {condition} ORDER BY number DESC LIMIT $1");
        Ok(self
            .sql
            .rows(&query, cells)?
            .into_iter()
            .map(|(device, time, Json(happening))| Entry { device, time, happening })
            .collect())
    }

    /// For each of the last `hours`, oldest first.
    pub fn drift_by_hour(&mut self, now: i64, hours: usize) -> Result<Vec<u64>> {
        let query = "SELECT $1 - hour, count FROM drift_by_hour WHERE hour <= $1 AND hour > $1 - $2";
        let mut counts = vec![0; hours];
        for (age, count) in
            self.sql.rows::<(usize, u64)>(query, &cells![now / HOUR, i64::try_from(hours)?])?
        {
            counts[hours - 1 - age] = count;
        }
        Ok(counts)
    }

    /// The days of the last `days` that have any, oldest first.
    pub fn usage(&mut self, device: &str, now: i64, days: i64) -> Result<Vec<Usage>> {
        let query = "SELECT day * 86400, bytes FROM usage WHERE device = $1 AND day > $2 ORDER BY day";
        self.sql.rows(query, &cells![device, now / DAY - days])
    }

    /// Newest first.
    pub fn notes(&mut self, limit: u32) -> Result<Vec<Note>> {
        self.sql.rows("SELECT time, text FROM notes ORDER BY number DESC LIMIT $1", &cells![limit])
    }

    /// Drops what is too old. A device that has left the inventory goes once it has been silent for as long.
    pub fn expire(&mut self, now: i64, is_listed: impl Fn(&str) -> bool) -> Result<()> {
        self.expire_remedies(now)?;
        let (sql, oldest) = (&mut self.sql, now - KEPT_DAYS * DAY);
        let silent: Vec<String> =
            sql.column("SELECT device FROM reports WHERE received < $1", &cells![oldest])?;
        for device in silent.iter().filter(|device| !is_listed(device)) {
            sql.change("DELETE FROM reports WHERE device = $1", &cells![device.as_str()])?;
            sql.change("DELETE FROM pulses WHERE device = $1", &cells![device.as_str()])?;
        }
        // Events come roughly in the order of their times, so this need not read the many that stay.
        let young = sql
            .column("SELECT number FROM events WHERE time >= $1 ORDER BY number LIMIT 1", &cells![oldest])?
            .pop();
        sql.change("DELETE FROM events WHERE number < $1", &cells![young.unwrap_or(i64::MAX)])?;
        sql.change("DELETE FROM usage WHERE day < $1", &cells![oldest / DAY])?;
        sql.change("DELETE FROM drift_by_hour WHERE hour < $1", &cells![oldest / HOUR])?;
        sql.change("DELETE FROM enrolments WHERE last < $1", &cells![now - ENROLMENT_DAYS * DAY])?;
        sql.change("DELETE FROM notes WHERE number <= (SELECT max(number) FROM notes) - $1", &cells![NOTES])
            .map(drop)
    }
}
