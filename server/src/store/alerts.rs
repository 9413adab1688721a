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
    /// Devices, or a commit.
    pub subjects: BTreeSet<String>,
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
