//! SQLite. Losing it costs history and soak time.

mod history;
mod records;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Params};
use serde::de::DeserializeOwned;

pub use self::history::{Entry, Note, Usage};

/// Step N takes a database from `user_version` N to N + 1. Released steps are never edited.
const MIGRATIONS: [&str; 2] = [
    "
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
    ",
    "
    CREATE TABLE pulses (device TEXT PRIMARY KEY, received INTEGER NOT NULL, soaked_ms INTEGER NOT NULL) STRICT, WITHOUT ROWID;
    CREATE TABLE usage (device TEXT, day INTEGER, bytes INTEGER NOT NULL, PRIMARY KEY (device, day)) STRICT, WITHOUT ROWID;
    CREATE TABLE drift_by_hour (hour INTEGER PRIMARY KEY, count INTEGER NOT NULL) STRICT;
    INSERT INTO drift_by_hour SELECT time / 3600, count(*) FROM events WHERE local_drift GROUP BY 1;
    CREATE TABLE rollouts (fleet TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE releases (hash TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE notes (number INTEGER PRIMARY KEY, time INTEGER NOT NULL, text TEXT NOT NULL) STRICT;
    CREATE TABLE enrolments (
        device TEXT NOT NULL,
        key TEXT NOT NULL,
        first INTEGER NOT NULL,
        last INTEGER NOT NULL,
        body TEXT NOT NULL,
        PRIMARY KEY (device, key)
    ) STRICT;
    CREATE TABLE alerts (cause TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    ",
];

pub struct Database(Connection);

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
        open().map(Self).with_context(|| {
            format!("cannot open {} (moving it away costs only history and soak time)", path.display())
        })
    }

    /// A whole copy of one instant, whether a server is using `path` or not.
    pub fn back_up(path: &Path, copy: &Path) -> Result<()> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
            .with_context(|| format!("cannot open {} (give --data the server's folder)", path.display()))?;
        let draft = std::path::absolute(copy)?.with_added_extension("part");
        let write = || -> Result<()> {
            // SQLite fills an empty file, which this way is its owner's alone.
            trimtab_git::record::write_bytes(&draft, b"")?;
            connection.execute("VACUUM INTO ?", [draft.to_str().context("its name is not UTF-8")?])?;
            std::fs::File::open(&draft)?.sync_all()?;
            Ok(std::fs::rename(&draft, copy)?)
        };
        write()
            .inspect_err(|_| drop(std::fs::remove_file(&draft)))
            .with_context(|| format!("cannot write {}", copy.display()))
    }

    /// The rows of a query for one column of JSON.
    fn bodies<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>> {
        let mut select = self.0.prepare_cached(query)?;
        let rows = select.query_map(parameters, |row| row.get::<_, String>(0))?;
        rows.map(|body| Ok(serde_json::from_str(&body?)?)).collect()
    }
}
