//! The server's orders for remedies. The device has the last word on each.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use trimtab_fleet::{
    duration::roughly,
    report::{Order, Outcome},
    resource::ResourceId,
    spec::Kind,
    text::counted,
    window::Disturbance,
};

use super::{Intent, Pass, Standing, gaps::Sight, treatment::Stage};
use crate::{
    host::uptime,
    store::{pauses::Pause, remedies::Treatment},
};

/// Answers that take no order, within `per`. Each is a write to the flash, which a server must not be able to wear out.
const MOST_ANSWERS: usize = 32;

#[derive(Default)]
pub struct RemedyMemory {
    /// When each was given, for which approval, and what it was. Oldest first.
    answers: VecDeque<(Duration, String, Answer)>,
    /// The probes whose remedy waits only for a reading, and since when. An older one may show a gap that has closed.
    pub rechecks: BTreeMap<ResourceId, Duration>,
    pub stage: Stage,
}

pub type Answer = (Outcome, String);

impl Pass<'_> {
    /// Comes last in a pass. The next one carries a remedy out, as it does a rung of `heals`.
    pub(super) fn attend_remedies(&mut self) {
        if let Some(treatment) = self.treatment().cloned() {
            self.follow_up(&treatment);
        }
        let rechecks = std::mem::take(&mut self.remedies.rechecks);
        for order in &self.terms.orders {
            let is_refused = |(_, approval, answer): &(_, String, Answer)| {
                *approval == order.approval && answer.0 == Outcome::Refused
            };
            if self.treatments().has_taken(&order.approval) || self.remedies.answers.iter().any(is_refused) {
                continue;
            }
            match self.consider(order) {
                Ok(Some(treatment)) => {
                    let since = rechecks.get(&treatment.resource).copied().unwrap_or_else(uptime);
                    if self.probes.get(&treatment.resource).is_some_and(|probe| probe.read_at < Some(since)) {
                        self.remedies.rechecks.insert(treatment.resource, since);
                        self.look_again(uptime().saturating_sub(since));
                    } else {
                        self.begin(treatment);
                    }
                }
                Ok(None) => {}
                Err(answer) => self.answer(order, answer),
            }
        }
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

    /// The pause that holds `remedy`, or that may be why `resource` is not well, as a sentence.
    pub(super) fn paused(&self, resource: &ResourceId, remedy: &ResourceId) -> Option<String> {
        let explanation = self.declared.get(resource).and_then(|resource| self.terms.explanation(resource));
        let sentence = |pause: &Pause| {
            format!("{} is {}", pause.resource.as_ref().unwrap_or(resource), pause.describe())
        };
        explanation.map(sentence).or_else(|| Some(format!("{remedy} {}", self.terms.pause(Some(remedy))?)))
    }

    /// Why `remedy` may not start now.
    fn obstacle(&mut self, resource: &ResourceId, remedy: &ResourceId) -> Option<String> {
        if let Some(reason) = self.paused(resource, remedy) {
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
}
