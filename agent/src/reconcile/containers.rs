//! Converging a container or a Compose project, and judging its health.

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{
        Kind, Spec,
        compose::Compose,
        container::{Container, Engine, Restart, State},
    },
    status::Health,
};

use super::{Intent, Pass, Standing, converge::Target};
use crate::{
    host::{
        self,
        engine::{self, Cli, Instance},
        uptime,
    },
    kind::{
        Plan, compose,
        container::{self, Wish},
    },
    store::owned::Holding,
    verb::{ComposeVerb, ContainerVerb, Errand, Verb},
};

/// Images that a container keeps: the one that it runs, and the one to go back to.
const IMAGES_KEPT: usize = 2;

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// With the digest that stands for its definition.
    Container(&'a Container, Digest),
    Compose(&'a Compose),
    Gone,
}

pub struct ContainerTarget<'a> {
    id: &'a ResourceId,
    want: Wanted<'a>,
    /// Something that it needs has failed.
    is_blocked: bool,
    /// From the last assessment: each container by its name in messages, and whether it should stay up.
    seen: Option<Vec<(String, Instance, bool)>>,
}

impl<'a> ContainerTarget<'a> {
    pub fn new(id: &'a ResourceId, want: Wanted<'a>) -> Self {
        Self { id, want, is_blocked: false, seen: None }
    }

    fn should_run(&self) -> bool {
        matches!(
            self.want,
            Wanted::Container(Container { state: State::Running, .. }, _)
                | Wanted::Compose(Compose { state: State::Running, .. })
        )
    }

    /// It stays with the engine that it began on, whatever is installed later.
    fn engine(&self, pass: &Pass) -> Result<Engine, String> {
        let named = match self.want {
            Wanted::Container(want, _) => want.engine,
            Wanted::Compose(want) => want.engine,
            Wanted::Gone => None,
        };
        let held = holding(pass, self.id)
            .map(|(engine, _)| engine)
            .filter(|engine| engine::choose(Some(*engine)).is_ok());
        match (named, held) {
            (Some(named), Some(held)) if named != held => Err(format!(
                "it is on {}: remove it in one commit, and add it in the next",
                engine::program(held)
            )),
            _ => engine::choose(named.or(held)),
        }
    }

    /// Once the rest is done, the images go that are neither in use nor the last before those.
    fn add_tidying(&self, pass: &Pass, engine: Engine, plan: &mut Plan) {
        let kept = match self.want {
            Wanted::Gone => 0,
            _ => IMAGES_KEPT * self.seen.as_ref().map_or(1, Vec::len).max(1),
        };
        let coming: usize = plan.verbs.iter().map(|verb| pulled_by(verb).len()).sum();
        let mut old = holding(pass, self.id).map(|(_, pulled)| pulled).unwrap_or_default();
        old.truncate((old.len() + coming).saturating_sub(kept));
        if !old.is_empty() {
            if plan.gaps.is_empty() {
                plan.gap("no old images", old.join(", "));
            }
            plan.verbs.push(Errand::DropImages(engine, old).into());
        }
    }

    fn container(&mut self, pass: &mut Pass, cli: Cli) -> Result<Plan, String> {
        let (engine, name) = (cli.engine, self.id.name().to_owned());
        let wanted = match self.want {
            Wanted::Container(want, digest) => Some((want.definition.image.clone(), digest)),
            _ => None,
        };
        let Some(sight) =
            pass.look(self.id, async move { host::container::observe(&cli, &name, wanted).await })?
        else {
            return Ok(Plan::unobserved());
        };
        let Wanted::Container(want, digest) = self.want else {
            let mut plan = Plan::default();
            if [sight.current, sight.next, sight.former]
                .iter()
                .flatten()
                .any(|found| found.labels.contains_key(host::container::LABEL))
            {
                plan.close("absent", "a container", [Errand::Container(engine, ContainerVerb::Remove)]);
            }
            return Ok(plan);
        };
        let lasting = want.definition.restart == Restart::Always;
        self.seen =
            Some(sight.current.iter().map(|current| (String::new(), current.clone(), lasting)).collect());
        let memory = pass.memory.entry(self.id.to_string()).or_default();
        memory.version = sight.current.as_ref().map(|current| current.digest.clone());
        let struggling = memory.struggling || self.is_blocked;
        let due = pass.due(self.id);
        Ok(container::plan(
            &Wish { container: want, engine, digest, outdated_by: due.as_ref(), struggling },
            &sight,
        ))
    }

