//! The server's orders for remedies and tasks. The device has the last word on each.

use trimtab_fleet::{
    duration::roughly,
    report::{Order, Outcome, TASK},
    resource::{Resource, ResourceId},
    text::counted,
};

use super::{Intent, Pass, gaps::Assessment, job::Readiness, remedy_run::Answer};
use crate::{
    host::uptime,
    state::{pauses::Pause, remedies::RemedyRun},
};

/// Answers that take no order, within `per`. Each is a write to the flash, which a server must not be able to wear out.
const MOST_ANSWERS: usize = 32;

impl Pass<'_> {
    /// Comes last in a pass. The next one carries a remedy out.
    pub(super) fn attend_remedies(&mut self) {
        if let Some(run) = self.present_remedy().cloned() {
            self.follow_up(&run);
        }
        let rechecks = std::mem::take(&mut self.memory.remedies.rechecks);
        for order in &self.conditions.orders {
            let is_refused = |(_, approval, answer): &(_, String, Answer)| {
                *approval == order.approval && answer.0 == Outcome::Refused
            };
            if self.remedy_log().has_taken(&order.approval)
                || self.memory.remedies.answers.iter().any(is_refused)
            {
                continue;
            }
            match self.consider(order) {
                Ok(Some(run)) => {
                    let since = rechecks.get(&run.resource).copied().unwrap_or_else(uptime);
                    if self.sampling(&run.resource).is_some_and(|sampling| sampling.taken_at < Some(since)) {
                        self.memory.remedies.rechecks.insert(run.resource, since);
                        self.look_again(uptime().saturating_sub(since));
                    } else {
                        self.begin(run);
                    }
                }
                Ok(None) => self.explain(format_args!("{} waits until its gap is seen again", order.remedy)),
                Err(answer) => self.answer(order, answer),
            }
        }
    }

    /// `None` while it is not known whether the gap is still there.
    fn consider(&mut self, order: &Order) -> Result<Option<RemedyRun>, Answer> {
        let refuse = |reason: &str| Err((Outcome::Refused, reason.into()));
        let resource = order.resource.parse().ok().and_then(|id: ResourceId| self.declared.get(&id).copied());
        let run = match order.resource.starts_with(TASK) {
            true => self.check_task(order, resource),
            false => self.check_remedy(order, resource),
        };
        let run = run.map_err(|reason| (Outcome::Refused, reason))?;
        if self.intent != Intent::Enforce {
            return refuse("the device has mode = \"report\", and changes nothing");
        }
        match if run.is_task() { Assessment::Faulty } else { self.assessment(&run.resource) } {
            Assessment::Well => refuse("the gap has closed"),
            Assessment::Unsure => Ok(None),
            Assessment::Faulty => match self.obstacle(&run) {
                Some(reason) => Err((Outcome::Waiting, reason)),
                None => Ok(Some(run)),
            },
        }
    }

    /// What `order` comes to, or why the commit does not allow it.
    fn check_remedy(&self, order: &Order, resource: Option<&Resource>) -> Result<RemedyRun, String> {
        let listed = resource.and_then(|resource| {
            Some((&resource.id, resource.remedies.iter().find(|id| id.to_string() == order.remedy)?))
        });
        let (resource, remedy) =
            listed.ok_or("the commit in force does not list that remedy for that resource")?;
        if order.automatic && !self.desired.settings.auto_approve.contains(remedy) {
            return Err("no person approved it, and `auto_approve` does not name it".into());
        }
        order.check_shown(&self.as_remedy(remedy).unwrap_or_default())?;
        let (approval, parameters) = (order.approval.clone(), Default::default());
        Ok(RemedyRun { approval, resource: resource.clone(), remedy: remedy.clone(), parameters })
    }

    /// The pause that holds `remedy`, or that may be why `resource` is not well, as a sentence.
    pub(super) fn paused(&self, resource: &ResourceId, remedy: &ResourceId) -> Option<String> {
        let explanation = self
            .declared
            .get(resource)
            .and_then(|resource| self.conditions.explanation(resource, self.traits(&resource.id).checks));
        let sentence = |pause: &Pause| {
            format!("{} is {}", pause.resource.as_ref().unwrap_or(resource), pause.describe())
        };
        explanation
            .map(sentence)
            .or_else(|| Some(format!("{remedy} {}", self.conditions.pause(Some(remedy))?)))
    }

    /// Why `remedy` may not start now.
    fn obstacle(&mut self, run @ RemedyRun { resource, remedy, .. }: &RemedyRun) -> Option<String> {
        if let Some(reason) = self.paused(resource, remedy) {
            return Some(reason);
        }
        if let Some(RemedyRun { remedy, .. }) = self.present_remedy() {
            return Some(format!("it waits to see what comes of {remedy}"));
        }
        let budget = self.desired.settings.budget;
        if let Some(until) = self.remedy_log().rests_until(&budget, &self.host.boot, uptime()) {
            self.findings.wake_at(until);
            let what = if run.is_task() { "run a task or a remedy" } else { "tried a remedy" };
            let spent = counted(budget.remedies.get() as usize, "time");
            return Some(format!(
                "the device has {what} {spent}, which is its budget, and rests for {}",
                roughly(budget.per.get())
            ));
        }
        if let Some(need) = self.declared.get(remedy).and_then(|remedy| self.unmet_need(remedy)) {
            return Some(format!("{remedy} waits for {}", need.id));
        }
        if (self.kinds.of(remedy).pending_trigger)(self, remedy).is_some()
            || self.readiness(remedy) == Some(Readiness::Underway)
        {
            return Some(format!("{remedy} is due or under way already"));
        }
        let (disturbance, verb) = self.traits(remedy).remedy;
        self.barred(disturbance, verb).map(|reason| format!("{remedy} {reason}"))
    }

    fn answer(&mut self, order: &Order, answer: Answer) {
        let (answers, now) = (&mut self.memory.remedies.answers, uptime());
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
