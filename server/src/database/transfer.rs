//! Moving a SQLite database into PostgreSQL.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{Database, history::event_key, sql::Cell};

/// Each with its key and its other columns.
const TABLES: [(&str, &[&str], &[&str]); 14] = [
    ("inventory", &["fleet"], &["body"]),
    ("reports", &["device"], &["received", "body"]),
    ("events", &["number"], &["device", "id", "time", "local_drift", "body"]),
    ("pulses", &["device"], &["received", "soaked_ms"]),
    ("usage", &["device", "day"], &["bytes"]),
    ("drift_by_hour", &["hour"], &["count"]),
    ("rollouts", &["fleet"], &["body"]),
    ("releases", &["hash"], &["body"]),
    ("notes", &["number"], &["time", "text"]),
    ("enrolments", &["device", "key"], &["first", "last", "body"]),
    ("alerts", &["cause"], &["body"]),
    ("shared", &["name"], &["body"]),
    ("approvals", &["device", "resource"], &["time", "body"]),
    ("advice", &["gap"], &["seen", "body"]),
];
const PAGE: usize = 4096;

impl Database {
    /// Call it in a transaction. Returns how many rows it took.
    pub fn fill_from(&mut self, source: &mut Self) -> Result<usize> {
        let mut total = 0;
        for (table, key, rest) in TABLES {
            let taken: Vec<i64> = self.sql.column(&format!("SELECT count(*) FROM {table}"), &[])?;
            ensure!(taken == [0], "a server has used that database already: name an empty one");
            let (columns, keys) = ([key, rest].concat(), key.join(", "));
            let (names, mut last) = (columns.join(", "), Vec::new());
            loop {
                let places = ["$1", "$2"][..last.len()].join(", ");
                let after =
                    if last.is_empty() { String::new() } else { format!("WHERE ({keys}) > ({places})") };
                let page: Vec<Vec<Value>> = source.sql.rows(
                    &format!("SELECT {names} FROM {table} {after} ORDER BY {keys} LIMIT {PAGE}"),
                    &last,
                )?;
                let rows: Vec<Vec<_>> =
                    page.into_iter().map(|row| columns.iter().zip(row).map(cell).collect()).collect();
                let Some(end) = rows.last() else { break };
                (last, total) = (end[..key.len()].to_vec(), total + rows.len());
                self.sql.insert_all(
                    &format!("INSERT INTO {table} ({names}) VALUES {{}} ON CONFLICT DO NOTHING"),
                    &rows,
                )?;
            }
            if key == ["number"] {
                self.sql.change(
                    &format!(
                        "SELECT setval(pg_get_serial_sequence('{table}', 'number'), max(number)) FROM {table}"
                    ),
                    &[],
                )?;
            }
        }
        Ok(total)
    }
}

fn cell((column, value): (&&str, Value)) -> Cell {
    match (*column, value) {
        ("local_drift", value) => (value != 0).into(),
        ("id", Value::String(id)) => event_key(&id).into(),
        (_, Value::String(text)) => text.into(),
        (_, number) => number.as_i64().unwrap_or(0).into(),
    }
}
