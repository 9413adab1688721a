//! SQLite, for one server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{
    Connection, OpenFlags, ToSql,
    types::{Assign, ValueRef},
};
use serde_json::Value;

use super::sql::Cell;

/// Step N takes a database from `user_version` N to N + 1. Released steps are never edited.
const MIGRATIONS: [&str; 4] = [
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
    "CREATE TABLE shared (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;",
    "
    CREATE TABLE approvals (device TEXT, resource TEXT, time INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (device, resource)) STRICT;
    CREATE TABLE advice (gap TEXT PRIMARY KEY, seen INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
    ",
];

pub fn open(path: &Path) -> Result<Connection> {
    let open = || -> Result<Connection> {
        let mut connection = Connection::open(path)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version as usize <= MIGRATIONS.len(), "it has format {version}, which a newer Trimtab wrote");
        connection.pragma_update(None, "journal_mode", "wal")?;
        connection.set_prepared_statement_cache_capacity(64);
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
    open().with_context(|| {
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

impl ToSql for Cell {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Flag(flag) => flag.to_sql(assign),
            Self::Integer(number) => number.to_sql(assign),
            Self::Text(text) => text.to_sql(assign),
        }
    }
}

/// Returns the rows, and how many were changed.
pub fn run(connection: &Connection, query: &str, cells: &[Cell]) -> Result<(Vec<Vec<Value>>, u64)> {
    let mut statement = connection.prepare_cached(&query.replace('$', "?"))?;
    let (width, mut rows) = (statement.column_count(), Vec::new());
    let mut found = statement.query(rusqlite::params_from_iter(cells))?;
    while let Some(row) = found.next()? {
        let value = |index| -> Result<Value> {
            Ok(match row.get_ref(index)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => number.into(),
                other => other.as_str()?.into(),
            })
        };
        rows.push((0..width).map(value).collect::<Result<_>>()?);
    }
    Ok((rows, connection.changes()))
}
