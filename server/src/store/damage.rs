//! Noticing that the database is damaged. Any statement may be the one that finds out.

use std::sync::OnceLock;

use postgres::error::SqlState;
use rusqlite::ErrorCode;

use super::{Error, Result, connection::Store, sql::Sql};

const MEND_SQLITE: &str = "stop the server, and restore a backup or move trimtab.db* out of its folder. Devices keep their state meanwhile";
const MEND_POSTGRES: &str = "stop the servers, and restore a backup or give them an empty database. Devices keep their state meanwhile";

/// A process has one database, and damage does not heal.
static DAMAGE: OnceLock<String> = OnceLock::new();

/// What has been found, with the way to recover.
pub fn damage() -> Option<&'static str> {
    DAMAGE.get().map(String::as_str)
}

fn found(what: &str, fix: &str) -> Error {
    let message = DAMAGE.get_or_init(|| {
        let message = format!("the database is damaged ({what}): {fix}");
        tracing::error!("{message}");
        message
    });
    Error(anyhow::anyhow!(message))
}

pub(super) fn in_sqlite(error: &rusqlite::Error) -> Option<Error> {
    matches!(error.sqlite_error_code()?, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        .then(|| found(&error.to_string(), MEND_SQLITE))
}

pub(super) fn in_postgres(error: &postgres::Error) -> Option<Error> {
    let refusal = error.as_db_error()?;
    [SqlState::DATA_CORRUPTED, SqlState::INDEX_CORRUPTED]
        .contains(refusal.code())
        .then(|| found(refusal.message(), MEND_POSTGRES))
}

impl Store {
    /// Reads all of a SQLite database, for damage where no statement has looked yet.
    pub fn check_for_damage(&self) -> Result<()> {
        let mut sql @ Sql::Sqlite(_) = self.connect()?.sql else { return Ok(()) };
        match sql.column::<String>("PRAGMA quick_check(1)", &[])?.pop() {
            Some(verdict) if verdict != "ok" => {
                Err(found(verdict.lines().last().unwrap_or_default(), MEND_SQLITE))
            }
            _ => Ok(()),
        }
    }
}
