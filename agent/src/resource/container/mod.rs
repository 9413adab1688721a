//! `container`: one named container on podman or Docker.

pub mod health;
mod images;
mod named;
mod plan;
pub mod state;
pub mod workload;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{
        Spec,
        container::{Container as Wanted, Engine, Restart, State},
    },
};

use self::{
    health::Member,
    named::{Action, Found, LABEL},
    workload::{Containers, Seen, Workload},
};
use crate::{
    engine::{Job, Pass, Plan, Unobserved, wrong_spec},
    host::{
        containers::Cli,
        task::{Failure, FailureClass},
    },
};

pub type Container = Workload<Named>;

pub struct Named {
    want: Wanted,
    /// Stands for its definition.
    digest: Digest,
}

impl Containers for Named {
    type Found = Found;
    type Action = Action;
    const IS_IN_A_FILE: bool = false;

    fn declared(resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Container(want) = spec else { return wrong_spec() };
        // A label is for anyone to read, so no secret's value goes into its digest.
        let digest = if resource.holds_secret() {
            resource.local_digest()
        } else {
            Digest::of_value(&want.definition)
        };
        Ok(Self { want: want.clone(), digest })
    }

    fn engine(&self) -> Option<Engine> {
        self.want.engine
    }

    fn should_run(&self) -> bool {
        self.want.state == State::Running
    }

    fn observe(
        this: Option<&Self>,
        pass: &Pass,
        job: &mut Job,
        cli: Cli,
        _: Option<Engine>,
        needed: Vec<String>,
    ) -> Result<Seen<Found>, Unobserved> {
        let engine = cli.engine;
        let (name, wanted) =
            (job.id.name().to_owned(), this.map(|this| (this.want.definition.image.clone(), this.digest)));
        let (found, lacking) = pass.look(job, async move {
            Ok((named::observe(&cli, &name, wanted).await?, cli.lacking(needed).await?))
        })?;
        let member = this.zip(found.current.clone()).map(|(this, instance)| Member {
            suffix: String::new(),
            instance,
            lasting: this.want.definition.restart == Restart::Always,
        });
        Ok(Seen { engine, found, members: Vec::from_iter(member), lacking })
    }

    fn plan(
        this: Option<&Self>,
        found: &Found,
        outdated_by: Option<&ResourceId>,
        struggling: bool,
    ) -> Plan<Action> {
        let mut all = [&found.current, &found.next, &found.former].into_iter().flatten();
        match this {
            Some(Self { want, digest }) => plan::plan(want, *digest, found, outdated_by, struggling),
            None if all.any(|found| found.labels.contains_key(LABEL)) => {
                Plan::closing("absent", "a container", [Action::Remove])
            }
            None => Plan::default(),
        }
    }

    fn apply(
        _: Option<&Self>,
        cli: Cli,
        name: String,
        action: Action,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        // Each try at a switch stops the old container.
        let class = if matches!(action, Action::Switch { .. }) {
            FailureClass::NeedsPerson
        } else {
            FailureClass::TryAgain
        };
        async move { named::apply(&cli, &name, &action).await.map_err(|message| Failure { class, message }) }
    }

    fn pulls(action: &Action) -> &[String] {
        if let Action::Pull(image) = action { std::slice::from_ref(image) } else { &[] }
    }
}
