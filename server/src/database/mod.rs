//! What the server stores, in SQLite or PostgreSQL. Losing it costs history and soak time.

#[macro_use]
mod sql;

mod history;
mod postgres;
mod records;
mod remedies;
mod sqlite;
mod transfer;

use std::path::Path;

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    history::{Entry, Note, Usage},
    sqlite::back_up,
};
use self::{
    postgres::Postgres,
    sql::{Json, Sql},
};

/// In seconds. A server that has missed more reads everything again.
const CHANGES_KEPT: i64 = 120;

pub struct Database {
    sql: Sql,
    /// The number of the last change that this server knows. `None` until it has read the tables.
    known: Option<i64>,
    /// The changes that the open transaction has added.
    added: i64,
}

/// What other servers have done.
pub enum News<T> {
    Changes(Vec<T>),
    /// Nothing that is in memory can be relied on.
    Everything,
}

impl Database {
    pub fn sqlite(path: &Path) -> Result<Self> {
        Ok(Self { sql: Sql::Sqlite(sqlite::open(path)?), known: None, added: 0 })
    }

    pub fn postgres(url: &str, ca: &[u8]) -> Result<Self> {
        Ok(Self { sql: Sql::Postgres(Box::new(Postgres::open(url, ca)?)), known: None, added: 0 })
    }

    /// Whether other servers may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.sql, Sql::Postgres(_))
    }

    /// Waits until no other server is in a transaction.
    pub fn begin(&mut self) -> Result<()> {
        match &mut self.sql {
            Sql::Postgres(postgres) => postgres.begin(),
            sql => sql.change("BEGIN", &[]).map(drop),
        }
    }

    pub fn commit(&mut self) -> Result<()> {
        let added = std::mem::take(&mut self.added);
        self.end("COMMIT").map(|()| self.known = self.known.map(|known| known + added))
    }

    pub fn roll_back(&mut self) {
        self.added = 0;
        let _ = self.end("ROLLBACK");
    }

    fn end(&mut self, word: &str) -> Result<()> {
        match &mut self.sql {
            Sql::Postgres(postgres) => postgres.end(word),
            sql => sql.change(word, &[]).map(drop),
        }
    }

    /// Takes the lead if no other server has it.
    pub fn contend(&mut self) -> Result<()> {
        if let Sql::Postgres(postgres) = &mut self.sql { postgres.contend() } else { Ok(()) }
    }

    /// `None` unless this server leads. It is another number after every time that it has not.
    pub fn term(&self) -> Option<u64> {
        if let Sql::Postgres(postgres) = &self.sql { postgres.term() } else { Some(0) }
    }

    pub fn has_news(&mut self) -> Result<bool> {
        Ok(Some(self.last_change()?) != self.known)
    }

    fn last_change(&mut self) -> Result<i64> {
        match self.is_shared() {
            true => Ok(self.sql.column("SELECT max(number) FROM changes", &[])?.pop().flatten().unwrap_or(0)),
            false => Ok(0),
        }
    }

    /// Call it first in a transaction. Each change is given once.
    pub fn news<T: DeserializeOwned>(&mut self) -> Result<News<T>> {
        let Some(known) = self.known else {
            self.known = Some(self.last_change()?);
            return Ok(News::Everything);
        };
        if !self.is_shared() {
            return Ok(News::Changes(Vec::new()));
        }
        // The last one known is asked for too: without it, the log has moved on, or a backup has taken its place.
        let query = "SELECT number, CASE WHEN number > $1 THEN body END FROM changes WHERE number >= $1 ORDER BY number";
        let rows: Vec<(i64, Option<Json<T>>)> = self.sql.rows(query, &cells![known])?;
        if rows.first().map_or(known > 0, |(first, _)| *first != known.max(1)) {
            self.forget();
            return self.news();
        }
        self.known = rows.last().map(|(number, _)| *number).or(self.known);
        Ok(News::Changes(rows.into_iter().filter_map(|(_, change)| Some(change?.0)).collect()))
    }

    /// For a server that could not take the news in.
    pub fn forget(&mut self) {
        self.known = None;
    }

    /// Tells the other servers, if the transaction commits.
    pub fn announce(&mut self, change: &impl Serialize, now: i64) -> Result<()> {
        if self.is_shared() {
            self.added += 1;
            let (number, body) = (self.known.unwrap_or(0) + self.added, serde_json::to_string(change)?);
            self.sql.change("INSERT INTO changes VALUES ($1, $2, $3)", &cells![number, now, body])?;
            if number % 64 == 0 {
                self.sql.change(
                    "DELETE FROM changes WHERE number < (SELECT min(number) FROM changes WHERE time >= $1)",
                    &cells![now - CHANGES_KEPT],
                )?;
            }
        }
        Ok(())
    }
}
