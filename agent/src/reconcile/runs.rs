//! Converging a `run`: a command for which a change or a check calls.

use trimtab_fleet::{
    resource::Resource,
    spec::{Argv, Kind, run::Run},
};

use super::{Pass, converge::Target};
use crate::{
    host::program::Program,
    kind::Plan,
    verb::{Errand, Verb},
};

pub struct RunTarget<'a> {
    pub resource: &'a Resource,
    pub want: &'a Run,
}

impl Target for RunTarget<'_> {
    /// One approval runs once, even if the agent dies in the middle of the command.
    fn act(&mut self, pass: &mut Pass, _: &Verb) -> Result<(), String> {
        if pass.is_owed(&self.resource.id) {
            pass.ledger.due.remove(&self.resource.id.to_string());
        }
        Ok(())
    }
    /// A rung has had its try, whatever came of it.
    fn ended(&mut self, pass: &mut Pass, _: &Errand, _: &Result<(), String>) {
        if pass.due(&self.resource.id).is_some_and(|because| because.kind() == Kind::Probe) {
            pass.ledger.due.remove(&self.resource.id.to_string());
        }
    }

    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        let (id, want, mut plan) = (&self.resource.id, self.want, Plan::default());
        let program = |argv: &Argv| Program {
            argv: argv.clone(),
            context: want.context.clone(),
            timeout: want.timeout.get(),
            discreet: self.resource.holds_secret(),
        };
        let due = pass.due(id);
        if want.on_call && due.is_none() {
            return Ok(plan);
        }
        // A failing probe or an approval calls for the command whatever `unless` says.
        let is_rung = pass.is_owed(id) || due.as_ref().is_some_and(|because| because.kind() == Kind::Probe);
        if let Some(check) = want.unless.as_ref().filter(|_| !is_rung).map(program) {
            let root = pass.host.root.clone();
            match pass.look(id, async move { check.passes(&root).await })? {
                None => return Ok(Plan::unobserved()),
                Some(false) => {}
                Some(true) => {
                    pass.ledger.due.remove(&id.to_string());
                    return Ok(plan);
                }
            }
        }
        let (wanted, have) = match due {
            Some(because) => (format!("a run for {because}"), "none since"),
            None if want.unless.iter().any(|check| program(check).is_missing(&pass.host.root)) => {
                ("an `unless` that passes".into(), "an `unless` whose program is missing")
            }
            None => ("an `unless` that passes".into(), "an `unless` that fails"),
        };
        plan.close(wanted, have, [Errand::Run(program(&want.command))]);
        Ok(plan)
    }
}
