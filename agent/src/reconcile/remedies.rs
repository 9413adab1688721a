//! The server's orders for remedies. The device has the last word on each, and says what came of it.

use std::{collections::VecDeque, time::Duration};

use trimtab_fleet::{
    duration::roughly,
    report::{Order, Outcome},
    resource::{Refresh, ResourceId},
    spec::Kind,
    status::Cause,
    text::counted,
    window::Disturbance,
};

use super::{Intent, Pass, Standing, gaps::Sight};
use crate::{
    host::uptime,
    kind::service::{RECOVERED, STEADY},
    store::remedies::{Treatment, Treatments},
};

/// Answers that take no order, within `per`. Each is a write to the flash, which a server must not be able to wear out.
const MOST_ANSWERS: usize = 32;
/// How long a resource may stay neither faulty nor well, once its remedy has had its time.
const GRACE: Duration = Duration::from_secs(120);
const SOON: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RemedyMemory {
    /// When each was given, for which approval, and what it was. Oldest first.
    answers: VecDeque<(Duration, String, Answer)>,
    /// When the present remedy was first seen to have ended.
    ended_at: Option<Duration>,
}

type Answer = (Outcome, String);

impl Pass<'_> {
    /// Comes last in a pass. The next one carries a remedy out, as it does a rung of `heals`.
    pub(super) fn attend_remedies(&mut self) {
        if let Some(treatment) = self.treatment().filter(|_| self.intent == Intent::Enforce).cloned() {
            self.follow_up(&treatment);
        }
        for order in &self.terms.orders {
            let is_refused = |(_, approval, answer): &(_, String, Answer)| {
                *approval == order.approval && answer.0 == Outcome::Refused
            };
            if self.treatments().has_taken(&order.approval) || self.remedies.answers.iter().any(is_refused) {
                continue;
            }
            match self.consider(order) {
                Ok(Some(treatment)) => self.begin(treatment),
                Ok(None) => {}
                Err(answer) => self.answer(order, answer),
            }
        }
    }

    fn treatments(&self) -> Treatments {
        self.ledger.treatments().cloned().unwrap_or_default()
    }

    /// The remedy that is under way, or whose effect is still awaited.
    pub(super) fn treatment(&self) -> Option<&Treatment> {
        self.ledger.treatments()?.present.as_ref()
    }

    pub(super) fn is_treating(&self, id: &ResourceId) -> bool {
        self.intent == Intent::Enforce && self.treatment().is_some_and(|treatment| treatment.resource == *id)
    }

    /// `None` while it is not known whether the gap is still there.
    fn consider(&mut self, order: &Order) -> Result<Option<Treatment>, Answer> {
        let refuse = |reason: &str| Err((Outcome::Refused, reason.into()));
        let resource = order.resource.parse().ok().and_then(|id: ResourceId| self.declared.get(&id).copied());
        let listed = resource.and_then(|resource| {
            Some((&resource.id, resource.remedies.iter().find(|id| id.to_string() == order.remedy)?))
        });
        let Some((resource, remedy)) = listed else {
            return refuse("the commit in force does not list that remedy for that resource");
        };
        if order.automatic && !self.desired.settings.auto_approve.contains(remedy) {
            return refuse("no person approved it, and `auto_approve` does not name it");
        }
        if self.intent != Intent::Enforce {
            return refuse("the device has mode = \"report\", and changes nothing");
        }
        match self.sight(resource) {
            Sight::Well => refuse("the gap has closed"),
            Sight::Unsure => Ok(None),
            Sight::Faulty => match self.obstacle(resource, remedy) {
                Some(reason) => Err((Outcome::Waiting, reason)),
                None => Ok(Some(Treatment {
                    approval: order.approval.clone(),
                    resource: resource.clone(),
                    remedy: remedy.clone(),
                })),
            },
        }
    }

    /// Why `remedy` may not start now.
    fn obstacle(&mut self, resource: &ResourceId, remedy: &ResourceId) -> Option<String> {
        if let Some(reason) =
            [resource, remedy].iter().find_map(|id| Some(format!("{id} {}", self.terms.pause(Some(id))?)))
        {
            return Some(reason);
        }
        if let Some(Treatment { remedy, .. }) = self.treatment() {
            return Some(format!("it waits to see what comes of {remedy}"));
        }
        let budget = self.desired.settings.budget;
        if let Some(until) = self.treatments().rests_until(&budget, &self.host.boot, uptime()) {
            self.findings.wake_at(until);
            let spent = counted(budget.remedies.get() as usize, "time");
            return Some(format!(
                "the device has tried a remedy {spent}, which is its budget, and rests for {}",
                roughly(budget.per.get())
            ));
        }
        if let Some((need, _)) = self.declared.get(remedy).and_then(|remedy| self.unmet_need(remedy)) {
            return Some(format!("{remedy} waits for {need}"));
        }
        if self.is_called_on(remedy) || self.standings.get(remedy) == Some(&Standing::Underway) {
            return Some(format!("{remedy} is due or under way already"));
        }
        // Nobody can know what a command disturbs.
        let (disturbance, verb) = match remedy.kind() {
            Kind::Reboot => (Disturbance::Reboot, "reboot"),
            Kind::Run => (Disturbance::Restart, "run"),
            _ => (Disturbance::Restart, "restart"),
        };
        self.barred(disturbance, verb).map(|reason| format!("{remedy} {reason}"))
    }

    fn is_called_on(&self, id: &ResourceId) -> bool {
        match id.kind() {
            Kind::Service => self.ledger.services.get(id.name()).is_some_and(|owned| owned.stale.is_some()),
            _ => self.due(id).is_some(),
        }
    }

    fn answer(&mut self, order: &Order, answer: Answer) {
        let (answers, now) = (&mut self.remedies.answers, uptime());
        if answers.iter().any(|(_, approval, given)| *approval == order.approval && *given == answer) {
            return;
        }
        if answers.len() >= MOST_ANSWERS
            && answers.pop_front_if(|(at, ..)| now >= *at + self.desired.settings.budget.per.get()).is_none()
        {
            return;
        }
        self.findings.steps.push(order.step(answer.0, Some(answer.1.clone())));
        answers.push_back((now, order.approval.clone(), answer));
    }

    /// The record goes first: a crash may lose a remedy, and cannot repeat one.
    fn begin(&mut self, treatment: Treatment) {
        let mut treatments = self.treatments();
        treatments.take(treatment.clone(), &self.desired.settings.budget, &self.host.boot, uptime());
        self.ledger.set_treatments(treatments);
        self.remedies.ended_at = None;
        self.findings.steps.push(treatment.step(Outcome::Started, None));
        self.grant_a_try(&treatment.remedy);
        if let Err(error) =
            self.outdate(&treatment.remedy, Refresh::Restart, &treatment.resource, Cause::Local)
        {
            self.close(&treatment, Outcome::Failed, Some(error));
        }
        self.look_again(Duration::ZERO);
    }

    fn grant_a_try(&mut self, id: &ResourceId) {
        self.memory.get_mut(&id.to_string()).into_iter().for_each(|memory| memory.setbacks.grant());
    }

    fn follow_up(&mut self, treatment: &Treatment) {
        let (Treatment { resource, remedy, .. }, now) = (treatment, uptime());
        if self.remedies.ended_at.is_none() {
            if let Some(failure) = self.failure_of(treatment) {
                return self.close(treatment, Outcome::Failed, Some(failure));
            }
            if self.standings.get(remedy) == Some(&Standing::Underway)
                || self.findings.evidence.stalled.contains(remedy)
            {
                return;
            }
            // A service that has spent its budget would not be started again for a long time.
            if resource != remedy {
                self.grant_a_try(resource);
            }
        }
        let settle = self.desired.settings.settle.get();
        let patience =
            if resource.kind() == Kind::Service { settle.max(RECOVERED + STEADY * 2) } else { settle };
        let deadline = *self.remedies.ended_at.get_or_insert(now) + patience;
        let seen_at = self.probes.get(resource).map_or(Some(now), |probe| probe.read_at);
        match self.sight(resource) {
            Sight::Well => self.close(treatment, Outcome::Helped, None),
            sight if (sight == Sight::Faulty && seen_at >= Some(deadline)) || now >= deadline + GRACE => self
                .close(
                    treatment,
                    Outcome::NoEffect,
                    Some(format!("the gap is still there after {}", roughly(patience))),
                ),
            _ => {
                self.findings.busy = true;
                self.findings.wake_at(now + SOON);
            }
        }
    }

    fn failure_of(&self, Treatment { resource, remedy, .. }: &Treatment) -> Option<String> {
        if !self.declared.get(resource).is_some_and(|resource| resource.remedies.contains(remedy)) {
            return Some("the commit in force no longer lists it".into());
        }
        let mut own = self.findings.actions.iter().filter(|action| action.resource == remedy.to_string());
        let is_blocked = self.due(remedy).is_some() && self.standings.get(remedy) == Some(&Standing::Failed);
        let blocked = || {
            self.findings
                .faults
                .get(remedy)
                .map_or("what it needs has failed".into(), |fault| fault.sentence.clone())
        };
        own.find_map(|action| action.error.clone()).or_else(|| is_blocked.then(blocked))
    }

    fn close(&mut self, treatment: &Treatment, outcome: Outcome, reason: Option<String>) {
        // The loop must not go on trying what was approved once.
        if self.due(&treatment.remedy).as_ref() == Some(&treatment.resource) {
            self.ledger.due.remove(&treatment.remedy.to_string());
        }
        let treatments = self.treatments().closed();
        self.ledger.set_treatments(treatments);
        if let Some(gap) = self.gaps.get_mut(&treatment.resource) {
            gap.failed_remedies = gap.failed_remedies.saturating_add(1);
        }
        self.findings.steps.push(treatment.step(outcome, reason));
        self.look_again(Duration::ZERO);
    }
}