    fn project(&mut self, pass: &mut Pass, cli: Cli) -> Result<Plan, String> {
        let (engine, name) = (cli.engine, self.id.name().to_owned());
        let want = if let Wanted::Compose(want) = self.want { Some(want) } else { None };
        // A dry run has not written the file, so it goes by what the file would bring about.
        if let Some(want) = want.filter(|want| pass.foreseen.contains(&*want.file)) {
            let mut plan = Plan::default();
            plan.close(
                "the project as its new file has it",
                "not yet",
                [Errand::Compose(
                    engine,
                    Some(want.clone()),
                    ComposeVerb::Up { services: Vec::new(), replaces: false },
                )],
            );
            return Ok(plan);
        }
        let spec = want.cloned();
        let Some(sight) =
            pass.look(self.id, async move { host::compose::observe(&cli, &name, spec.as_ref()).await })?
        else {
            return Ok(Plan::unobserved());
        };
        let members = sight.services.iter().flat_map(|member| {
            member
                .containers
                .iter()
                .map(|container| (format!("/{}", member.name), container.clone(), member.lasting))
        });
        let seen = self.seen.insert(members.collect());
        pass.findings.versions.extend(
            seen.iter().map(|(name, container, _)| (format!("{}{name}", self.id), container.digest.clone())),
        );
        let struggling =
            self.is_blocked || pass.memory.get(&self.id.to_string()).is_some_and(|memory| memory.struggling);
        Ok(compose::plan(want, engine, &sight, pass.due(self.id).as_ref(), struggling))
    }
}

fn pulled_by(verb: &Verb) -> &[String] {
    let Verb::Slow(errand) = verb else { return &[] };
    match &**errand {
        Errand::Container(_, ContainerVerb::Pull(image)) => std::slice::from_ref(image),
        Errand::Compose(.., ComposeVerb::Pull(images)) => images,
        _ => &[],
    }
}

fn holding(pass: &Pass, id: &ResourceId) -> Option<(Engine, Vec<String>)> {
    if let Holding::Containers { engine, pulled } = pass.ledger.holding(id) {
        Some((engine, pulled))
    } else {
        None
    }
}

impl Target for ContainerTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        if pass.host.root.prefix().is_some() {
            return Ok(Plan::unsupported("a container", "containers"));
        }
        let engine = match self.engine(pass) {
            Ok(engine) => engine,
            Err(_) if matches!(self.want, Wanted::Gone) => return Ok(Plan::default()),
            Err(reason) => return Ok(Plan::blocked("a container engine", "none that fits", reason)),
        };
        let cli = Cli { engine, machine: pass.host.machine.clone() };
        let mut plan = if self.id.kind() == Kind::Compose {
            self.project(pass, cli)
        } else {
            self.container(pass, cli)
        }?;
        let memory = pass.memory.entry(self.id.to_string()).or_default();
        if let Some(seen) = self.seen.as_ref().filter(|_| self.should_run()) {
            memory.watches.retain(|name, _| seen.iter().any(|(_, container, _)| container.id == *name));
            for (name, instance, lasting) in seen {
                let watch = memory.watches.entry(instance.id.clone()).or_default();
                if watch.observed(&container::unit(instance, *lasting)) {
                    let name = name.strip_prefix('/').unwrap_or("it");
                    memory.setbacks.failed(uptime(), format!("{name} {}", watch.fault()), None);
                }
            }
        }
        if plan == Plan::default() {
            pass.ledger.due.remove(&self.id.to_string());
        }
        if !plan.is_unobserved() && plan.obstacle.is_none() {
            self.add_tidying(pass, engine, &mut plan);
        }
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        let (engine, new) = (self.engine(pass)?, pulled_by(verb));
        let mut pulled = holding(pass, self.id).map(|(_, pulled)| pulled).unwrap_or_default();
        pulled.retain(|image| !new.contains(image));
        pulled.extend_from_slice(new);
        if pass.intent == Intent::Fetch {
            pass.findings.pulled.extend(new.iter().map(|image| (self.id.clone(), engine, image.clone())));
        }
        pass.ledger.hold(self.id, Holding::Containers { engine, pulled })
    }

    fn ended(&mut self, pass: &mut Pass, errand: &Errand, result: &Result<(), String>) {
        let verb = Verb::from(errand.clone());
        let gone = match (errand, result) {
            (Errand::DropImages(_, images), _) => images,
            // An image that never came must not push out the one to go back to.
            (_, Err(_)) => pulled_by(&verb),
            (_, Ok(())) => &[],
        };
        pass.ledger.update_resource(self.id, |owned| {
            if let Holding::Containers { pulled, .. } = &mut owned.holding {
                pulled.retain(|image| !gone.contains(image));
            }
        });

        if !verb.is_preparation() {
            pass.memory
                .entry(self.id.to_string())
                .or_default()
                .watches
                .values_mut()
                .for_each(|watch| watch.expect(verb.is_revival() && result.is_ok()));
        }
    }
}

