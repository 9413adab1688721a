//! The latest approval for each resource of each device, and the latest request for each of its tasks.
//! One is offered to its device until that takes or refuses it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::RwLock,
};

use trimtab_protocol::{
    api::Approval,
    report::{Event, EventKind, LARGEST_OUTPUT, Outcome, RemedyRequest, RemedyStep},
    text::{clipped, printable},
};

use crate::{
    clock::{DAY, HOUR},
    locks::{read, write},
};

/// In seconds. It is long enough for a daily window, and for a device that is off for a night.
const VALID: i64 = 2 * DAY;
/// After this long, a remedy whose outcome never came stands in the way of no other.
const OUTCOME_AWAITED: i64 = HOUR;
/// Between two approvals for one resource, if the second is automatic.
const QUIET: i64 = HOUR;
/// A gap's age comes in whole seconds, and some time after it was measured.
const AGE_SLACK: i64 = 5;
/// The `approved_by` of an automatic approval. No operator can have this name.
pub const AUTO_APPROVER: &str = "auto_approve";

/// From when and until when it is offered to its device.
pub fn validity(approval: &Approval) -> (i64, i64) {
    approval.valid.unwrap_or((approval.time, approval.time + VALID))
}

/// The remedies that have failed on a gap that is open `since` then, where `last` is the latest approval for it.
pub fn tried_since(last: &Approval, since: i64) -> BTreeSet<String> {
    if last.time + AGE_SLACK < since || last.step.outcome == Outcome::Helped {
        return BTreeSet::new();
    }
    let has_failed = matches!(last.step.outcome, Outcome::NoEffect | Outcome::Failed);
    last.tried.iter().chain(has_failed.then_some(&last.step.remedy)).cloned().collect()
}

/// Whether its device may still take it.
pub fn is_pending(approval: &Approval, now: i64) -> bool {
    approval.step.outcome.is_pending() && now < validity(approval).1
}

pub fn is_overdue(approval: &Approval, now: i64) -> bool {
    approval.step.outcome.is_pending() && !is_pending(approval, now)
}

/// Whether it stands in the way of another.
pub fn is_open(approval: &Approval, now: i64) -> bool {
    is_pending(approval, now)
        || (approval.step.outcome == Outcome::Started && now < validity(approval).0 + OUTCOME_AWAITED)
}

/// Its `in_vain`, with what has come of the approval itself.
pub fn all_in_vain(approval: &Approval) -> BTreeSet<String> {
    let (mut all, remedy) = (approval.in_vain.clone(), &approval.step.remedy);
    match approval.step.outcome {
        Outcome::Helped => drop(all.remove(remedy)),
        Outcome::Started | Outcome::NoEffect | Outcome::Failed | Outcome::Withdrawn => {
            all.insert(remedy.clone());
        }
        Outcome::Approved | Outcome::Waiting | Outcome::Refused | Outcome::Expired | Outcome::Succeeded => {}
    }
    all
}

/// Whether `remedy`, proposed at the time `proposed`, may follow `last` without a person.
pub fn leaves_room(last: &Approval, remedy: &str, proposed: i64, now: i64) -> bool {
    !is_open(last, now)
        && now >= last.time + QUIET
        && !all_in_vain(last).contains(remedy)
        && (last.step.outcome == Outcome::Helped || last.time < proposed)
}

pub fn with_outcome(approval: Approval, outcome: Outcome, reason: Option<String>) -> Approval {
    Approval { step: RemedyStep { outcome, reason, ..approval.step }, ..approval }
}

/// By device. An approval gets here after its transaction has committed, and before the next begins.
#[derive(Default)]
pub struct ApprovalTable(RwLock<HashMap<String, Vec<Approval>>>);

impl ApprovalTable {
    pub(super) fn replace(&self, all: Vec<Approval>) {
        let fresh = Self::default();
        fresh.learn(all);
        std::mem::swap(&mut *write(&self.0), &mut *write(&fresh.0));
    }

    pub fn learn(&self, approvals: Vec<Approval>) {
        for approval in approvals {
            let mut by_device = write(&self.0);
            let own = by_device.entry(approval.device.clone()).or_default();
            own.retain(|other| other.step.resource != approval.step.resource);
            own.reserve_exact(1);
            own.push(approval);
        }
    }

    pub fn forget_before(&self, time: i64) {
        for device in self.devices_with(|own| own.time < time) {
            let mut by_device = write(&self.0);
            let mut kept = by_device.remove(&device).unwrap_or_default();
            kept.retain(|own| own.time >= time);
            by_device.extend((!kept.is_empty()).then_some((device, kept)));
        }
    }

    pub fn of(&self, device: &str) -> Vec<Approval> {
        read(&self.0).get(device).cloned().unwrap_or_default()
    }

    pub fn devices_with(&self, is_meant: impl Fn(&Approval) -> bool) -> Vec<String> {
        read(&self.0).iter().filter(|(_, own)| own.iter().any(&is_meant)).map(|(id, _)| id.clone()).collect()
    }

    pub fn latest(&self, device: &str, resource: &str) -> Option<Approval> {
        read(&self.0).get(device)?.iter().find(|own| own.step.resource == resource).cloned()
    }

