//! SQLite, for one server.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{
    Connection, OpenFlags, ToSql,
    types::{Assign, ValueRef},
};
use rustix::{fs::Access, io::Errno};
use serde_json::Value;

use super::{
    schema::{Dialect, VERSION, migration},
    value::{Cell, Output},
};

pub fn open_writer(path: &Path) -> Result<Connection> {
    let open = || -> Result<Connection> {
        let mut connection = Connection::open(path)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(version <= VERSION, "it has format {version}, which a newer Trimtab wrote");
        // With a write-ahead log, readers and the writer do not wait for each other.
        connection.pragma_update(None, "journal_mode", "wal")?;
        connection.set_prepared_statement_cache_capacity(64);
        // A device drops an event once it is acknowledged.
        connection.pragma_update(None, "synchronous", "full")?;
        for next in version + 1..=VERSION {
            let transaction = connection.transaction()?;
            transaction.execute_batch(&migration(next, Dialect::Sqlite))?;
            transaction.pragma_update(None, "user_version", next)?;
            transaction.commit()?;
        }
        Ok(connection)
    };
    open().with_context(|| {
        let is_forbidden = rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK) == Err(Errno::ACCESS);
        let fix = if is_forbidden {
            "give it the owner of its folder"
        } else {
            "restore a backup, or move it away, which costs history, soak time and the named operators"
        };
        format!("cannot open {} ({fix})", path.display())
    })
}

pub fn open_reader(path: &Path) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

/// A whole copy of one instant, whether a server is using `path` or not.
pub fn back_up(path: &Path, copy: &Path) -> Result<()> {
    let connection = open_reader(path)
        .with_context(|| format!("cannot open {} (give --data the server's folder)", path.display()))?;
    let draft = std::path::absolute(copy)?.with_added_extension("part");
    let write = || -> Result<()> {
        // SQLite fills an empty file, which this way is its owner's alone.
        trimtab_sys::record::write_bytes(&draft, b"")?;
        connection
            .execute("VACUUM INTO ?", [draft.to_str().context("its name is not UTF-8")?])
            .map_err(super::Error::from)?;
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

pub fn run(connection: &Connection, query: &str, cells: &[Cell]) -> super::Result<Output> {
    let mut statement = connection.prepare_cached(&query.replace('$', "?"))?;
    let columns: Vec<_> = statement.column_names().map(String::from).collect();
    let (mut found, mut rows) = (statement.query(rusqlite::params_from_iter(cells))?, Vec::new());
    while let Some(row) = found.next()? {
        let value = |index| -> rusqlite::Result<Value> {
            Ok(match row.get_ref(index)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => number.into(),
                _ => row.get::<_, String>(index)?.into(),
            })
        };
        rows.push((0..columns.len()).map(value).collect::<Result<_, _>>()?);
    }
    Ok(Output { columns, rows, changed: connection.changes() })
}
