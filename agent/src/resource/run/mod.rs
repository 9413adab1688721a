//! `run`: a command for which a change or a check calls.

use trimtab_fleet::{
    Desired,
    resource::{Resource, ResourceId},
    spec::{Argv, Spec},
    window::Disturbance,
};

use crate::{
    engine::{Action, Effect, Ended, Job, Kind, Pass, Plan, Traits, Unobserved, Verb, wrong_spec},
    host::{program::Program, task::Applied},
    state::records::Records,
};

pub struct Run {
    command: Program,
    unless: Option<Program>,
    /// It runs only when something triggers it.
    on_call: bool,
}

#[derive(PartialEq)]
pub struct RunCommand;

pub enum Observed {
    NotCalled,
    /// Its `unless` passes.
    Needless,
    Triggered(ResourceId),
    UnlessFails,
    UnlessIsMissing,
}

impl Action for RunCommand {
    fn verb(&self) -> Verb {
        Verb { may_hang: true, ..Verb::slow("run", Effect::Refresh) }
    }
}

/// Whether a failing probe has triggered it.
fn is_rung(pass: &Pass, id: &ResourceId) -> bool {
    pass.due(id).is_some_and(|because| pass.traits(&because).checks)
}

impl Kind for Run {
    type Observed = Observed;
    type Action = RunCommand;
    // Nobody can know what a command disturbs.
    const TRAITS: Traits = Traits { remedy: (Disturbance::Restart, "run"), ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Run(want) = spec else { return wrong_spec() };
        let (timeout, discreet) = (want.timeout.get(), resource.holds_secret());
        let program =
            |argv: &Argv| Program { argv: argv.clone(), context: want.context.clone(), timeout, discreet };
        Ok(Self {
            command: program(&want.command),
            unless: want.unless.as_ref().map(program),
            on_call: want.on_call,
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let (due, root) = (pass.due(job.id), pass.host.root.clone());
        if self.on_call && due.is_none() {
            return Ok(Observed::NotCalled);
        }
        // A failing probe or an approval calls for the command whatever `unless` says.
        if let Some(check) = self.unless.clone().filter(|_| !pass.is_owed(job.id) && !is_rung(pass, job.id))
            && pass.look(job, async move { check.passes(&root).await })?
        {
            return Ok(Observed::Needless);
        }
        Ok(match due {
            Some(because) => Observed::Triggered(because),
            None if self.unless.iter().any(|check| check.is_missing(&pass.host.root)) => {
                Observed::UnlessIsMissing
            }
            None => Observed::UnlessFails,
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<RunCommand> {
        let (want, have) = match observed {
            Observed::NotCalled | Observed::Needless => return Plan::default(),
            Observed::Triggered(because) => (format!("a run for {because}"), "none since"),
            Observed::UnlessFails => ("an `unless` that passes".into(), "an `unless` that fails"),
            Observed::UnlessIsMissing => {
                ("an `unless` that passes".into(), "an `unless` whose program is missing")
            }
        };
        Plan::closing(want, have, [RunCommand])
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Observed, _: &Plan<RunCommand>) {
        if matches!(observed, Observed::Needless) {
            pass.records.clear_due(job.id);
        }
    }

    fn apply(&self, pass: &mut Pass, job: &mut Job, _: &Observed, _: &RunCommand) -> Result<Applied, String> {
        // One approval runs once, even if the agent dies in the middle of the command.
        if pass.is_owed(job.id) {
            pass.records.clear_due(job.id);
        }
        let (command, root) = (self.command.clone(), pass.host.root.clone());
        Ok(pass.host.executor.act(async move { command.run(&root).await }))
    }

    /// A rung has had its try, whatever came of it.
    fn ended(&self, pass: &mut Pass, job: &mut Job, _: &Ended<RunCommand>) {
        if is_rung(pass, job.id) {
            pass.records.clear_due(job.id);
        }
    }

    fn as_remedy(resource: &Resource) -> String {
        let Spec::Run(want) = &resource.spec else { return "runs".into() };
        format!("runs `{}`", Vec::from(want.command.clone()).join(" "))
    }

    /// What a change triggered on the way there must run on the way back too.
    fn on_the_way_back(_: &Records, resource: &Resource, _: &Desired, _: &Desired) -> Option<Resource> {
        matches!(&resource.spec, Spec::Run(want) if want.on_call).then(|| resource.clone())
    }
}