impl Pass<'_> {
    pub(super) fn containers(
        &mut self,
        resource: &Resource,
        spec: &Spec,
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let want = match spec {
            // A label is for anyone to read, so no secret's value goes into its digest.
            Spec::Container(want) if resource.holds_secret() => Wanted::Container(want, resource.digest),
            Spec::Container(want) => Wanted::Container(want, Digest::of_value(&want.definition)),
            Spec::Compose(want) => Wanted::Compose(want),
            _ => Wanted::Gone,
        };
        let is_blocked = waits_for.as_ref().is_some_and(|(_, standing)| *standing >= Standing::Held);
        let mut target = ContainerTarget { is_blocked, ..ContainerTarget::new(&resource.id, want) };
        let standing = self.own(resource, waits_for, &mut target);
        if !target.should_run() {
            return standing;
        }
        let (id, settle) = (&resource.id, self.desired.settings.settle.get());
        let memory = self.memory.entry(id.to_string()).or_default();
        let looping = memory.watches.values().find(|watch| watch.is_looping()).map(|watch| watch.fault());
        let judge = |(name, instance, lasting): &(String, Instance, bool)| {
            let watch = memory.watches.get(&instance.id).cloned().unwrap_or_default();
            match watch.health(&container::unit(instance, *lasting), settle) {
                (Health::Healthy, _) if instance.unhealthy => {
                    (Health::Degraded, format!("{id}{name} fails its image's health check"))
                }
                (Health::Degraded, _) if standing == Standing::Underway && !watch.is_looping() => {
                    (Health::Progressing, format!("{id}{name} is starting"))
                }
                (Health::Degraded, how) => (
                    Health::Degraded,
                    format!("{id}{name} {how}: see the logs of the container {}", instance.name),
                ),
                (health, how) => (health, format!("{id}{name} {how}")),
            }
        };
        let worst = target.seen.iter().flatten().map(judge).max_by_key(|(health, _)| *health);
        let (health, how) = worst.unwrap_or_else(|| match looping {
            Some(fault) => (Health::Degraded, format!("{id} {fault}")),
            None if standing == Standing::Underway => (Health::Progressing, format!("{id} is starting")),
            None => (Health::Degraded, format!("{id} is not running")),
        });
        if standing == Standing::Ready
            && target.seen.as_ref().is_some_and(|seen| !seen.is_empty())
            && health != Health::Healthy
        {
            self.findings.busy |= health == Health::Progressing;
            if health == Health::Progressing
                || self.intent == Intent::Enforce
                    && !target.seen.iter().flatten().any(|(_, instance, _)| instance.unhealthy)
            {
                self.look_soon(id);
            }
        }
        self.findings.judge(id, health, how);
        if health == Health::Degraded { Standing::Failed } else { standing }
    }
}
