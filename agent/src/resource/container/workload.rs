//! What a container and a Compose project share: the choice of engine, the images, health and pruning.

use std::any::Any;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, container::Engine},
    status::Health,
};

use super::{
    health::{self, Exits, Member},
    images::{self, Images},
};
use crate::{
    engine::{
        self, Action as _, Effect, Ended, Job, Kind, Outcome, Pass, Plan, PruneStage, Readiness, Traits,
        Unobserved, Verb,
    },
    host::{
        containers::{self, Cli},
        task::{Applied, Failure},
    },
    state::records::Records,
};

/// What differs between the two. A `want` of `None` means that it is being pruned.
pub trait Containers: Sized + 'static {
    type Found;
    type Action: engine::Action + Clone + PartialEq;
    /// Whether a file on the device defines it. Its images are then not known before its commit is taken up.
    const IS_IN_A_FILE: bool;

    fn declared(resource: &Resource, spec: &Spec) -> Result<Self, String>;
    fn engine(&self) -> Option<Engine>;
    fn should_run(&self) -> bool;
    /// It also looks for the `needed` images. `cli` has the first engine that it may use, and `other` is the second.
    fn observe(
        want: Option<&Self>,
        pass: &Pass,
        job: &mut Job,
        cli: Cli,
        other: Option<Engine>,
        needed: Vec<String>,
    ) -> Result<Seen<Self::Found>, Unobserved>;
    fn plan(
        want: Option<&Self>,
        found: &Self::Found,
        outdated_by: Option<&ResourceId>,
        struggling: bool,
    ) -> Plan<Self::Action>;
    fn apply(
        want: Option<&Self>,
        cli: Cli,
        name: String,
        action: Self::Action,
    ) -> impl Future<Output = Result<(), Failure>> + Send + 'static;
    fn pulls(action: &Self::Action) -> &[String];
}

/// `None` while it is being pruned.
pub struct Workload<C>(Option<C>);

pub struct Seen<F> {
    pub engine: Engine,
    pub found: F,
    pub members: Vec<Member>,
    /// Images that a rollback would need, and that the engine does not have.
    pub lacking: Vec<String>,
}

pub enum Observed<F> {
    UnderRoot,
    /// With the reason.
    NoEngine(String),
    Found {
        seen: Seen<F>,
        pulled: Vec<String>,
        /// The part of that which the way back needs.
        held: Vec<String>,
        outdated_by: Option<ResourceId>,
        struggling: bool,
    },
}

#[derive(PartialEq)]
pub enum Action<A> {
    Own(Engine, A),
    /// Removes images that no container of the fleet needs any more.
    DropImages(Engine, Vec<String>),
}

impl<A: engine::Action + PartialEq> engine::Action for Action<A> {
    fn verb(&self) -> Verb {
        if let Self::Own(_, action) = self { action.verb() } else { Verb::slow("tidy", Effect::Prepare) }
    }
}

impl<F> Observed<F> {
    fn members(&self) -> &[Member] {
        if let Self::Found { seen, .. } = self { &seen.members } else { &[] }
    }
}

/// It stays with the engine that it began on, whatever is installed later.
fn choices(named: Option<Engine>, used: Option<Engine>) -> Result<Vec<Engine>, String> {
    match (named, used.filter(|used| containers::installed(Some(*used)).is_ok())) {
        (Some(named), Some(used)) if named != used => Err(format!(
            "it is on {}: remove it in one commit, and add it in the next",
            containers::program(used)
        )),
        (named, used) => containers::installed(named.or(used)),
    }
}

impl<C: Containers> Workload<C> {
    fn should_run(&self) -> bool {
        self.0.as_ref().is_some_and(C::should_run)
    }
}

impl<C: Containers> Kind for Workload<C> {
    type Observed = Observed<C::Found>;
    type Action = Action<C::Action>;
    const TRAITS: Traits = Traits {
        pruned: PruneStage::Workloads,
        prefetches: !C::IS_IN_A_FILE,
        is_defined_by_needs: C::IS_IN_A_FILE,
        is_shared_by_slots: true,
        ..Traits::PLAIN
    };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        C::declared(resource, spec).map(|want| Self(Some(want)))
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(pass.records.has_details(id).then_some(Self(None)))
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Self::Observed, Unobserved> {
        let recorded = Images::recorded(pass.records, job.id)?;
        let used = recorded.as_ref().map(|images| images.engine);
        let (engine, other) = match choices(self.0.as_ref().and_then(C::engine), used) {
            _ if pass.host.root.prefix().is_some() => return Ok(Observed::UnderRoot),
            Ok(choices) => (choices[0], choices.get(1).copied()),
            Err(reason) => return Ok(Observed::NoEngine(reason)),
        };
        let (images, cli) =
            (Images::on(engine, recorded), Cli { engine, machine: pass.host.machine.clone() });
        let needed = pass.rollback_target().map(|good| images.needed(job.id, good)).unwrap_or_default();
        Ok(Observed::Found {
            seen: C::observe(self.0.as_ref(), pass, job, cli, other, needed)?,
            held: images.held(job.id, pass.kept_state()).into(),
            pulled: images.pulled,
            outdated_by: pass.due(job.id),
            struggling: job.is_struggling(),
        })
    }

