//! The remedies and tasks that the device has taken. It is on disk, since a remedy may be a reboot.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    report::{Order, Outcome, Parameters, Step},
    resource::ResourceId,
    settings::Budget,
    spec::Kind,
};

use super::{records::Record, stored_id};

/// A server drops an order as soon as it hears that it was taken, so few of these are ever asked about.
const REMEMBERED: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemedyLog {
    /// The one that has no outcome yet.
    pub present: Option<RemedyRun>,
    /// Their approvals, oldest first.
    taken: VecDeque<String>,
    /// How many there have been since the device last rested.
    spent: u32,
    /// The last began at the uptime `at` of `boot`.
    boot: String,
    at: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemedyRun {
    pub approval: String,
    #[serde(with = "stored_id")]
    pub resource: ResourceId,
    /// What it calls on. A task with a command of its own names itself.
    #[serde(with = "stored_id")]
    pub remedy: ResourceId,
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
}

impl RemedyRun {
    pub fn is_task(&self) -> bool {
        self.resource.kind() == Kind::Task
    }

    pub fn has_command(&self) -> bool {
        self.remedy.kind() == Kind::Task
    }

    pub fn step(&self, outcome: Outcome, reason: Option<String>) -> Step {
        let (resource, remedy) = (self.resource.to_string(), self.remedy.to_string());
        let (approval, parameters) = (self.approval.clone(), self.parameters.clone());
        Order { approval, resource, remedy, parameters, ..Order::default() }.step(outcome, reason)
    }
}

impl Record for RemedyLog {
    const TABLE: &'static str = "remedies";
}

impl RemedyLog {
    /// Of its one record. It is stored even on a full disk, which may be the very gap that a remedy is for.
    pub const NAME: &str = "treatments";

    pub fn has_taken(&self, approval: &str) -> bool {
        self.taken.iter().any(|taken| taken == approval)
    }

    /// Without a clock, the time before this boot counts as none.
    fn rested_at(&self, budget: &Budget, boot: &str) -> Duration {
        budget.per.get() + if self.boot == boot { self.at } else { Duration::ZERO }
    }

    /// The uptime before which the budget allows no more.
    pub fn rests_until(&self, budget: &Budget, boot: &str, now: Duration) -> Option<Duration> {
        Some(self.rested_at(budget, boot)).filter(|until| now < *until && self.spent >= budget.remedies.get())
    }

    pub fn take(&mut self, run: RemedyRun, budget: &Budget, boot: &str, now: Duration) {
        self.spent = if now < self.rested_at(budget, boot) { self.spent.saturating_add(1) } else { 1 };
        self.taken.push_back(run.approval.clone());
        self.taken.drain(..self.taken.len().saturating_sub(REMEMBERED));
        (self.present, self.boot, self.at) = (Some(run), boot.into(), now);
    }

    pub fn closed(self) -> Self {
        Self { present: None, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reboot_does_not_renew_the_budget_and_a_rest_does() {
        let (mut log, budget, minutes) = (RemedyLog::default(), Budget::default(), Duration::from_mins);
        let id: ResourceId = "reboot:r".parse().unwrap();
        let run = RemedyRun {
            parameters: Parameters::new(),
            approval: "a".into(),
            resource: id.clone(),
            remedy: id,
        };
        for boot in ["1", "2", "3"] {
            assert_eq!(log.rests_until(&budget, boot, minutes(2)), None);
            log.take(run.clone(), &budget, boot, minutes(2));
        }
        assert_eq!(log.rests_until(&budget, "3", minutes(3)), Some(minutes(12)));
        assert_eq!(log.rests_until(&budget, "4", minutes(3)), Some(minutes(10)));
        log.take(run, &budget, "4", minutes(10));
        assert_eq!(log.rests_until(&budget, "4", minutes(11)), None);
    }
}
