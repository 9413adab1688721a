//! A container in the terms by which a service is judged.

use crate::host::{
    containers::{Instance, State},
    init::unit::{Load, Run, Unit},
};

/// One that is not `lasting` may end.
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
