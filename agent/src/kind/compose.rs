//! `compose`

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::ResourceId,
    spec::{
        compose::Compose,
        container::{Engine, State},
    },
};

use super::{
    Plan,
    container::{halted, is_up},
};
use crate::{
    host::{compose::Sight, engine},
    verb::{ComposeVerb, Errand},
};

/// Each container has its own gap. Without `want`, all of them go. While it is `struggling` to make new ones, the old ones run.
pub fn plan(
    want: Option<&Compose>,
    engine: Engine,
    sight: &Sight,
    outdated_by: Option<&ResourceId>,
    struggling: bool,
) -> Plan {
    let mut plan = Plan::default();
    let (mut images, mut up, mut start, mut stop) = (BTreeSet::new(), Vec::new(), Vec::new(), false);
    let mut revive = Vec::new();
    let run = want.is_some_and(|want| want.state == State::Running);
    for member in &sight.services {
        let name = &member.name;
        if run && !member.is_current {
            let have =
                if member.containers.is_empty() { "no container" } else { "one of another definition" };
            plan.gap(format!("{name} as its file has it"), have);
            images.extend(member.lacks.clone());
            up.push(name.clone());
            let old = member
                .containers
                .iter()
                .filter(|old| struggling && member.lasting && matches!(old.state, engine::State::Exited(_)));
            revive.extend(old.map(|old| old.name.clone()));
            continue;
        }
        for container in &member.containers {
            if let Some(have) = halted(container, member.lasting).filter(|_| run) {
                plan.gap(format!("{name} running"), have);
                start.push(container.name.clone());
            } else if !run && is_up(container) {
                plan.gap(format!("{name} stopped"), "running");
                stop = true;
            }
        }
    }
    for orphan in &sight.orphans {
        plan.gap(format!("{} absent", orphan.name), "a container");
    }
    // What `up` makes anew needs no restart, and a new project is all of that.
    let restart = outdated_by.filter(|_| run && up.len() < sight.services.len());
    restart.iter().for_each(|cause| plan.gap("restarted", format!("started before {cause} changed")));

    let replaces =
        sight.services.iter().any(|member| !member.is_current && member.containers.iter().any(is_up));
    // An orphan may hold the port of the service that replaces it.
    if struggling {
        revive.append(&mut start);
    }
    let verbs = [
        (!revive.is_empty()).then_some(ComposeVerb::Start(revive)),
        (!images.is_empty()).then(|| ComposeVerb::Pull(images.into_iter().collect())),
        (!sight.orphans.is_empty()).then_some(ComposeVerb::Remove),
        (!up.is_empty()).then_some(ComposeVerb::Up { services: up, replaces }),
        restart.map(|_| ComposeVerb::Restart),
        (!start.is_empty() && restart.is_none()).then_some(ComposeVerb::Start(start)),
        stop.then_some(ComposeVerb::Stop),
    ];
    plan.verbs =
        verbs.into_iter().flatten().map(|verb| Errand::Compose(engine, want.cloned(), verb).into()).collect();
    plan
}
