//! `runbook`: steps that run once and in order. Where it stands is observed, by its checks.

use std::{any::Any, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{self, Argv, Spec},
    status::Sync,
};

use crate::{
    engine::{
        Action, Blocker, Effect, Ended, Job, Kind, Outcome, Pass, Plan, Readiness, Traits, Unobserved, Verb,
        wrong_spec,
    },
    host::{program::Program, task::Applied},
    state::{ownership::OwnershipRecord, records::Records},
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Runbook {
    want: spec::runbook::Runbook,
    digest: Digest,
    discreet: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// `past_return` is set before a step that is not reversible. `failed` holds for one spec.
    Runbook { past_return: bool, failed: Option<(Digest, String)> },
}

/// How many steps lie behind this agent, which therefore does not go back to them.
#[derive(Default)]
struct Taken(usize);

pub enum Observed {
    Done,
    /// The steps that are not known to be done, each with its check's answer, and why an earlier try has stopped.
    Open {
        steps: Vec<(usize, Result<bool, String>)>,
        failure: Option<String>,
    },
}

#[derive(PartialEq)]
pub struct Step {
    /// Its place in the runbook.
    number: usize,
    reversible: bool,
}

impl Action for Step {
    fn verb(&self) -> Verb {
        Verb { is_step: true, may_hang: self.reversible, ..Verb::slow("step", Effect::Change) }
    }

    fn failure(&self, error: &str) -> String {
        error.into()
    }
}

impl Runbook {
    fn program(&self, argv: &Argv, timeout: Duration) -> Program {
        Program { argv: argv.clone(), context: self.want.context.clone(), timeout, discreet: self.discreet }
    }
}

/// In doubt it is.
fn is_past_return(records: &Records, id: &ResourceId) -> bool {
    matches!(records.details(id), Ok(Details::Runbook { past_return: true, .. }) | Err(_))
}

fn forget_failure(records: &mut Records, id: &ResourceId) {
    if let Ok(Details::Runbook { past_return, failed: Some(_) }) = records.details(id) {
        records.note_details(id, &Details::Runbook { past_return, failed: None });
    }
}

impl Kind for Runbook {
    type Observed = Observed;
    type Action = Step;
    const TRAITS: Traits = Traits { is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Runbook(want) = spec else { return wrong_spec() };
        Ok(Self { want: want.clone(), digest: resource.digest, discreet: resource.holds_secret() })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let (root, whole) = (pass.host.root.clone(), self.program(&self.want.done, CHECK_TIMEOUT));
        let checks: Vec<_> =
            self.want.steps.iter().map(|step| self.program(&step.done, CHECK_TIMEOUT)).collect();
        let ask = async move {
            if whole.answer(&root).await? {
                return Ok(None);
            }
            let mut answers = Vec::new();
            for check in checks {
                answers.push(check.answer(&root).await);
            }
            Ok(Some(answers))
        };
        let Some(answers) = pass.look(job, ask)? else { return Ok(Observed::Done) };
        let steps = answers
            .into_iter()
            .enumerate()
            .skip(job.memory::<Taken>().0)
            .filter(|(_, answer)| *answer != Ok(true));
        let failure = match pass.records.details(job.id)? {
            Details::Runbook { failed: Some((spec, reason)), .. } if spec == self.digest => Some(reason),
            _ => None,
        };
        Ok(Observed::Open { steps: steps.collect(), failure })
    }

    fn plan(&self, observed: &Observed) -> Plan<Step> {
        let Observed::Open { steps, failure } = observed else { return Plan::default() };
        let Some((next, answer)) = steps.first() else {
            return Plan::blocked(
                "done",
                "not done",
                "every step is done, but the runbook's `done` fails: mend that check",
            );
        };
        let wanted = format!("step `{}` done", self.want.steps[*next].name);
        match (failure, answer) {
            (Some(reason), _) => Plan::blocked(wanted, "not done", reason),
            (None, Err(error)) => {
                Plan { obstacle: Some(format!("could not observe it: {error}")), ..Plan::default() }
            }
            (None, Ok(_)) => {
                let step = |&(number, _): &(usize, _)| Step {
                    number,
                    reversible: self.want.steps[number].reversible,
                };
                Plan::closing(wanted, "not done", steps.iter().map(step))
            }
        }
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Observed, _: &Plan<Step>) {
        if matches!(observed, Observed::Done) {
            *job.memory() = Taken(0);
            forget_failure(pass.records, job.id);
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        _: &Observed,
        &Step { number, .. }: &Step,
    ) -> Result<Applied, String> {
        let (step, root) = (&self.want.steps[number], pass.host.root.clone());
        let past_return = !step.reversible || is_past_return(pass.records, job.id);
        // From here on it holds what it names, even if it had been finished before.
        pass.records.update(&job.key, |record: &mut OwnershipRecord| record.spec = None);
        pass.records.put_details(job.id, &Details::Runbook { past_return, failed: None })?;
        let (name, command, done) = (
            step.name.clone(),
            self.program(&step.command, step.timeout.get()),
            self.program(&step.done, CHECK_TIMEOUT),
        );
        let run = async move {
            command.run(&root).await?;
            done.answer(&root)
                .await?
                .then_some(())
                .ok_or_else(|| "it ran, but its `done` check still fails".to_owned())
        };
        Ok(pass
            .host
            .executor
            .act(async move { run.await.map_err(|error| format!("step `{name}` failed: {error}")) }))
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Step>) {
        let Err(error) = ended.result else { return *job.memory() = Taken(ended.action.number + 1) };
        let reason = format!(
            "{}; push a fix, or try again with `trimtab-agent resume`",
            pass.desired.keyring.scrub(error)
        );
        let past_return = is_past_return(pass.records, job.id);
        pass.records
            .note_details(job.id, &Details::Runbook { past_return, failed: Some((self.digest, reason)) });
    }

    fn health(
        &self,
        pass: &mut Pass,
        &mut Job { id, spec, .. }: &mut Job,
        outcome: &Outcome<Observed>,
    ) -> Readiness {
        if let Some(Observed::Open { failure: Some(reason), .. }) = outcome.observed {
            pass.findings.fault(id, Sync::Escalated, format!("{id}: {reason}"));
        }
        pass.findings.evidence.past_return.extend(is_past_return(pass.records, id).then(|| id.clone()));
        // A finished runbook's check may need the very service that it would otherwise hold.
        let was_finished = pass.records.ownership(id).is_some_and(|record| record.spec == spec);
        if was_finished && !matches!(outcome.observed, Some(Observed::Open { .. })) {
            Readiness::Ready
        } else {
            outcome.readiness
        }
    }

    /// Until its first step, the device is as it was.
    fn has_usable_old_form(pass: &Pass, need: &Blocker, _: &Job, is_revival: bool) -> bool {
        is_revival && need.readiness != Readiness::Underway && !pass.records.has_details(&need.id)
    }

    fn resume(records: &mut Records, id: &ResourceId, memory: Option<&mut dyn Any>) {
        memory.and_then(|memory| memory.downcast_mut()).into_iter().for_each(|taken| *taken = Taken(0));
        forget_failure(records, id);
    }
}