    fn plan(&self, observed: &Self::Observed) -> Plan<Self::Action> {
        let (engine, own, pulled, held) = match observed {
            Observed::UnderRoot => return Plan::unsupported("a container", "containers"),
            Observed::NoEngine(_) if self.0.is_none() => return Plan::default(),
            Observed::NoEngine(reason) => {
                return Plan::blocked("a container engine", "none that fits", reason);
            }
            Observed::Found { seen, pulled, held, outdated_by, struggling } => (
                seen.engine,
                C::plan(self.0.as_ref(), &seen.found, outdated_by.as_ref(), *struggling),
                pulled,
                held,
            ),
        };
        // Once the rest is done, the old images go.
        let coming: usize = own.actions.iter().map(|action| C::pulls(action).len()).sum();
        let mut old = images::surplus(pulled, self.0.as_ref().map(|_| observed.members()), coming);
        old.retain(|image| !held.contains(image));
        let mut plan = own.map(|action| Action::Own(engine, action));
        if !old.is_empty() && plan.obstacle.is_none() {
            if plan.mismatches.is_empty() {
                plan.mismatch("no old images", old.join(", "));
            }
            plan.actions.push(Action::DropImages(engine, old));
        }
        plan
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Self::Observed, plan: &Plan<Self::Action>) {
        let Observed::Found { seen: Seen { members, lacking, .. }, .. } = observed else { return };
        if !lacking.is_empty() && pass.rollback_target().is_some() {
            pass.warn_of_way_back(job.id, &format!("the device lacks {}: pull that", lacking.join(", ")));
        }
        job.version = members
            .iter()
            .find(|member| member.suffix.is_empty())
            .map(|member| member.instance.digest.clone());
        let services = members.iter().filter(|member| !member.suffix.is_empty());
        pass.findings.versions.extend(
            services.map(|member| (format!("{}{}", job.id, member.suffix), member.instance.digest.clone())),
        );
        if self.should_run() {
            health::count_exits(job, members);
        }
        if plan.obstacle.is_none() && !matches!(plan.actions.first(), Some(Action::Own(..))) {
            pass.records.clear_due(job.id);
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Self::Observed,
        action: &Self::Action,
    ) -> Result<Applied, String> {
        let (executor, cli) =
            (&pass.host.executor, |engine| Cli { engine, machine: pass.host.machine.clone() });
        match action {
            Action::Own(engine, action) => {
                let images = Images::on(*engine, Images::recorded(pass.records, job.id)?);
                let images = images.leaving(pass.kept_state(), observed.members());
                pass.records.put_details(job.id, &images.with(&[], C::pulls(action)))?;
                Ok(Applied::Running(executor.spawn(C::apply(
                    self.0.as_ref(),
                    cli(*engine),
                    job.id.name().into(),
                    action.clone(),
                ))))
            }
            Action::DropImages(engine, images) => Ok(executor.act(drop_images(cli(*engine), images.clone()))),
        }
    }

    fn ended(&self, pass: &mut Pass, job: &mut Job, &Ended { action, result, .. }: &Ended<Self::Action>) {
        let (engine, gone) = match action {
            Action::DropImages(engine, images) => (engine, &images[..]),
            // An image that never came must not push out the one to go back to.
            Action::Own(engine, action) => (engine, if result.is_err() { C::pulls(action) } else { &[] }),
        };
        if let Ok(recorded) = Images::recorded(pass.records, job.id) {
            pass.records.note_details(job.id, &Images::on(*engine, recorded).with(gone, &[]));
        }
        if !action.verb().is_preparation() {
            job.memory::<Exits>()
                .values_mut()
                .for_each(|exits| exits.expect(action.verb().revives && result.is_ok()));
        }
    }

    fn health(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        &Outcome { observed, readiness, .. }: &Outcome<Self::Observed>,
    ) -> Readiness {
        let members = observed.map_or(&[][..], Observed::members);
        if self.should_run() && health::judge(pass, job, members, readiness) == Health::Degraded {
            Readiness::Failed
        } else {
            readiness
        }
    }

    /// A container that keeps exiting is looked at closely, since the engine may be about to give up on it.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Self::Observed>) {
        let members = outcome.observed.map_or(&[][..], Observed::members);
        let is_failing = !members.is_empty() && members.iter().all(|member| !member.instance.unhealthy);
        if is_failing
            && outcome.readiness == Readiness::Ready
            && pass.findings.evidence.ill.contains_key(job.id)
        {
            pass.look_soon(job);
        }
    }

    fn awaited_replacement(pass: &Pass, _: &ResourceId) -> Option<ResourceId> {
        let mut alike = pass
            .declared
            .keys()
            .copied()
            .filter(|id| matches!(id.kind(), spec::Kind::Container | spec::Kind::Compose));
        alike.find(|id| !pass.is_established(id) && !pass.is_supplied(id)).cloned()
    }

    fn lingers(pass: &Pass, id: &ResourceId) -> bool {
        pass.kept_state().is_some_and(|good| good.resources.iter().any(|old| old.id == *id))
    }

    fn claim_download(records: &mut Records, id: &ResourceId, action: &dyn Any) {
        if let Some(Action::<C::Action>::Own(engine, action)) = action.downcast_ref()
            && let Ok(recorded) = Images::recorded(records, id)
        {
            records.note_details(id, &Images::on(*engine, recorded).with(&[], C::pulls(action)));
        }
    }
}

async fn drop_images(cli: Cli, images: Vec<String>) -> Result<(), String> {
    for image in images {
        // The engine refuses one that a container uses, and that one should stay.
        let _ = cli.run(&["rmi", &image]).await;
    }
    Ok(())
}
