//! `task`, `log` and `tunnel`. Declaring one changes nothing: it only lets an operator ask for something.

use std::convert::Infallible;

use trimtab_fleet::{
    report::{Parameters, TaskOffer},
    resource::{Resource, ResourceId},
    spec::{Spec, task::Task},
    text::clipped,
    window::Disturbance,
};

use crate::{
    engine::{Blocker, Job, Kind, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{program::Program, task::Applied},
};

pub struct OnRequest;

fn idle(target: &ResourceId) -> String {
    format!("does nothing, since the commit has {target} stopped or left out on this device")
}

impl Kind for OnRequest {
    type Observed = ();
    type Action = Infallible;
    const TRAITS: Traits = Traits { remedy: (Disturbance::Restart, "run"), ..Traits::PLAIN };

    fn declared(_: &Pass, _: &Resource, _: &Spec) -> Result<Self, String> {
        Ok(Self)
    }

    /// It has no job and no record.
    fn converge(self, _: &mut Pass, _: &Resource, _: Option<Blocker>) -> Readiness {
        Readiness::Ready
    }

    fn observe(&self, _: &Pass, _: &mut Job) -> Result<(), Unobserved> {
        Ok(())
    }

    fn plan(&self, (): &()) -> Plan<Infallible> {
        Plan::default()
    }

    fn apply(&self, _: &mut Pass, _: &mut Job, (): &(), action: &Infallible) -> Result<Applied, String> {
        match *action {}
    }

    fn as_task(pass: &Pass, resource: &Resource) -> Option<TaskOffer> {
        let (does, parameters) = match &resource.spec {
            Spec::Task(Task::Command(own)) => {
                (format!("runs `{}`", Vec::from(own.command.clone()).join(" ")), own.parameters.clone())
            }
            Spec::Task(Task::Does(target)) => {
                let does = resource.remedies.first().and_then(|id| pass.as_remedy(id));
                (does.unwrap_or_else(|| idle(target)), Default::default())
            }
            _ => return None,
        };
        Some(TaskOffer { name: resource.id.name().into(), does: clipped(&does, 200), parameters })
    }

    fn task_command(resource: &Resource, chosen: &Parameters) -> Result<Program, String> {
        let own = match resource.exposed()? {
            Spec::Task(Task::Command(own)) => own,
            Spec::Task(Task::Does(target)) => return Err(format!("it {}", idle(target))),
            _ => return wrong_spec(),
        };
        let (argv, context) = own.with(chosen)?;
        Ok(Program { argv, context, timeout: own.timeout.get(), discreet: false })
    }
}
