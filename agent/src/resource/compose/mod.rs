//! `compose`: a Compose project.

mod plan;
mod project;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{
        Spec,
        compose::Compose as Wanted,
        container::{Engine, State},
    },
};

use self::project::{Action, Found};
use super::{
    container::{
        health::Member,
        workload::{Containers, Seen, Workload},
    },
    path,
};
use crate::{
    engine::{Job, Pass, Plan, Unobserved, wrong_spec},
    host::{containers::Cli, task::Failure},
};

pub type Compose = Workload<Wanted>;

impl Containers for Wanted {
    /// `None` if its file is one that a prediction has only foreseen.
    type Found = Option<Found>;
    type Action = Action;
    const IS_IN_A_FILE: bool = true;

    fn declared(_: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Compose(want) = spec { Ok(want.clone()) } else { wrong_spec() }
    }

    fn engine(&self) -> Option<Engine> {
        self.engine
    }

    fn should_run(&self) -> bool {
        self.state == State::Running
    }

    fn observe(
        want: Option<&Self>,
        pass: &Pass,
        job: &mut Job,
        cli: Cli,
        other: Option<Engine>,
        needed: Vec<String>,
    ) -> Result<Seen<Option<Found>>, Unobserved> {
        if want.is_some_and(|want| path::would_be_written(pass, &want.file)) {
            return Ok(Seen { engine: cli.engine, found: None, members: Vec::new(), lacking: Vec::new() });
        }
        let (name, want) = (job.id.name().to_owned(), want.cloned());
        let (engine, found, lacking) = pass.look(job, async move {
            let (cli, found) = project::observe_on_any(cli, other, &name, want.as_ref()).await?;
            Ok((cli.engine, found, cli.lacking(needed).await?))
        })?;
        let members = found.services.iter().flat_map(|service| {
            let member = |instance| Member {
                suffix: format!("/{}", service.name),
                instance,
                lasting: service.lasting,
            };
            service.containers.iter().cloned().map(member)
        });
        let members = members.collect();
        Ok(Seen { engine, found: Some(found), members, lacking })
    }

    fn plan(
        want: Option<&Self>,
        found: &Option<Found>,
        outdated_by: Option<&ResourceId>,
        struggling: bool,
    ) -> Plan<Action> {
        match found {
            Some(found) => plan::plan(want, found, outdated_by, struggling),
            None => Plan::closing(
                "the project as its new file has it",
                "not yet",
                [Action::Up { services: Vec::new(), replaces: false }],
            ),
        }
    }

    fn apply(
        want: Option<&Self>,
        cli: Cli,
        name: String,
        action: Action,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        let want = want.cloned();
        async move { Ok(project::apply(&cli, &name, want.as_ref(), &action).await?) }
    }

    fn pulls(action: &Action) -> &[String] {
        if let Action::Pull(images) = action { images } else { &[] }
    }
}
