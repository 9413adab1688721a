//! Converging a runbook. Where it stands is observed, by its checks.

use std::time::Duration;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Argv, runbook::Runbook},
    status::Sync,
};

use super::{Pass, Standing, converge::Target};
use crate::{
    host::program::Program,
    kind::Plan,
    store::owned::Holding,
    verb::{Errand, Verb},
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(120);

struct RunbookTarget<'a> {
    resource: &'a Resource,
    want: &'a Runbook,
    /// Its checks have been heard, and say that there is work left.
    is_open: bool,
}

impl Pass<'_> {
    pub(super) fn runbook(
        &mut self,
        resource: &Resource,
        want: &Runbook,
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let (id, mut target) = (&resource.id, RunbookTarget { resource, want, is_open: false });
        let standing = self.own(resource, waits_for, &mut target);
        if let Some(reason) = target.failure(self).filter(|_| target.is_open) {
            self.findings.fault(id, Sync::Escalated, format!("{id}: {reason}"));
        }
        self.findings.evidence.past_return.extend(target.is_past_return(self).then(|| id.clone()));
        // A finished runbook's check may need the very service that it would otherwise hold.
        let was_finished = self
            .ledger
            .resources
            .get(&id.to_string())
            .is_some_and(|owned| owned.spec == Some(resource.digest));
        if was_finished && !target.is_open { Standing::Ready } else { standing }
    }
}

impl RunbookTarget<'_> {
    fn program(&self, argv: &Argv, timeout: Duration) -> Program {
        Program {
            argv: argv.clone(),
            context: self.want.context.clone(),
            timeout,
            discreet: self.resource.holds_secret(),
        }
    }

    fn failure(&self, pass: &Pass) -> Option<String> {
        match pass.ledger.holding(&self.resource.id) {
            Holding::Runbook { failed: Some((spec, reason)), .. } if spec == self.resource.digest => {
                Some(reason)
            }
            _ => None,
        }
    }

    fn is_past_return(&self, pass: &Pass) -> bool {
        matches!(pass.ledger.holding(&self.resource.id), Holding::Runbook { past_return: true, .. })
    }
}

impl Target for RunbookTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let (id, root) = (&self.resource.id, pass.host.root.clone());
        let whole = self.program(&self.want.done, CHECK_TIMEOUT);
        let checks: Vec<_> =
            self.want.steps.iter().map(|step| self.program(&step.done, CHECK_TIMEOUT)).collect();
        // `None` once all of it is done.
        let observe = async move {
            if whole.answer(&root).await? {
                return Ok(None);
            }
            let mut answers = Vec::new();
            for check in checks {
                answers.push(check.answer(&root).await);
            }
            Ok(Some(answers))
        };
        let Some(answers) = pass.look(id, observe)? else { return Ok(Plan::unobserved()) };
        let taken = &mut pass.memory.entry(id.to_string()).or_default().steps_taken;
        let Some(answers) = answers else {
            *taken = 0;
            pass.ledger.update_resource(id, |owned| {
                if let Holding::Runbook { failed, .. } = &mut owned.holding {
                    *failed = None;
                }
            });
            return Ok(Plan::default());
        };
        self.is_open = true;
        let steps = self.want.steps.iter().zip(answers).enumerate().skip(*taken);
        let open: Vec<_> = steps.filter(|(_, (_, answer))| *answer != Ok(true)).collect();
        let Some((_, (next, answer))) = open.first() else {
            return Ok(Plan::blocked(
                "done",
                "not done",
                "every step is done, but the runbook's `done` fails: mend that check",
            ));
        };
        let wanted = format!("step `{}` done", next.name);
        if let Some(reason) = self.failure(pass) {
            return Ok(Plan::blocked(wanted, "not done", reason));
        }
        answer.clone()?;
        let mut plan = Plan::default();
        let errands = open.iter().map(|(number, (step, _))| Errand::Step {
            number: *number,
            name: step.name.clone(),
            command: self.program(&step.command, step.timeout.get()),
            done: self.program(&step.done, CHECK_TIMEOUT),
        });
        plan.close(wanted, "not done", errands);
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        let is_one_way = matches!(verb, Verb::Slow(errand) if matches!(**errand, Errand::Step { number, .. } if !self.want.steps[number].reversible));
        let past_return = is_one_way || self.is_past_return(pass);
        // From here on it holds what it names, even if it had been finished before.
        pass.ledger.update_resource(&self.resource.id, |owned| owned.spec = None);
        pass.ledger.hold(&self.resource.id, Holding::Runbook { past_return, failed: None })
    }

    fn ended(&mut self, pass: &mut Pass, errand: &Errand, result: &Result<(), String>) {
        match (errand, result) {
            (Errand::Step { number, .. }, Ok(())) => {
                pass.memory.entry(self.resource.id.to_string()).or_default().steps_taken = number + 1
            }
            (_, Ok(())) => {}
            (_, Err(error)) => {
                let reason = format!(
                    "{}; push a fix, or try again with `trimtab-agent resume`",
                    pass.desired.keyring.scrub(error)
                );
                let holding = Holding::Runbook {
                    past_return: self.is_past_return(pass),
                    failed: Some((self.resource.digest, reason)),
                };
                pass.ledger.update_resource(&self.resource.id, |owned| owned.holding = holding);
            }
        }
    }
}
