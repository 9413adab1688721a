//! One dialect of SQL for both databases. Parameters are `$1`, `$2` and so on.

use anyhow::Result;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use super::{postgres::Postgres, sqlite};

/// Rows in one statement. Only this and smaller powers of two are used, so that few statements are prepared.
const BATCH: usize = 256;

pub enum Sql {
    Sqlite(rusqlite::Connection),
    Postgres(Box<Postgres>),
}

#[derive(Clone, Debug)]
pub enum Cell {
    Flag(bool),
    Integer(i64),
    Text(String),
}

impl From<bool> for Cell {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<String> for Cell {
    /// PostgreSQL's text cannot hold a NUL.
    fn from(text: String) -> Self {
        Self::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text })
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

macro_rules! cells {
    ($($value:expr),*) => { [$($crate::database::sql::Cell::from($value)),*] };
}

/// A column of text that holds JSON.
pub struct Json<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(column: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(column)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl Sql {
    fn run(&mut self, query: &str, cells: &[Cell]) -> Result<(Vec<Vec<Value>>, u64)> {
        match self {
            Self::Sqlite(connection) => sqlite::run(connection, query, cells),
            Self::Postgres(postgres) => postgres.run(query, cells),
        }
    }

    /// Returns how many rows it changed.
    pub fn change(&mut self, query: &str, cells: &[Cell]) -> Result<u64> {
        self.run(query, cells).map(|(_, changed)| changed)
    }

    /// `T` is a tuple of the columns.
    pub fn rows<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Vec<T>> {
        self.run(query, cells)?.0.into_iter().map(|row| Ok(serde_json::from_value(row.into())?)).collect()
    }

    /// Of a query for one column.
    pub fn column<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Vec<T>> {
        Ok(self.rows(query, cells)?.into_iter().map(|(value,)| value).collect())
    }

    /// Of a query for one column of JSON and at most one row.
    pub fn body<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Option<T>> {
        Ok(self.column(query, cells)?.pop().map(|Json(body)| body))
    }

    /// `query` has `{}` where its rows go.
    pub fn insert_all(&mut self, query: &str, mut rows: &[impl AsRef<[Cell]>]) -> Result<()> {
        while let Some(width) = rows.first().map(|row| row.as_ref().len()) {
            let (batch, rest) = rows.split_at(BATCH.min(1 << rows.len().ilog2()));
            let row = |row: usize| {
                format!(
                    "({})",
                    (1..=width)
                        .map(|column| format!("${}", row * width + column))
                        .collect::<Vec<_>>()
                        .join(",")
                )
            };
            let cells: Vec<_> = batch.iter().flat_map(AsRef::as_ref).cloned().collect();
            self.change(
                &query.replace("{}", &(0..batch.len()).map(row).collect::<Vec<_>>().join(",")),
                &cells,
            )?;
            rows = rest;
        }
        Ok(())
    }
}
