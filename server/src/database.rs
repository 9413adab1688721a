//! SQLite: each device's last report and its recent events. Losing it costs only history.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    report::{Happening, Report},
    status::Cause,
};

use crate::follow::Inventory;

/// Step N takes a database from `user_version` N to N + 1. Released steps are never edited.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE inventory (fleet TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE reports (device TEXT PRIMARY KEY, received INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        device TEXT NOT NULL,
        id TEXT NOT NULL,
        time INTEGER NOT NULL,
        local_drift INTEGER NOT NULL,
        body TEXT NOT NULL,
        UNIQUE (device, id)
    ) STRICT;
    CREATE INDEX events_of_device ON events (device, number);
    CREATE INDEX local_drift ON events (number) WHERE local_drift;
"];

const EVENTS_PER_DEVICE: u32 = 1000;

pub struct Database(Connection);

/// A report without its events, and when it came.
pub struct LastReport {
    pub received: i64,
    pub report: Report,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(skip)]
    pub device: String,
    /// Unix seconds.
    pub time: i64,
    #[serde(flatten)]
    pub happening: Happening,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Connection> {
            let mut connection = Connection::open(path)?;
            let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(
                version as usize <= MIGRATIONS.len(),
                "it has format {version}, which a newer Trimtab wrote"
            );
            connection.pragma_update(None, "journal_mode", "wal")?;
            // A device drops an event once it is acknowledged.
            connection.pragma_update(None, "synchronous", "full")?;
            for (next, step) in (1u32..).zip(MIGRATIONS).skip(version as usize) {
                let transaction = connection.transaction()?;
                transaction.execute_batch(step)?;
                transaction.pragma_update(None, "user_version", next)?;
                transaction.commit()?;
            }
            Ok(connection)
        };
        open()
            .map(Self)
            .with_context(|| format!("cannot open {} (moving it away costs only history)", path.display()))
    }

    pub fn inventory(&self, fleet: Digest) -> Result<Option<Inventory>> {
        let body =
            self.0.query_row("SELECT body FROM inventory WHERE fleet = ?", [fleet.to_string()], |row| {
                row.get::<_, String>(0)
            });
        Ok(body.optional()?.map(|body| serde_json::from_str(&body)).transpose()?)
    }

    pub fn set_inventory(&self, fleet: Digest, inventory: &Inventory) -> Result<()> {
        self.0.execute(
            "INSERT OR REPLACE INTO inventory VALUES (?, ?)",
            [fleet.to_string(), serde_json::to_string(inventory)?],
        )?;
        Ok(())
    }

    pub fn record(&mut self, mut report: Report, received: i64) -> Result<()> {
        let (events, device) = (std::mem::take(&mut report.events), &report.status.device);
        let transaction = self.0.transaction()?;
        transaction.prepare_cached("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)")?.execute(params![
            device,
            received,
            serde_json::to_string(&report)?
        ])?;
        for event in events.iter().filter(|event| event.happening != Happening::Unknown) {
            let local_drift =
                matches!(&event.happening, Happening::Drift(drift) if drift.cause == Cause::Local);
            let (time, body) =
                (received - i64::from(event.age_seconds), serde_json::to_string(&event.happening)?);
            let mut insert = transaction.prepare_cached(
                "INSERT OR IGNORE INTO events (device, id, time, local_drift, body) VALUES (?, ?, ?, ?, ?)",
            )?;
            insert.execute(params![device, event.id, time, local_drift, body])?;
        }
        if !events.is_empty() {
            let trim = "DELETE FROM events WHERE device = ?1 AND number <=
                (SELECT number FROM events WHERE device = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)";
            transaction.prepare_cached(trim)?.execute(params![device, EVENTS_PER_DEVICE])?;
        }
        Ok(transaction.commit()?)
    }

    pub fn last_report(&self, device: &str) -> Result<Option<LastReport>> {
        let mut select = self.0.prepare_cached("SELECT received, body FROM reports WHERE device = ?")?;
        let row = select.query_row([device], |row| Ok((row.get(0)?, row.get::<_, String>(1)?))).optional()?;
        row.map(|(received, body)| Ok(LastReport { received, report: serde_json::from_str(&body)? }))
            .transpose()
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
}
