//! Each device's timeline, and local drift by the hour.

use serde::Deserialize;
use trimtab_protocol::{
    Digest,
    api::TimelineEntry,
    report::{Event, EventKind},
    status::Cause,
};

use super::{
    Result,
    connection::{Connection, Transaction},
    sql::Sql,
    value::{Cell, Json},
};
use crate::clock::HOUR;

pub const EVENTS_PER_DEVICE: u32 = 1000;

/// A later event has a higher number.
pub type NumberedEvent = (i64, TimelineEntry);

#[derive(Deserialize)]
struct EventRow {
    number: i64,
    device: String,
    time: i64,
    body: Json<EventKind>,
}

#[derive(Deserialize)]
struct DriftRow {
    hours_ago: usize,
    count: u64,
}

/// A device chooses its events' ids, and an index takes only short ones.
pub(super) fn event_key(id: &str) -> String {
    if id.len() > 200 { Digest::of(id.as_bytes()).to_string() } else { id.into() }
}

impl Transaction<'_> {
    /// An event that is there already is left as it is.
    pub fn add_events(&mut self, device: &str, events: &[Event], received: i64) -> Result<()> {
        let (server, sql) = (self.is_shared().then_some(self.writer.server), &mut self.sql);
        for event in events.iter().filter(|event| event.happening != EventKind::Unknown) {
            let local_drift =
                matches!(&event.happening, EventKind::Drift(drift) if drift.cause == Cause::Local);
            let (time, body) =
                (received - i64::from(event.age_seconds), serde_json::to_string(&event.happening)?);
            let insert = "INSERT INTO events (device, id, time, local_drift, body) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
            if sql.change(insert, &cells![device, event_key(&event.id), time, local_drift, body])? > 0
                && local_drift
            {
                match server {
                    None => sql.change(
                        "INSERT INTO drift_by_hour VALUES ($1, 1) ON CONFLICT (hour) DO UPDATE SET count = drift_by_hour.count + 1",
                        &cells![time / HOUR],
                    ),
                    Some(server) => sql.change(
                        "INSERT INTO drift_by_server VALUES ($1, $2, 1) ON CONFLICT (hour, server) DO UPDATE SET count = drift_by_server.count + 1",
                        &cells![time / HOUR, server],
                    ),
                }?;
            }
        }
        if !events.is_empty() {
            let trim = "DELETE FROM events WHERE device = $1 AND number <=
                (SELECT number FROM events WHERE device = $1 ORDER BY number DESC LIMIT 1 OFFSET $2)";
            sql.change(trim, &cells![device, EVENTS_PER_DEVICE])?;
        }
        Ok(())
    }
}

impl Connection {
    /// Newest first.
    pub fn events(&mut self, device: &str, limit: u32) -> Result<Vec<NumberedEvent>> {
        self.events_where("device = $2", &cells![limit, device])
    }

    /// What changed on devices without a commit asking for it, newest first.
    pub fn local_drift(&mut self, limit: u32) -> Result<Vec<TimelineEntry>> {
        Ok(self.events_where("local_drift", &cells![limit])?.into_iter().map(|(_, entry)| entry).collect())
    }

    /// The first cell is the limit.
    fn events_where(&mut self, condition: &str, cells: &[Cell]) -> Result<Vec<NumberedEvent>> {
        let query = format!(
            "SELECT number, device, time, body FROM events WHERE {condition} ORDER BY number DESC LIMIT $1"
        );
        let entry =
            |EventRow { number, device, time, body }| (number, TimelineEntry { device, time, kind: body.0 });
        Ok(self.sql.rows(&query, cells)?.into_iter().map(entry).collect())
    }

    pub(super) fn drift_tables(&self) -> &'static [&'static str] {
        if matches!(self.sql, Sql::Postgres(_)) {
            &["drift_by_hour", "drift_by_server"]
        } else {
            &["drift_by_hour"]
        }
    }

    /// For each of the last `hours`, oldest first.
    pub fn drift_by_hour(&mut self, now: i64, hours: u32) -> Result<Vec<u64>> {
        let mut rows = Vec::<DriftRow>::new();
        for table in self.drift_tables() {
            let query = format!(
                "SELECT $1 - hour AS hours_ago, count FROM {table} WHERE hour <= $1 AND hour > $1 - $2"
            );
            rows.extend(self.sql.rows(&query, &cells![now / HOUR, hours])?);
        }
        let count = |age| rows.iter().filter(|row| row.hours_ago == age).map(|row| row.count).sum();
        Ok((0..hours as usize).rev().map(count).collect())
    }
}
