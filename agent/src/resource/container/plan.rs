//! What a named container needs.

use trimtab_fleet::{
    Digest,
    resource::ResourceId,
    spec::container::{self, Container, Restart},
};

use super::{
    named::{Action, Found, LABEL},
    state::{halted, is_up},
};
use crate::engine::Plan;

/// `digest` stands for its definition. While it is `struggling` to make the new container, the old one runs.
pub fn plan(
    want: &Container,
    digest: Digest,
    found: &Found,
    outdated_by: Option<&ResourceId>,
    struggling: bool,
) -> Plan<Action> {
    let mut plan = Plan::default();
    let mut add = |want: &str, have: &str, actions: Vec<Action>| plan.close(want, have, actions);
    let (run, lasting) =
        (want.state == container::State::Running, want.definition.restart == Restart::Always);
    match &found.current {
        Some(current) if !current.labels.contains_key(LABEL) => {
            let obstacle = "a container of this name is not the agent's, and may hold data: remove it, or choose another name";
            return Plan::blocked("the fleet's container", "another", obstacle);
        }
        Some(current) if current.is_from(digest) => {
            match (run, halted(current, lasting), outdated_by) {
                (true, Some(have), _) => add("running", &have, vec![Action::Start]),
                (true, None, Some(cause)) => {
                    add("restarted", &format!("started before {cause} changed"), vec![Action::Restart])
                }
                (false, ..) if is_up(current) => add("stopped", "running", vec![Action::Stop]),
                _ => {}
            }
            if found.next.is_some() || found.former.is_some() {
                add("one container", "another beside it", vec![Action::Tidy]);
            }
        }
        old => {
            if let Some(have) =
                old.as_ref().filter(|_| run && lasting && struggling).and_then(|old| halted(old, true))
            {
                add("running", &have, vec![Action::Start]);
            }
            let (mut actions, is_ready) =
                (Vec::new(), found.next.as_ref().is_some_and(|next| next.is_from(digest)));
            if !is_ready {
                actions.extend((!found.has_image).then(|| Action::Pull(want.definition.image.clone())));
                actions.push(Action::Create(Box::new(want.definition.clone()), digest));
            }
            actions.extend(match old.is_some() || is_ready {
                true => Some(Action::Switch { start: run }),
                false => run.then_some(Action::Start),
            });
            add(
                "the declared container",
                if old.is_some() { "one of another definition" } else { "absent" },
                actions,
            );
        }
    }
    plan
}
