//! The log through which servers that share a database pass on what devices say. SQLite has none.
//!
//! Servers write to it at the same time, so its rows do not appear in the order of their numbers. A reader keeps
//! PostgreSQL's snapshot of its last reading, and asks for the rows of the transactions that had not ended in that.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Result,
    changes::{Backlog, KEPT},
    connection::{Bookmark, Transaction},
    value::Json,
};

/// After this long without a reading, rows may have been dropped unread.
const FRESH: Duration = Duration::from_secs(KEPT as u64 * 3 / 4);
const POSITION: &str = "SELECT pg_current_snapshot()::text AS snapshot, (SELECT coalesce(max(number), 0) FROM messages) AS number";
/// The time leaves out rows from a backup, whose transactions were another database's.
const UNREAD: &str = "SELECT number, body FROM messages WHERE server <> $2 AND time >= $3
    AND (xid >= pg_snapshot_xmax($1::pg_snapshot)::text::bigint
        OR xid = ANY (ARRAY(SELECT pg_snapshot_xip($1::pg_snapshot)::text::bigint)))";

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Row<T> {
    snapshot: String,
    number: i64,
    body: Option<Json<Vec<T>>>,
}

impl Transaction<'_> {
    /// What the other servers have heard since the last call, with each device's reports in their order.
    pub fn messages<T: DeserializeOwned>(&mut self, now: i64) -> Result<Backlog<T>> {
        if !self.is_shared() {
            return Ok(Backlog::Changes(Vec::new()));
        }
        let (at, server) = (Instant::now(), self.writer.server);
        let last = self.writer.bookmark.as_ref().filter(|last| last.at.elapsed() < FRESH);
        let last = last.map(|last| (last.snapshot.clone(), last.number));
        let rows: Vec<Row<T>> = match &last {
            None => self.sql.rows(POSITION, &[])?,
            // In one statement, so that the snapshot is that of the rows.
            Some((snapshot, _)) => self.sql.rows(
                &format!(
                    "SELECT snapshot, position.number, body FROM ({POSITION}) position
                    LEFT JOIN ({UNREAD}) unread ON true ORDER BY unread.number"
                ),
                &cells![snapshot.as_str(), server, now - KEPT],
            )?,
        };
        let next =
            rows.first().map(|row| Bookmark { snapshot: row.snapshot.clone(), number: row.number, at });
        // The highest number falls only if a backup has taken the log's place.
        let is_whole = last.zip(next.as_ref()).is_some_and(|((_, number), next)| next.number >= number);
        self.writer.bookmark = next;
        let messages = rows.into_iter().filter_map(|row| row.body).flat_map(|Json(messages)| messages);
        Ok(if is_whole { Backlog::Changes(messages.collect()) } else { Backlog::Unknown })
    }

    /// Tells the other servers, if the transaction commits.
    pub fn pass_on(&mut self, messages: &[impl Serialize], now: i64) -> Result<()> {
        if self.is_shared() && !messages.is_empty() {
            let insert = "INSERT INTO messages (xid, server, time, body) VALUES (pg_current_xact_id()::text::bigint, $1, $2, $3)";
            let cells = cells![self.writer.server, now, serde_json::to_string(messages)?];
            self.sql.change(insert, &cells)?;
        }
        Ok(())
    }

    /// For the leader. The newest row stays.
    pub fn drop_old_messages(&mut self, now: i64) -> Result<()> {
        let trim = "DELETE FROM messages WHERE time < $1 AND number < (SELECT max(number) FROM messages)";
        self.sql.change(trim, &cells![now - KEPT]).map(drop)
    }
}
