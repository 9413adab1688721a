//! The commits that the server has taken up, each with what it changes.

use serde::{Deserialize, Serialize};

use super::{
    Result,
    connection::{Connection, Transaction},
    value::{Json, json},
};

pub const COMMITS_KEPT: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct CommitRecord {
    pub commit: String,
    pub subject: String,
    /// When the server took it up.
    pub time: i64,
    /// `None` if there was no earlier commit to compare with.
    pub plan: Option<Plan>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Plan {
    /// The commit that the server had before.
    pub from: String,
    /// How many devices get another state, and how many of those `changes` is from.
    pub changed: usize,
    pub compared: usize,
    pub joined: usize,
    pub left: usize,
    /// The devices for which the commit does not render.
    pub invalid: usize,
    /// The first of those.
    #[serde(default)]
    pub first_invalid: Vec<String>,
    pub changes: Vec<PlannedChange>,
    /// How many more there were than are kept.
    pub omitted: usize,
}

#[derive(Serialize, Deserialize)]
pub struct PlannedChange {
    pub resource: String,
    pub verb: ChangeVerb,
    pub count: usize,
    /// The first of them.
    pub devices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeVerb {
    Adds,
    Changes,
    Removes,
}

#[derive(Deserialize)]
pub struct CommitRow {
    pub number: i64,
    #[serde(rename = "body", deserialize_with = "json")]
    pub record: CommitRecord,
}

impl Connection {
    /// Newest first.
    pub fn commits_before(&mut self, number: i64, limit: u32) -> Result<Vec<CommitRow>> {
        let query = "SELECT number, body FROM commits WHERE number < $1 ORDER BY number DESC LIMIT $2";
        self.sql.rows(query, &cells![number, limit])
    }

    /// The newest whose hash starts so.
    pub fn commit_record(&mut self, start: &str) -> Result<Option<CommitRecord>> {
        let query =
            "SELECT body FROM commits WHERE substr(hash, 1, length($1)) = $1 ORDER BY number DESC LIMIT 1";
        Ok(self.sql.column(query, &cells![start])?.pop().map(|Json(record)| record))
    }
}

impl Transaction<'_> {
    pub fn add_commit(&mut self, record: &CommitRecord) -> Result<()> {
        let row = cells![record.commit.as_str(), record.time, serde_json::to_string(record)?];
        self.sql.change("INSERT INTO commits (hash, time, body) VALUES ($1, $2, $3)", &row).map(drop)
    }
}
