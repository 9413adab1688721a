//! Reading the audit trail, as far as the reader's scope allows.

use serde::Deserialize;
use trimtab_protocol::api::{AuditEntry, AuditOutcome, AuditPage};

use super::Query;
use crate::{devices::search::has, error::Result, order::Action};

const BATCH: u32 = 1000;
/// One request goes through this many entries at most. Its cursor leads on from there.
const SEARCHED: usize = 50_000;

/// An entry must meet every term that is not empty.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AuditFilter {
    pub who: String,
    pub action: String,
    pub device: String,
    pub outcome: String,
    /// Words to find anywhere in it.
    pub q: String,
}

impl AuditFilter {
    /// Those that are not empty.
    pub fn terms(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let all = [
            ("q", &self.q),
            ("who", &self.who),
            ("action", &self.action),
            ("device", &self.device),
            ("outcome", &self.outcome),
        ];
        all.into_iter().map(|(key, value)| (key, value.as_str())).filter(|(_, value)| !value.is_empty())
    }

    fn selects(&self, entry: &AuditEntry) -> bool {
        let is = |wanted: &str, own: &str| wanted.is_empty() || wanted == own;
        let texts = || {
            [&entry.who, &entry.what, &entry.address].into_iter().chain(&entry.devices).chain(&entry.reason)
        };
        is(&self.who, &entry.who)
            && is(&self.action, &entry.action)
            && is(&self.outcome, entry.outcome.as_str())
            && (self.device.is_empty() || entry.devices.contains(&self.device))
            && self.q.split_whitespace().take(32).all(|word| texts().any(|text| has(text, word)))
    }
}

impl Query<'_> {
    /// Someone with a match sees what they have done, what was done to their devices, and how the rollout was steered.
    fn visible(&self, mut entry: AuditEntry) -> Option<AuditEntry> {
        if self.snapshot.scope.is_whole_fleet() {
            return Some(entry);
        }
        entry.devices.retain(|device| self.snapshot.covers(device));
        let has_steered = entry.outcome == AuditOutcome::Done
            && Action::STEERING.iter().any(|own| own.as_str() == entry.action);
        (entry.who == self.operator.person.name || !entry.devices.is_empty() || has_steered).then_some(entry)
    }

    /// The entries with a number below `before`, newest first.
    pub fn audit(&self, filter: &AuditFilter, mut before: i64, limit: usize) -> Result<AuditPage> {
        let (mut entries, mut searched) = (Vec::new(), 0);
        while searched < SEARCHED {
            let rows = self.source.state.store.read(|reader| reader.audit_before(before, BATCH))?;
            if rows.is_empty() {
                return Ok(AuditPage { entries, next: None });
            }
            for row in rows {
                let number = row.entry.number;
                match self.visible(row.entry).filter(|entry| filter.selects(entry)) {
                    Some(_) if entries.len() == limit => {
                        return Ok(AuditPage { entries, next: Some(before.to_string()) });
                    }
                    found => entries.extend(found),
                }
                (before, searched) = (number, searched + 1);
            }
        }
        Ok(AuditPage { entries, next: Some(before.to_string()) })
    }

    /// The orders that have changed the rollout, newest first.
    pub fn steering(&self, limit: u32) -> Result<Vec<AuditEntry>> {
        Ok(self
            .source
            .state
            .store
            .read(|reader| reader.steering(limit))?
            .into_iter()
            .map(|row| row.entry)
            .collect())
    }
}
