//! The audit trail. Nothing but its age removes an entry.

use serde::Deserialize;
use trimtab_protocol::api::AuditEntry;

use super::{
    Result,
    connection::{Connection, Transaction},
    value::{Cell, json},
};

/// How many of one person's orders are searched for a repeat.
const RECENT: u32 = 200;

#[derive(Deserialize)]
pub struct AuditRow {
    number: i64,
    /// Equal for an order and its repeat. Empty if the order did not name what its sender saw.
    pub fingerprint: String,
    #[serde(rename = "body", deserialize_with = "json")]
    pub entry: AuditEntry,
}

impl Transaction<'_> {
    /// The database gives it its number. `steers` is for an order that has changed the rollout.
    pub fn add_audit_entry(&mut self, entry: &AuditEntry, steers: bool, fingerprint: &str) -> Result<()> {
        let add = "INSERT INTO audit (time, who, steers, fingerprint, body) VALUES ($1, $2, $3, $4, $5)";
        let body = serde_json::to_string(entry)?;
        self.sql.change(add, &cells![entry.when, entry.who.as_str(), steers, fingerprint, body]).map(drop)
    }
}

impl Connection {
    /// Newest first, as are the others.
    pub fn audit_before(&mut self, number: i64, limit: u32) -> Result<Vec<AuditRow>> {
        self.audit_where("number < $2", &cells![limit, number])
    }

    /// The orders that have changed the rollout.
    pub fn steering(&mut self, limit: u32) -> Result<Vec<AuditRow>> {
        self.audit_where("steers", &cells![limit])
    }

    pub fn recent_orders_of(&mut self, who: &str) -> Result<Vec<AuditRow>> {
        self.audit_where("who = $2", &cells![RECENT, who])
    }

    /// The first cell is the limit.
    fn audit_where(&mut self, condition: &str, cells: &[Cell]) -> Result<Vec<AuditRow>> {
        let query = format!(
            "SELECT number, fingerprint, body FROM audit WHERE {condition} ORDER BY number DESC LIMIT $1"
        );
        let mut rows: Vec<AuditRow> = self.sql.rows(&query, cells)?;
        rows.iter_mut().for_each(|row| row.entry.number = row.number);
        Ok(rows)
    }
}
