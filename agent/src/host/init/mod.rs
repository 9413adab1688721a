//! The init system, in terms that systemd and the agent's builtin runner share. No call waits for a program.

mod builtin;
pub mod bus;
mod properties;
mod systemctl;
mod systemd;
pub mod unit;

use trimtab_fleet::spec::service::Definition;

use self::unit::Unit;
pub use self::{
    builtin::Builtin,
    systemd::{Systemd, journalctl},
};
use super::{
    Interests,
    task::{Applied, Task},
};

/// How many lines [`Init::log_tail`] is good for.
pub const LOG_LINES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Has the init system read its unit files again.
    DaemonReload,
    Unmask,
    Mask,
    Enable,
    Disable,
    Start(Option<Definition>),
    Stop,
    Kill,
    Restart,
    Reload,
}

/// What the init system says about a service.
#[derive(Clone, Debug)]
pub enum Answer {
    Current(Unit),
    /// It cannot answer just now. This is what it said last, which is no ground for acting.
    Old(Unit),
    /// It has not answered since the service was last changed. Its answer wakes the loop.
    Pending,
}

pub enum LogTail {
    Read(String),
    Reading(Task<String>),
}

pub trait Init {
    /// Whether services are defined by unit files, and so whether the device can have units of its own.
    fn has_unit_files(&self) -> bool;

    /// Begins a pass that is going to ask about these services.
    fn survey(&self, _services: &[&str]) {}

    /// The agent has changed the device, so what the survey found may no longer hold.
    fn invalidate(&self) {}

    /// `wanted` is the definition that the service should be running on.
    fn observe(&self, service: &str, wanted: Option<&Definition>) -> Result<Answer, String>;

    /// A start, stop, restart or reload is only set going. A later observation shows what came of it.
    fn apply(&self, service: &str, unit: &Unit, operation: &Operation) -> Result<Applied, String>;

    /// False under a `root`, which must not disturb the machine around it.
    fn can_reboot(&self) -> bool {
        true
    }

    /// The operation is done once the device has begun to go down.
    fn reboot(&self) -> Applied;

    /// Adds what would give a hint that the service has changed.
    fn watch(&self, service: &str, interests: &mut Interests);

    /// Where a person finds the service's log.
    fn log_location(&self, service: &str) -> String;

    /// The end of the service's log, in whole lines. Empty if the log cannot be read.
    fn log_tail(&self, service: &str) -> LogTail;

    /// Keeps the service's log within its limit.
    fn rotate_log(&self, _service: &str) {}

    /// Drops what is kept about a service that has been pruned.
    fn forget(&self, service: &str);
}

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Self::DaemonReload => "daemon-reload",
            Self::Unmask => "unmask",
            Self::Mask => "mask",
            Self::Enable => "enable",
            Self::Disable => "disable",
            Self::Start(_) => "start",
            Self::Stop => "stop",
            Self::Kill => "kill",
            Self::Restart => "restart",
            Self::Reload => "reload",
        }
    }
}
