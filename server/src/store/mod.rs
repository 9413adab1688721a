//! What the server stores, in SQLite or PostgreSQL. Losing it costs history, soak time and the named operators.
//!
//! There is one writer. What changes a table is a method of [`Transaction`], and what only reads is a method of
//! [`Connection`]. Readers have connections of their own, so they see what is committed and never wait for the writer.

#[macro_use]
mod sql;

mod alerts;
mod audit;
mod changes;
mod commits;
mod connection;
mod damage;
mod enrolments;
mod events;
mod messages;
mod notices;
mod postgres;
mod postgres_url;
mod remedies;
mod reports;
mod retention;
mod rollout;
mod schema;
mod shared;
mod sqlite;
mod team;
mod transfer;
mod value;
mod vitals;

pub use self::{
    alerts::{AlertCourse, AlertDelivery, SentAlert},
    changes::Backlog,
    commits::{ChangeVerb, CommitRecord, CommitRow, Plan, PlannedChange},
    connection::{Store, Transaction},
    damage::damage,
    events::{EVENTS_PER_DEVICE, NumberedEvent},
    remedies::TrackRecords,
    reports::HeartbeatRow,
    retention::{NOTES_KEPT, RETENTION},
    shared::AdviserUsage,
    sqlite::back_up,
    vitals::VITALS_DAYS,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The database has failed. No caller can do anything but say so, so the cause is only text.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct Error(anyhow::Error);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        damage::in_sqlite(&error).unwrap_or_else(|| Self(error.into()))
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self(error.into())
    }
}

impl From<::postgres::Error> for Error {
    /// For a refusal, the library's own text is only "db error".
    fn from(error: ::postgres::Error) -> Self {
        damage::in_postgres(&error).unwrap_or_else(|| match error.as_db_error() {
            Some(refusal) => Self(anyhow::anyhow!("PostgreSQL says: {}", refusal.message())),
            None => Self(error.into()),
        })
    }
}
