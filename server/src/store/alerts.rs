//! The alerts that have been sent.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Result,
    connection::{Connection, Transaction},
    value::Json,
};

/// What has been told of one cause.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SentAlert {
    pub at: i64,
    /// The devices that the alert was about and that have not recovered, or a commit.
    pub subjects: BTreeSet<String>,
    /// `None` in a row from a server that had one target, and told of no endings.
    #[serde(default)]
    pub course: Option<AlertCourse>,
}

/// A cause from its first alert to its end.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AlertCourse {
    /// Counts the alerts for this cause.
    pub round: u32,
    pub began: i64,
    pub ended: Option<i64>,
    /// Of the last alert.
    pub summary: String,
    pub reason: String,
    /// For how many seconds the cause must be gone before it has ended.
    pub calm: i64,
    /// Devices that have had the cause since the last alert, and have not recovered.
    pub joined: BTreeSet<String>,
    /// How many devices have left the fleet without recovering.
    pub departed: usize,
    /// By the id of a target, which is a digest and never its URL.
    pub delivered: BTreeMap<String, AlertDelivery>,
}

/// The last message that one target has accepted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct AlertDelivery {
    pub round: u32,
    pub at: i64,
    pub is_ending: bool,
}

#[derive(Deserialize)]
struct AlertRow<K> {
    cause: K,
    body: Json<SentAlert>,
}

impl Connection {
    pub fn alerts<K: DeserializeOwned + Ord>(&mut self) -> Result<BTreeMap<K, SentAlert>> {
        let rows = self.sql.rows("SELECT cause, body FROM alerts", &[])?;
        Ok(rows.into_iter().map(|AlertRow { cause, body }| (cause, body.0)).collect())
    }
}

impl Transaction<'_> {
    pub fn set_alerts(&mut self, alerts: &BTreeMap<impl ToString, SentAlert>) -> Result<()> {
        self.sql.change("DELETE FROM alerts", &[])?;
        alerts.iter().try_for_each(|(cause, sent)| self.sql.put("alerts", "cause", &cause.to_string(), sent))
    }
}
