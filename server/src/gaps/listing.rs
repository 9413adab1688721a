//! Gaps as the API and the dashboard show them.

use std::collections::BTreeMap;

use trimtab_protocol::{
    api::{Approval, ApprovalTally, GapListing, GapSummary},
    gap::Remedy,
    text::counted,
};

use super::{
    advice::Advised,
    experience::Experience,
    ranking::{GapGroup, Member},
};
use crate::{
    clock::now,
    order::Selection,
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
        let (gap, mut free) = (group.representative.gap, Selection::default());
        let (members, mut tallies) = (group.members(), BTreeMap::new());
        for member in &members {
            let device = member.id;
            let approval = approvals.latest(device, &gap.resource);
            if approval.as_ref().is_none_or(|approval| !is_open(approval, now)) {
                free.0.push((device, member.mark(approval.as_ref().map(|own| own.step.approval.as_str()))));
            }
            let Some(Approval { step, time, .. }) = &approval else { continue };
            let first = || (step.reason.clone(), 0, Selection::default());
            let (_, latest, selection) =
                tallies.entry((step.outcome, step.remedy.clone())).or_insert_with(first);
            *latest = (*time).max(*latest);
            selection.0.push((device, step.approval.clone()));
        }
        let tallies = tallies.into_iter().map(|((outcome, remedy), (reason, time, selection))| {
            ApprovalTally { remedy, outcome, count: selection.0.len(), reason, time, seen: selection.seen() }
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
            count: group.count,
            devices: members.iter().take(NAMED).map(|member| member.id.into()).collect(),
            next: experience.next().map(String::from),
            remedies: experience
                .remedies
                .into_iter()
                .map(|remedy| for_all(remedy, group, &members))
                .collect(),
            record: experience.record,
            advice: advised.by_gap.remove(group.id),
            approvals: tallies.collect(),
            free: free.0.len(),
            seen: free.seen(),
        }
    };
    GapListing {
        gaps: gaps.iter().take(most).map(summary).collect(),
        count: gaps.len(),
        adviser: advised.status,
    }
}

/// `remedy` is that of the device which speaks for the gap. Its description must not pass for that of the others.
fn for_all(remedy: Remedy, group: &GapGroup, members: &[Member]) -> Remedy {
    let mut others = members.iter().filter(|member| member.does(remedy.id.as_str()) != Some(&remedy.does));
    let Some(first) = others.next() else { return remedy };
    let (own, count) = (group.representative.id, counted(others.count() + 1, "device"));
    let does = format!("{} on {own}, and something else on {count}, such as {}", remedy.does, first.id);
    Remedy { does, ..remedy }
}
