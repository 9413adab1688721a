//! Approved remedies. One is offered to its device until that takes or refuses it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Mutex,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    report::{Event, Happening, Order, Outcome, Step},
    text::clipped,
};

use crate::{
    adviser::Advice,
    app::{App, lock, now},
    gap::{Member, Shared},
    replica::{Change, Writing},
};

/// In seconds. It is long enough for a daily window, and for a device that is off for a night.
const VALID: i64 = 2 * 86_400;
/// After this long, a remedy whose outcome never came stands in the way of no other.
const OUTCOME_AWAITED: i64 = 3600;
/// Between two approvals for one resource, if the second is automatic.
const QUIET: i64 = 3600;
pub(crate) const KEPT: i64 = 90 * 86_400;
/// In one transaction, for which reports wait.
const BATCH: usize = 1024;
const SETTING: &str = "auto_approve";

/// The latest for one resource of one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub device: String,
    pub gap: String,
    /// When it was approved, in Unix seconds.
    pub time: i64,
    /// Where it stands.
    #[serde(flatten)]
    pub step: Step,
    /// The remedies that were approved before it, and have not helped since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub in_vain: BTreeSet<String>,
}

pub(crate) enum Approver {
    /// As the timeline names them.
    Operator(String),
    Setting,
}

/// By device. It changes only while the database is locked, and after that has.
#[derive(Default)]
pub(crate) struct Approvals(Mutex<HashMap<String, Vec<Approval>>>);

impl Approval {
    fn is_pending(&self, now: i64) -> bool {
        self.step.outcome.is_pending() && now < self.time + VALID
    }

    /// Whether it stands in the way of another.
    pub(crate) fn is_open(&self, now: i64) -> bool {
        self.is_pending(now) || (self.step.outcome == Outcome::Started && now < self.time + OUTCOME_AWAITED)
    }

    /// `in_vain`, with what has come of this one.
    fn all_in_vain(&self) -> BTreeSet<String> {
        let (mut all, remedy) = (self.in_vain.clone(), &self.step.remedy);
        match self.step.outcome {
            Outcome::Helped => drop(all.remove(remedy)),
            Outcome::Started | Outcome::NoEffect | Outcome::Failed | Outcome::Withdrawn => {
                all.insert(remedy.clone());
            }
            Outcome::Approved | Outcome::Waiting | Outcome::Refused | Outcome::Expired => {}
        }
        all
    }

    /// Whether `remedy`, proposed at the time `proposed`, may follow it without a person.
    fn leaves_room(&self, remedy: &str, proposed: i64, now: i64) -> bool {
        !self.is_open(now)
            && now >= self.time + QUIET
            && !self.all_in_vain().contains(remedy)
            && (self.step.outcome == Outcome::Helped || self.time < proposed)
    }

    fn turned(&self, outcome: Outcome, reason: Option<String>) -> Self {
        Self { step: Step { outcome, reason, ..self.step.clone() }, ..self.clone() }
    }
}

impl Approvals {
    pub fn replace(&self, all: Vec<Approval>) {
        lock(&self.0).clear();
        self.learn(all);
    }

    pub fn learn(&self, approvals: Vec<Approval>) {
        let mut by_device = lock(&self.0);
        for approval in approvals {
            let own = by_device.entry(approval.device.clone()).or_default();
            own.retain(|other| other.step.resource != approval.step.resource);
            own.reserve_exact(1);
            own.push(approval);
        }
    }

    pub fn of(&self, device: &str) -> Vec<Approval> {
        lock(&self.0).get(device).cloned().unwrap_or_default()
    }

