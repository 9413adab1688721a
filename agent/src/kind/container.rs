//! `container`

use trimtab_fleet::{
    Digest,
    resource::ResourceId,
    spec::container::{self, Container, Engine, Restart},
};

use super::Plan;
use crate::{
    host::{
        container::{LABEL, Sight},
        engine::{Instance, State},
        unit::{Load, Run, Unit},
    },
    verb::{ContainerVerb, Errand},
};

/// A container in the terms by which a service's health is judged. One that is not `lasting` may end.
pub fn unit(container: &Instance, lasting: bool) -> Unit {
    let run = match container.state {
        State::Running => Run::Running,
        State::Created => Run::Stopped,
        State::Paused => Run::Failed("is paused".into()),
        State::Exited(0) if !lasting => Run::Finished,
        State::Exited(code) => Run::Failed(format!("exited with status {code}")),
        State::Restarting(code) => Run::Respawning(format!("exited with status {code}")),
    };
    let invocation = Some(format!("{} {}", container.id, container.started_at));
    Unit { invocation, since: container.age, ..Unit::new(Load::Loaded, run) }
}

/// How it is, if it should be running and is not.
pub fn halted(container: &Instance, lasting: bool) -> Option<String> {
    match unit(container, lasting).run {
        Run::Stopped => Some("stopped".into()),
        Run::Failed(how) => Some(format!("stopped ({how})")),
        _ => None,
    }
}

pub fn is_up(container: &Instance) -> bool {
    matches!(container.state, State::Running | State::Restarting(_) | State::Paused)
}

pub struct Wish<'a> {
    pub container: &'a Container,
    pub engine: Engine,
    /// Stands for its definition.
    pub digest: Digest,
    /// What has changed since it started.
    pub outdated_by: Option<&'a ResourceId>,
    /// The last verb failed, so the new container may be a long time coming.
    pub struggling: bool,
}

pub fn plan(
    &Wish { container: want, engine, digest, outdated_by, struggling }: &Wish,
    sight: &Sight,
) -> Plan {
    let mut plan = Plan::default();
    let mut add = |want: &str, have: &str, verbs: Vec<ContainerVerb>| {
        plan.close(want, have, verbs.into_iter().map(|verb| Errand::Container(engine, verb)));
    };
    let (run, lasting) =
        (want.state == container::State::Running, want.definition.restart == Restart::Always);
    match &sight.current {
        Some(current) if !current.labels.contains_key(LABEL) => {
            let obstacle = "a container of this name is not the agent's, and may hold data: remove it, or choose another name";
            return Plan::blocked("the fleet's container", "another", obstacle);
        }
        Some(current) if current.is_from(digest) => {
            match (run, halted(current, lasting), outdated_by) {
                (true, Some(have), _) => add("running", &have, vec![ContainerVerb::Start]),
                (true, None, Some(cause)) => {
                    add("restarted", &format!("started before {cause} changed"), vec![ContainerVerb::Restart])
                }
                (false, ..) if is_up(current) => add("stopped", "running", vec![ContainerVerb::Stop]),
                _ => {}
            }
            if sight.next.is_some() || sight.former.is_some() {
                add("one container", "another beside it", vec![ContainerVerb::Tidy]);
            }
        }
        old => {
            if let Some(have) =
                old.as_ref().filter(|_| run && lasting && struggling).and_then(|old| halted(old, true))
            {
                add("running", &have, vec![ContainerVerb::Start]);
            }
            let (mut verbs, is_ready) =
                (Vec::new(), sight.next.as_ref().is_some_and(|next| next.is_from(digest)));
            if !is_ready {
                verbs.extend((!sight.has_image).then(|| ContainerVerb::Pull(want.definition.image.clone())));
                verbs.push(ContainerVerb::Create(Box::new(want.definition.clone()), digest));
            }
            verbs.extend(match old.is_some() || is_ready {
                true => Some(ContainerVerb::Switch { start: run }),
                false => run.then_some(ContainerVerb::Start),
            });
            add(
                "the declared container",
                if old.is_some() { "one of another definition" } else { "absent" },
                verbs,
            );
        }
    }
    plan
}
