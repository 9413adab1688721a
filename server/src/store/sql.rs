//! One dialect of SQL for both databases. Parameters are `$1`, `$2` and so on.

use serde::{
    Serialize,
    de::{DeserializeOwned, value::MapDeserializer},
};

use super::{
    Result,
    postgres::Postgres,
    sqlite,
    value::{Cell, Json, Output},
};

/// Rows in one statement. Only this and smaller powers of two are used, so that few statements are prepared.
const BATCH: usize = 256;

pub enum Sql {
    Sqlite(rusqlite::Connection),
    Postgres(Box<Postgres>),
}

macro_rules! cells {
    ($($value:expr),*) => { [$($crate::store::value::Cell::from($value)),*] };
}

impl Sql {
    pub fn begin(&mut self) -> Result<()> {
        if let Self::Postgres(postgres) = self {
            postgres.begin()
        } else {
            self.change("BEGIN", &[]).map(drop)
        }
    }

    /// With `COMMIT` or `ROLLBACK`.
    pub fn end(&mut self, statement: &str) -> Result<()> {
        if let Self::Postgres(postgres) = self {
            postgres.end(statement)
        } else {
            self.change(statement, &[]).map(drop)
        }
    }

    pub fn contend(&mut self) -> Result<()> {
        if let Self::Postgres(postgres) = self { postgres.contend() } else { Ok(()) }
    }

    /// The one server of a SQLite database always leads.
    pub fn term(&self) -> Option<u64> {
        if let Self::Postgres(postgres) = self { postgres.term() } else { Some(0) }
    }

    pub fn run(&mut self, query: &str, cells: &[Cell]) -> Result<Output> {
        match self {
            Self::Sqlite(connection) => sqlite::run(connection, query, cells),
            Self::Postgres(postgres) => postgres.run(query, cells),
        }
    }

    /// Returns how many rows it changed.
    pub fn change(&mut self, query: &str, cells: &[Cell]) -> Result<u64> {
        self.run(query, cells).map(|output| output.changed)
    }

    /// Each column goes into the field of `T` that has its name.
    pub fn rows<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Vec<T>> {
        let Output { columns, rows, .. } = self.run(query, cells)?;
        let names = || columns.iter().map(String::as_str);
        rows.into_iter().map(|row| Ok(T::deserialize(MapDeserializer::new(names().zip(row)))?)).collect()
    }

    /// Of a query for one column.
    pub fn column<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Vec<T>> {
        self.run(query, cells)?
            .rows
            .into_iter()
            .flatten()
            .map(|value| Ok(serde_json::from_value(value)?))
            .collect()
    }

    /// Of a query for one column of JSON and at most one row.
    pub fn body<T: DeserializeOwned>(&mut self, query: &str, cells: &[Cell]) -> Result<Option<T>> {
        Ok(self.column(query, cells)?.pop().map(|Json(body)| body))
    }

    /// For a table of a key in `column` and a body.
    pub fn put(&mut self, table: &str, column: &str, key: &str, body: &impl Serialize) -> Result<()> {
        let query = format!(
            "INSERT INTO {table} VALUES ($1, $2) ON CONFLICT ({column}) DO UPDATE SET body = excluded.body"
        );
        self.change(&query, &cells![key, serde_json::to_string(body)?]).map(drop)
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
