//! One value of a kind, without its types, so that the agent carries the engine's code once and not once for each kind.

use std::{any::Any, rc::Rc};

use super::{
    Pass,
    job::{Job, Readiness},
    kind::{Ended, Kind, Outcome, Unobserved},
    plan::{Action, Plan},
};
use crate::host::task::Applied;

pub type AnyPlan = Plan<Rc<dyn Action>>;

pub trait Target {
    /// Observes and plans.
    fn assess(&mut self, pass: &mut Pass, job: &mut Job) -> Result<AnyPlan, Unobserved>;
    fn apply(&self, pass: &mut Pass, job: &mut Job, action: &dyn Action) -> Result<Applied, String>;
    fn foresee(&self, pass: &mut Pass, action: &dyn Action);
    fn ended(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        action: &dyn Action,
        result: Result<(), &str>,
        overtaken: bool,
    );
    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<()>) -> Readiness;
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<()>);
}

pub struct Typed<'k, K: Kind> {
    kind: &'k K,
    observed: Option<K::Observed>,
}

impl<'k, K: Kind> Typed<'k, K> {
    pub fn new(kind: &'k K) -> Self {
        Self { kind, observed: None }
    }

    fn own(action: &dyn Action) -> Option<&K::Action> {
        (action as &dyn Any).downcast_ref()
    }

    fn outcome(
        &self,
        &Outcome { readiness, is_in_sync, is_busy, .. }: &Outcome<()>,
    ) -> Outcome<'_, K::Observed> {
        Outcome { observed: self.observed.as_ref(), readiness, is_in_sync, is_busy }
    }
}

impl<K: Kind> Target for Typed<'_, K> {
    fn assess(&mut self, pass: &mut Pass, job: &mut Job) -> Result<AnyPlan, Unobserved> {
        let observed = self.observed.insert(self.kind.observe(pass, job)?);
        let plan = self.kind.plan(observed);
        self.kind.note(pass, job, observed, &plan);
        Ok(plan.map(|action| Rc::new(action) as Rc<dyn Action>))
    }

    fn apply(&self, pass: &mut Pass, job: &mut Job, action: &dyn Action) -> Result<Applied, String> {
        let (observed, action) =
            self.observed.as_ref().zip(Self::own(action)).ok_or("it has not been planned")?;
        self.kind.apply(pass, job, observed, action)
    }

    fn foresee(&self, pass: &mut Pass, action: &dyn Action) {
        if let Some((observed, action)) = self.observed.as_ref().zip(Self::own(action)) {
            self.kind.foresee(pass, observed, action);
        }
    }

    fn ended(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        action: &dyn Action,
        result: Result<(), &str>,
        overtaken: bool,
    ) {
        if let Some(action) = Self::own(action) {
            self.kind.ended(pass, job, &Ended { action, result, overtaken });
        }
    }

    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<()>) -> Readiness {
        self.kind.health(pass, job, &self.outcome(outcome))
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<()>) {
        self.kind.maintain(pass, job, &self.outcome(outcome));
    }
}
