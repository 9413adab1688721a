//! Everything that the agent can do to a device. Each verb is safe to repeat and to cut off.

use trimtab_fleet::{spec::service::Definition, tree::Content};

use crate::host::entry::NewMeta;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    Path(PathVerb),
    Service(ServiceVerb),
    DaemonReload,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathVerb {
    Write(Content, NewMeta),
    CreateDir(NewMeta),
    Link(String),
    Remove,
    SetOwner { uid: Option<u32>, gid: Option<u32> },
    SetMode(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceVerb {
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

impl Verb {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Path(PathVerb::Write(..)) => "write",
            Self::Path(PathVerb::CreateDir(_)) => "create-dir",
            Self::Path(PathVerb::Link(_)) => "link",
            Self::Path(PathVerb::Remove) => "remove",
            Self::Path(PathVerb::SetOwner { .. }) => "set-owner",
            Self::Path(PathVerb::SetMode(_)) => "set-mode",
            Self::Service(ServiceVerb::Unmask) => "unmask",
            Self::Service(ServiceVerb::Mask) => "mask",
            Self::Service(ServiceVerb::Enable) => "enable",
            Self::Service(ServiceVerb::Disable) => "disable",
            Self::Service(ServiceVerb::Start(_)) => "start",
            Self::Service(ServiceVerb::Stop) => "stop",
            Self::Service(ServiceVerb::Kill) => "kill",
            Self::Service(ServiceVerb::Restart) => "restart",
            Self::Service(ServiceVerb::Reload) => "reload",
            Self::DaemonReload => "daemon-reload",
        }
    }

    /// Whether a service that watches the resource is out of date afterwards.
    pub fn outdates_watchers(&self) -> bool {
        match self {
            Self::Path(_) => !self.sets_access(),
            Self::Service(verb) => matches!(verb, ServiceVerb::Start(_) | ServiceVerb::Restart),
            Self::DaemonReload => false,
        }
    }

    pub fn sets_access(&self) -> bool {
        matches!(self, Self::Path(PathVerb::SetMode(_) | PathVerb::SetOwner { .. }))
    }

    /// Whether it only sets something going, whose end a later pass observes.
    pub fn takes_time(&self) -> bool {
        use ServiceVerb::{Kill, Reload, Restart, Start, Stop};
        matches!(self, Self::Service(Start(_) | Stop | Kill | Restart | Reload))
    }
}
