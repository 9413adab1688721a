//! The `hold?` step of a pass: every reason not to apply a verb yet, in words.

use trimtab_fleet::{duration::roughly, resource::ResourceId, spec::Kind, status::Cause};

use super::{
    Pass, Standing,
    converge::{End, Job},
    hold::Hold,
};
use crate::{host::uptime, kind::Gap, store::owned::Holding, verb::Verb};

impl Pass<'_> {
    pub(super) fn held(&mut self, job: &Job, verb: &Verb, gaps: &[Gap]) -> Option<End> {
        let waits_for =
            job.waits_for.as_ref().filter(|(need, standing)| !self.does_without(job, verb, need, *standing));
        match (waits_for, self.terms.pause(Some(job.id))) {
            (_, Some(reason)) => Some(End::Held(reason)),
            (Some((need, standing)), None) => Some(End::Waiting(need.clone(), *standing)),
            // The old container need not sit out the new one's back-off.
            _ if verb.is_revival() && self.memory.get(&job.key).is_some_and(|memory| memory.struggling) => {
                None
            }
            (None, None) => {
                self.rationed(job, verb.name(), gaps).or_else(|| self.disturbing(job, verb).map(End::Held))
            }
        }
    }

    /// Whether `verb` may go ahead although the job waits for `need`. What has run before is kept running on
    /// the file, package or release that it has, while a new one cannot be had.
    fn does_without(&self, job: &Job, verb: &Verb, need: &ResourceId, standing: Standing) -> bool {
        let Some(resource) = self.declared.get(job.id) else { return false };
        // A download does not have to wait for what is being pruned.
        if !self.declared.contains_key(need) {
            return verb.as_fetch().is_some();
        }
        let has_run = match job.id.kind() {
            Kind::Service => {
                self.ledger.services.get(job.id.name()).is_some_and(|owned| owned.spec.is_some())
            }
            _ => self.ledger.resources.get(&job.key).is_some_and(|owned| owned.spec.is_some()),
        };
        let is_revival = has_run && verb.is_revival();
        let has_an_old_form = |(need, standing): (&ResourceId, Standing)| match need.kind() {
            Kind::App => {
                is_revival
                    || (standing == Standing::Failed && job.id.kind().is_path() && job.cause == Cause::Local)
            }
            _ if !is_revival || standing == Standing::Underway => false,
            Kind::Runbook => self.ledger.holding(need) == Holding::Nothing,
            kind => kind.is_path() || kind == Kind::Package,
        };
        self.unmet_needs(resource).chain([(need, standing)]).all(has_an_old_form)
    }

    pub(super) fn rationed(&mut self, job: &Job, verb: &str, gaps: &[Gap]) -> Option<End> {
        let budget = self.desired.settings.budget;
        let reason = |failure: Option<&str>| match failure {
            Some(failure) => failure.into(),
            None if job.id.kind().is_path() => {
                "another program keeps changing it: find that program, or manage less of it".into()
            }
            None => format!("{verb} does not last, however often it is done: find what undoes it"),
        };
        let (end, wake) = match self.memory.get(&job.key)?.setbacks.hold(verb, gaps, uptime(), &budget)? {
            Hold::BackingOff { failure, until } => (End::Stuck(reason(failure), Standing::Failed), until),
            Hold::Escalated { failure, until } => {
                let (reason, rarely) = (reason(failure), roughly(budget.rarely()));
                (
                    End::Escalated(format!(
                        "it is tried only every {rarely}, or on `trimtab-agent resume`: {reason}"
                    )),
                    until,
                )
            }
            // The content is right, so what needs it can go on.
            Hold::Futile { reason } => return Some(End::Stuck(reason.into(), Standing::Ready)),
        };
        self.findings.wake_at(wake);
        Some(end)
    }
}
