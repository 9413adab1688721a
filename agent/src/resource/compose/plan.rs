//! What a Compose project needs.

use std::collections::BTreeSet;

use trimtab_fleet::{
    resource::ResourceId,
    spec::{compose::Compose, container::State},
};

use super::project::{Action, Found};
use crate::{
    engine::Plan,
    host::containers,
    resource::container::state::{halted, is_up},
};

/// Each container has its own mismatch. Without `want`, all of them go. While it is `struggling` to make new ones, the old ones run.
pub fn plan(
    want: Option<&Compose>,
    found: &Found,
    outdated_by: Option<&ResourceId>,
    struggling: bool,
) -> Plan<Action> {
    let mut plan = Plan::default();
    let (mut images, mut up, mut start, mut stop) = (BTreeSet::new(), Vec::new(), Vec::new(), false);
    let mut revive = Vec::new();
    let run = want.is_some_and(|want| want.state == State::Running);
    for member in &found.services {
        let name = &member.name;
        if run && !member.is_current {
            let have =
                if member.containers.is_empty() { "no container" } else { "one of another definition" };
            plan.mismatch(format!("{name} as its file has it"), have);
            images.extend(member.lacks.clone());
            up.push(name.clone());
            let old = member.containers.iter().filter(|old| {
                struggling && member.lasting && matches!(old.state, containers::State::Exited(_))
            });
            revive.extend(old.map(|old| old.name.clone()));
            continue;
        }
        for container in &member.containers {
            if let Some(have) = halted(container, member.lasting).filter(|_| run) {
                plan.mismatch(format!("{name} running"), have);
                start.push(container.name.clone());
            } else if !run && is_up(container) {
                plan.mismatch(format!("{name} stopped"), "running");
                stop = true;
            }
        }
    }
    for orphan in &found.orphans {
        plan.mismatch(format!("{} absent", orphan.name), "a container");
    }
    // What `up` makes anew needs no restart, and a new project is all of that.
    let restart = outdated_by.filter(|_| run && up.len() < found.services.len());
    restart.iter().for_each(|cause| plan.mismatch("restarted", format!("started before {cause} changed")));

    let replaces =
        found.services.iter().any(|member| !member.is_current && member.containers.iter().any(is_up));
    // An orphan may hold the port of the service that replaces it.
    if struggling {
        revive.append(&mut start);
    }
    let actions = [
        (!revive.is_empty()).then_some(Action::Start(revive)),
        (!images.is_empty()).then(|| Action::Pull(images.into_iter().collect())),
        (!found.orphans.is_empty()).then_some(Action::Remove),
        (!up.is_empty()).then_some(Action::Up { services: up, replaces }),
        restart.map(|_| Action::Restart),
        (!start.is_empty() && restart.is_none()).then_some(Action::Start(start)),
        stop.then_some(Action::Stop),
    ];
    Plan { actions: actions.into_iter().flatten().collect(), ..plan }
}