    pub fn visit<'a>(
        &self,
        devices: impl Iterator<Item = &'a str>,
        resource: &str,
        visit: impl FnMut(&Approval),
    ) {
        let by_device = lock(&self.0);
        let all = devices
            .take_while(|_| !by_device.is_empty())
            .filter_map(|device| by_device.get(device))
            .flatten();
        all.filter(|approval| approval.step.resource == resource).for_each(visit);
    }

    pub fn orders(&self, device: &str, now: i64) -> Vec<Order> {
        let order = |Approval { step, .. }: &Approval| Order {
            approval: step.approval.clone(),
            resource: step.resource.clone(),
            remedy: step.remedy.clone(),
            automatic: step.approved_by.as_deref() == Some(SETTING),
        };
        lock(&self.0)
            .get(device)
            .into_iter()
            .flatten()
            .filter(|approval| approval.is_pending(now))
            .map(order)
            .collect()
    }

    /// The approvals that a device's events change. What only the server can know is taken out of the events.
    pub fn answered(&self, device: &str, events: &mut [Event]) -> Vec<Approval> {
        let mut changed = HashMap::new();
        for Event { happening, .. } in events {
            let Happening::Remedy(step) = happening else { continue };
            if matches!(step.outcome, Outcome::Approved | Outcome::Withdrawn | Outcome::Expired) {
                *happening = Happening::Unknown;
                continue;
            }
            (step.proposed_by, step.approved_by) = (None, None);
            let stored = || self.of(device).into_iter().find(|own| own.step.approval == step.approval);
            let Some(own) = changed.get(&step.approval).cloned().or_else(stored) else { continue };
            // Events may come twice. A start that crossed a withdrawal has happened all the same.
            let is_news = match own.step.outcome {
                Outcome::Approved | Outcome::Waiting => true,
                Outcome::Started => step.outcome != Outcome::Waiting,
                Outcome::Withdrawn | Outcome::Expired => {
                    !matches!(step.outcome, Outcome::Waiting | Outcome::Refused)
                }
                Outcome::Helped | Outcome::NoEffect | Outcome::Failed | Outcome::Refused => false,
            };
            if is_news {
                let reason = step.reason.as_deref().map(|reason| clipped(reason, 400));
                changed.insert(step.approval.clone(), own.turned(step.outcome, reason));
            }
        }
        changed.into_values().collect()
    }
}

/// Stores what `decide` makes of each of `items`, with an entry in the timeline, and tells the devices. Returns those.
fn settle<T>(app: &App, items: &[T], decide: impl Fn(&T) -> Result<Vec<Approval>>) -> Result<Vec<String>> {
    let mut devices = Vec::new();
    for batch in items.chunks(BATCH) {
        let mut writing = Writing::begin(app)?;
        let changed = batch.iter().map(&decide).collect::<Result<Vec<_>>>()?.concat();
        writing.set_approvals(&changed)?;
        writing.add_steps(&changed, now())?;
        writing.announce(&Change::Approvals(changed.clone()), now())?;
        writing.commit()?;
        devices.extend(changed.iter().map(|approval| approval.device.clone()));
        app.approvals.learn(changed);
    }
    if !devices.is_empty() {
        app.hint();
    }
    Ok(devices)
}

/// For each device of `gap` that has no other under way. `advice` counts as the proposer only if it names `remedy`.
pub(crate) fn approve(
    app: &App,
    gap: &Shared,
    remedy: &str,
    advice: Option<&Advice>,
    approver: &Approver,
) -> Result<Vec<String>> {
    let (advice, now) = (advice.filter(|advice| advice.remedy.as_deref() == Some(remedy)), now());
    let last = |Member { glance, gap }: &Member| {
        app.approvals.of(glance.id).into_iter().find(|last| last.step.resource == gap.resource)
    };
    let is_free = |member: &Member| {
        let (last, gap) = (last(member), member.gap);
        match approver {
            Approver::Operator(_) => last.is_none_or(|last| !last.is_open(now)),
            Approver::Setting => {
                gap.remedies.iter().any(|own| own.automatic && own.id.to_string() == remedy)
                    && advice.is_some_and(|advice| {
                        last.is_none_or(|last| last.leaves_room(remedy, advice.time, now))
                    })
            }
        }
    };
    let free: Vec<_> = gap.members.iter().copied().filter(is_free).collect();
    settle(app, &free, |member| {
        let mut id = [0; 8];
        aws_lc_rs::rand::fill(&mut id)?;
        let step = Step {
            approval: hex::encode(id),
            resource: member.gap.resource.clone(),
            remedy: remedy.into(),
            outcome: Outcome::Approved,
            reason: advice.map(|advice| advice.reason.clone()),
            proposed_by: advice.map(|advice| advice.model.clone()),
            approved_by: Some(if let Approver::Operator(name) = approver { name } else { SETTING }.into()),
        };
        let mut in_vain = last(member).map(|last| last.all_in_vain()).unwrap_or_default();
        in_vain.retain(|old| member.gap.remedies.iter().any(|listed| listed.id.to_string() == *old));
        // Once more, now that no other request or server can come in between.
        let approval = is_free(member).then(|| Approval {
            device: member.glance.id.into(),
            gap: gap.id.into(),
            time: now,
            step,
            in_vain,
        });
        Ok(approval.into_iter().collect())
    })
}

