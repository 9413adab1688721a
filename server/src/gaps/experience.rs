//! Which remedy to try next, by how each has fared on the same gap in this fleet. It needs no model.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_protocol::{api::TrackRecord, gap::Remedy};

use super::ranking::GapGroup;
use crate::{
    state::approvals::{ApprovalTable, tried_since},
    store::TrackRecords,
};

pub struct Experience {
    /// The likeliest to help first. Equals keep the order of the commit.
    pub remedies: Vec<Remedy>,
    pub record: BTreeMap<String, TrackRecord>,
    /// What has failed, since the gap opened, on the device that speaks for it.
    pub tried: BTreeSet<String>,
}

impl Experience {
    pub fn of(group: &GapGroup, records: &TrackRecords, approvals: &ApprovalTable) -> Self {
        let (own, record) = (group.representative, records.get(group.id).cloned().unwrap_or_default());
        let chance = |remedy: &Remedy| record.get(remedy.id.as_str()).copied().unwrap_or_default().chance();
        let mut remedies = own.gap.remedies.clone();
        remedies.sort_by(|a, b| chance(b).total_cmp(&chance(a)));
        let last = approvals.latest(own.id, &own.gap.resource);
        Self { remedies, record, tried: last.map(|last| tried_since(&last, own.since)).unwrap_or_default() }
    }

    /// `None` while nothing is known, and once all have failed.
    pub fn next(&self) -> Option<&str> {
        let mut untried =
            self.remedies.iter().map(|remedy| remedy.id.as_str()).filter(|id| !self.tried.contains(*id));
        untried.next().filter(|_| !self.record.is_empty() || !self.tried.is_empty())
    }
}
