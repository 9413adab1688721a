//! What the agent can have the init system do.

use trimtab_fleet::window::Disturbance;

use crate::{
    engine::{self, Effect, Pace, Verb},
    host::init::Operation,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    pub operation: Operation,
    /// For a daemon-reload, how often unit files had changed when it was planned. It does not cover later changes.
    pub generation: u64,
    /// It is done for no service in particular.
    pub is_general: bool,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let verb = |effect, pace| Verb::new(self.operation.name(), effect, pace);
        match self.operation {
            Operation::Start(_) => Verb { revives: true, ..verb(Effect::Change, Pace::Queued) },
            Operation::Restart => {
                Verb { disturbs: Some(Disturbance::Restart), ..verb(Effect::Change, Pace::Queued) }
            }
            Operation::Stop | Operation::Kill | Operation::Reload => verb(Effect::Adjust, Pace::Queued),
            Operation::DaemonReload
            | Operation::Unmask
            | Operation::Mask
            | Operation::Enable
            | Operation::Disable => {
                Verb { object: self.is_general.then_some("systemd"), ..verb(Effect::Adjust, Pace::Instant) }
            }
        }
    }
}
