//! The log through which servers that share a database tell each other what they have decided. SQLite has none.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Result,
    connection::{Store, Transaction},
    sql::Sql,
    value::Json,
};

/// In seconds. A server that has missed more reads everything again.
pub(super) const KEPT: i64 = 120;

/// What other servers have done since this one's last transaction.
pub enum Backlog<T> {
    Changes(Vec<T>),
    /// Nothing that is in memory can be relied on.
    Unknown,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct ChangeRow<T> {
    number: i64,
    body: Option<Json<T>>,
}

fn last_change(sql: &mut Sql) -> Result<i64> {
    match sql {
        Sql::Postgres(_) => {
            Ok(sql.column("SELECT max(number) FROM changes", &[])?.pop().flatten().unwrap_or(0))
        }
        Sql::Sqlite(_) => Ok(0),
    }
}

impl Store {
    /// It asks on the writer's connection, which shows that connection to be alive and keeps it from timing out.
    pub fn has_backlog(&self) -> Result<bool> {
        let mut writer = self.writer();
        Ok(Some(last_change(&mut writer.connection.sql)?) != writer.applied)
    }
}

impl Transaction<'_> {
    /// Call it first. Each change is given once.
    pub fn backlog<T: DeserializeOwned>(&mut self) -> Result<Backlog<T>> {
        let Some(applied) = self.writer.applied else {
            self.writer.applied = Some(last_change(&mut self.sql)?);
            return Ok(Backlog::Unknown);
        };
        if !self.is_shared() {
            return Ok(Backlog::Changes(Vec::new()));
        }
        // The last one applied is asked for too: without it, the log has moved on, or a backup has taken its place.
        let query = "SELECT number, CASE WHEN number > $1 THEN body END AS body FROM changes WHERE number >= $1 ORDER BY number";
        let rows: Vec<ChangeRow<T>> = self.sql.rows(query, &cells![applied])?;
        if rows.first().map_or(applied > 0, |first| first.number != applied.max(1)) {
            self.forget_position();
            return self.backlog();
        }
        self.writer.applied = Some(rows.last().map_or(applied, |last| last.number));
        Ok(Backlog::Changes(rows.into_iter().filter_map(|row| Some(row.body?.0)).collect()))
    }

    /// Whether memory has all that was committed up to some moment.
    pub fn has_position(&self) -> bool {
        self.writer.applied.is_some()
    }

    /// For a server that could not apply the backlog.
    pub fn forget_position(&mut self) {
        self.writer.applied = None;
    }

    /// Tells the other servers, if the transaction commits. It must be one from [`Store::begin`].
    pub fn announce(&mut self, change: &impl Serialize, now: i64) -> Result<()> {
        if self.is_shared() {
            self.announced += 1;
            let number = self.writer.applied.unwrap_or(0) + self.announced;
            let body = serde_json::to_string(change)?;
            self.sql.change("INSERT INTO changes VALUES ($1, $2, $3)", &cells![number, now, body])?;
            if number % 64 == 0 {
                let trim =
                    "DELETE FROM changes WHERE number < (SELECT min(number) FROM changes WHERE time >= $1)";
                self.sql.change(trim, &cells![now - KEPT])?;
            }
        }
        Ok(())
    }
}
