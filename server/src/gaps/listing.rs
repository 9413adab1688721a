//! Gaps as the API and the dashboard show them.

use std::collections::BTreeMap;

use trimtab_protocol::api::{Approval, ApprovalTally, GapListing, GapSummary};

use super::{advice::Advised, experience::Experience, ranking::GapGroup};
use crate::{
    clock::now,
    state::approvals::{ApprovalTable, is_open},
    store::TrackRecords,
};

/// How many of a gap's devices are named.
const NAMED: usize = 100;

/// The first `most` of `gaps`.
pub fn listing(
    gaps: &[GapGroup],
    most: usize,
    approvals: &ApprovalTable,
    records: &TrackRecords,
    mut advised: Advised,
) -> GapListing {
    let now = now();
    let summary = |group: &GapGroup| {
        let (gap, mut tallies) = (group.representative.gap, BTreeMap::<_, ApprovalTally>::new());
        let devices = || group.members.iter().map(|member| member.view.id);
        let mut free = group.members.len();
        approvals.visit(devices(), &gap.resource, |approval @ Approval { step, .. }| {
            free = free.saturating_sub(is_open(approval, now).into());
            let first = || ApprovalTally {
                remedy: step.remedy.clone(),
                outcome: step.outcome,
                count: 0,
                reason: step.reason.clone(),
            };
            tallies.entry((step.outcome, step.remedy.clone())).or_insert_with(first).count += 1;
        });
        let experience = Experience::of(group, records, approvals);
        GapSummary {
            id: group.id.into(),
            resource: gap.resource.clone(),
            reason: gap.reason.clone(),
            score: group.score,
            severity: group.severity,
            escalated: group.escalated,
            age_seconds: group.age_seconds,
            failed_repairs: group.failed_repairs,
            count: group.members.len(),
            devices: devices().take(NAMED).map(String::from).collect(),
            next: experience.next().map(String::from),
            remedies: experience.remedies,
            record: experience.record,
            advice: advised.by_gap.remove(group.id),
            approvals: tallies.into_values().collect(),
            free,
        }
    };
    GapListing {
        gaps: gaps.iter().take(most).map(summary).collect(),
        count: gaps.len(),
        adviser: advised.status,
    }
}