/// What waits on `devices` for the gap `id`, or was approved for it while it had another reason.
pub(crate) fn withdraw(
    app: &App,
    id: &str,
    gap: Option<&Shared>,
    devices: &[&str],
    operator: &str,
) -> Result<Vec<String>> {
    let members = gap.iter().flat_map(|gap| &gap.members);
    let places: HashSet<_> = members.map(|member| (member.glance.id, member.gap.resource.as_str())).collect();
    let withdrawn = |device: &&str| -> Vec<_> {
        let is_meant = |own: &&Approval| {
            own.is_pending(now()) && (own.gap == id || places.contains(&(device, &own.step.resource)))
        };
        app.approvals
            .of(device)
            .iter()
            .filter(is_meant)
            .map(|own| own.turned(Outcome::Withdrawn, Some(format!("by {operator}"))))
            .collect()
    };
    let concerned: Vec<_> = devices.iter().copied().filter(|device| !withdrawn(device).is_empty()).collect();
    settle(app, &concerned, |device| Ok(withdrawn(device)))
}

/// Closes what no device has taken in time, and forgets what the database drops.
pub(crate) fn expire(app: &App) -> Result<()> {
    let (now, mut overdue) = (now(), Vec::new());
    let is_overdue = |own: &Approval| own.step.outcome.is_pending() && !own.is_pending(now);
    lock(&app.approvals.0).retain(|device, own| {
        own.retain(|own| own.time >= now - KEPT);
        overdue.extend(own.iter().any(is_overdue).then(|| device.clone()));
        !own.is_empty()
    });
    let expired = |own: Approval| {
        own.turned(Outcome::Expired, Some("the device has not taken it within 2 days".into()))
    };
    settle(app, &overdue, |device| {
        Ok(app.approvals.of(device).into_iter().filter(is_overdue).map(expired).collect())
    })
    .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn approval(outcome: Outcome) -> Approval {
        let step =
            Order { approval: "a".into(), remedy: "run:a".into(), ..Order::default() }.step(outcome, None);
        Approval { device: "d".into(), gap: "g".into(), time: 1000, step, in_vain: ["run:old".into()].into() }
    }

    #[test]
    fn a_proposal_is_repeated_without_a_person_only_where_it_has_helped_and_not_within_the_hour() {
        let (before, after, later) = (900, 1100, 1000 + QUIET);
        assert!(approval(Outcome::Helped).leaves_room("run:a", before, later));
        assert!(!approval(Outcome::Helped).leaves_room("run:a", before, later - 1));
        assert!(!approval(Outcome::Helped).leaves_room("run:old", after, later));
        for outcome in [Outcome::NoEffect, Outcome::Failed, Outcome::Withdrawn, Outcome::Started] {
            assert!(!approval(outcome).leaves_room("run:a", after, KEPT), "{outcome:?}");
            assert!(approval(outcome).leaves_room("run:b", after, later), "{outcome:?}");
        }
        assert_eq!(
            [before, after].map(|at| approval(Outcome::Refused).leaves_room("run:a", at, later)),
            [false, true]
        );
        assert!(!approval(Outcome::Waiting).leaves_room("run:b", after, later));
    }

    #[test]
    fn an_order_is_offered_for_two_days_and_no_late_event_brings_it_back() {
        let approvals = Approvals::default();
        approvals.learn(vec![approval(Outcome::Approved)]);
        assert_eq!([VALID - 1, VALID].map(|age| approvals.orders("d", 1000 + age).len()), [1, 0]);
        let event = |outcome| Event {
            id: String::new(),
            age_seconds: 0,
            happening: Happening::Remedy(approval(outcome).step),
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
