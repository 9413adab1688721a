//! What an init system says about a service, in terms that systemd and `builtin` share.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub load: Load,
    /// `None` where starting at boot is not a choice, as with a static unit.
    pub enabled: Option<bool>,
    pub run: Run,
    /// Names one run of the service, from its start to its end.
    pub invocation: Option<String>,
    /// How long `run` has been as it is.
    pub since: Duration,
    /// It does its work and exits.
    pub oneshot: bool,
    pub can_reload: bool,
    pub reload_failed: bool,
    /// Its files have changed since the init system read them.
    pub unread_changes: bool,
    /// It was started from another definition than the one wanted now.
    pub redefined: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Load {
    Loaded,
    Missing,
    Masked,
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Run {
    /// A process that could exit at any moment.
    Running,
    /// Active with no process of its own: a timer, a mount, a oneshot that remains.
    Active,
    Starting,
    Reloading,
    Stopping {
        overdue: bool,
    },
    /// It ended, as described, and the init system will start it again.
    Respawning(String),
    /// A oneshot that succeeded.
    Finished,
    /// It was started, and a condition in its unit said that it is not to run.
    Skipped,
    Stopped,
    /// It ended, as described, without being asked to.
    Failed(String),
}

impl Unit {
    pub fn new(load: Load, run: Run) -> Self {
        Self {
            load,
            enabled: None,
            run,
            invocation: None,
            since: Duration::ZERO,
            oneshot: false,
            can_reload: false,
            reload_failed: false,
            unread_changes: false,
            redefined: false,
        }
    }
}