    /// When the next one that a rate holds back is due.
    pub fn next_start(&self, device: &str, now: i64) -> Option<i64> {
        let by_device = read(&self.0);
        let pending = by_device.get(device)?.iter().filter(|own| is_pending(own, now));
        pending.map(|own| validity(own).0).filter(|start| *start > now).min()
    }

    pub fn orders(&self, device: &str, now: i64) -> Vec<RemedyRequest> {
        let order = |Approval { step, shown, .. }: &Approval| RemedyRequest {
            shown: shown.clone(),
            approval: step.approval.clone(),
            resource: step.resource.clone(),
            remedy: step.remedy.clone(),
            automatic: step.approved_by.as_deref() == Some(AUTO_APPROVER),
            parameters: step.parameters.clone(),
        };
        read(&self.0)
            .get(device)
            .into_iter()
            .flatten()
            .filter(|approval| {
                is_pending(approval, now) && approval.valid.is_none_or(|(start, _)| now >= start)
            })
            .map(order)
            .collect()
    }

    /// The approvals that a device's events change. What only the server can know is taken out of the events.
    pub fn answered(&self, device: &str, events: &mut [Event]) -> Vec<Approval> {
        let mut changed = HashMap::new();
        for Event { happening, id, .. } in events {
            let (EventKind::Remedy(step) | EventKind::Task(step)) = happening else { continue };
            if matches!(step.outcome, Outcome::Approved | Outcome::Withdrawn | Outcome::Expired) {
                *happening = EventKind::Unknown;
                continue;
            }
            (step.proposed_by, step.approved_by) = (None, None);
            if let Some(output) = &mut step.output {
                *output = printable(output);
                output.truncate(output.floor_char_boundary(LARGEST_OUTPUT));
                *id = step.event_id();
            }
            let stored = || self.of(device).into_iter().find(|own| own.step.approval == step.approval);
            let Some(own) = changed.get(&step.approval).cloned().or_else(stored) else { continue };
            // Events may come twice. A start that crossed a withdrawal has happened all the same.
            let is_news = match own.step.outcome {
                Outcome::Approved | Outcome::Waiting => true,
                Outcome::Started => step.outcome != Outcome::Waiting,
                Outcome::Withdrawn | Outcome::Expired => {
                    !matches!(step.outcome, Outcome::Waiting | Outcome::Refused)
                }
                Outcome::Helped
                | Outcome::NoEffect
                | Outcome::Failed
                | Outcome::Refused
                | Outcome::Succeeded => false,
            };
            if is_news {
                let reason = step.reason.as_deref().map(|reason| clipped(reason, 400));
                let mut own = with_outcome(own, step.outcome, reason);
                own.step.exit_status = step.exit_status;
                changed.insert(step.approval.clone(), own);
            }
        }
        changed.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn approval(outcome: Outcome) -> Approval {
        let step = RemedyRequest { approval: "a".into(), remedy: "run:a".into(), ..RemedyRequest::default() }
            .step(outcome, None);
        Approval {
            tried: BTreeSet::new(),
            valid: None,
            shown: None,
            device: "d".into(),
            gap: "g".into(),
            time: 1000,
            step,
            in_vain: ["run:old".into()].into(),
        }
    }

    #[test]
    fn a_proposal_is_repeated_without_a_person_only_where_it_has_helped_and_not_within_the_hour() {
        let (before, after, later) = (900, 1100, 1000 + QUIET);
        assert!(leaves_room(&approval(Outcome::Helped), "run:a", before, later));
        assert!(!leaves_room(&approval(Outcome::Helped), "run:a", before, later - 1));
        assert!(!leaves_room(&approval(Outcome::Helped), "run:old", after, later));
        for outcome in [Outcome::NoEffect, Outcome::Failed, Outcome::Withdrawn, Outcome::Started] {
            assert!(!leaves_room(&approval(outcome), "run:a", after, crate::store::RETENTION), "{outcome:?}");
            assert!(leaves_room(&approval(outcome), "run:b", after, later), "{outcome:?}");
        }
        assert_eq!(
            [before, after].map(|at| leaves_room(&approval(Outcome::Refused), "run:a", at, later)),
            [false, true]
        );
        assert!(!leaves_room(&approval(Outcome::Waiting), "run:b", after, later));
    }

    #[test]
    fn an_order_is_offered_for_two_days_and_no_late_event_brings_it_back() {
        let approvals = ApprovalTable::default();
        approvals.learn(vec![approval(Outcome::Approved)]);
        assert_eq!([VALID - 1, VALID].map(|age| approvals.orders("d", 1000 + age).len()), [1, 0]);
        let event = |outcome| Event {
            id: String::new(),
            age_seconds: 0,
            happening: EventKind::Remedy(approval(outcome).step),
        };
        approvals.learn(
            approvals.answered("d", &mut [Outcome::Started, Outcome::Waiting, Outcome::Approved].map(event)),
        );
        assert_eq!(
            (approvals.of("d")[0].step.outcome, approvals.orders("d", 1000)),
            (Outcome::Started, Vec::new())
        );
    }
}
