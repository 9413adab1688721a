//! Everything that the agent can do to a device. Each verb is safe to repeat and to cut off.

use trimtab_fleet::{
    Digest,
    spec::{
        artifact::Artifact,
        compose::Compose,
        container::{self, Engine},
        service::Definition,
        user::User,
    },
    tree::Content,
    window::Disturbance,
};

use crate::host::{
    custom::Subject,
    entry::NewMeta,
    packages::Goal,
    program::Program,
    release::{Folder, Release},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    Path(PathVerb),
    Service(ServiceVerb),
    DaemonReload,
    Reboot,
    Slow(Box<Errand>),
}

/// A verb that runs beside the loop, and wakes it when it ends.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Errand {
    Validate(Program, Content),
    /// Those of one pass are carried out together.
    Package(Goal),
    User(UserVerb),
    App(AppVerb),
    Container(Engine, ContainerVerb),
    Compose(Engine, Option<Compose>, ComposeVerb),
    /// Removes images that no container of the fleet needs any more.
    DropImages(Engine, Vec<String>),
    Run(Program),
    Step {
        number: usize,
        name: String,
        command: Program,
        done: Program,
    },
    CustomApply(Subject),
    CustomRemove(Subject),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UserVerb {
    Create(User),
    /// Sets the id, home and shell, where they are given.
    Modify(User),
    CreateHome,
    Join(Vec<String>),
    Leave(Vec<String>),
    SetPassword(String),
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppVerb {
    Download(Artifact),
    Unpack(Release),
    /// Unpacks over the release that is in use.
    Restore(Release),
    Switch(Release),
    Remove(Folder),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ContainerVerb {
    Pull(String),
    /// Beside the present container, if there is one.
    Create(Box<container::Definition>, Digest),
    /// Puts the one beside it in its place.
    Switch {
        start: bool,
    },
    Start,
    Stop,
    Restart,
    /// Removes what an interrupted switch has left.
    Tidy,
    Remove,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ComposeVerb {
    Pull(Vec<String>),
    /// With `replaces`, a container that is running gives way.
    Up {
        services: Vec<String>,
        replaces: bool,
    },
    /// By container.
    Start(Vec<String>),
    Restart,
    Stop,
    /// Removes the containers that the file does not have.
    Remove,
}

impl From<Errand> for Verb {
    fn from(errand: Errand) -> Self {
        Self::Slow(Box::new(errand))
    }
}

/// What an errand means for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It only brings something from the network. It may be cut off, and may come before its time.
    Fetch,
    /// Nothing that is in use changes.
    Aside,
    Change,
    /// It starts processes that were not running, which then have everything that is new.
    Start,
    /// As `Start`, in the place of processes that were running.
    Restart,
}

impl Errand {
    pub fn describe(&self) -> (&'static str, Effect) {
        use Effect::{Aside, Change, Fetch, Restart, Start};
        match self {
            Self::Validate(..) => ("validate", Aside),
            Self::Package(Goal::Install(_)) => ("install", Change),
            Self::Package(Goal::Repair(_)) => ("repair", Change),
            Self::Package(Goal::Recover) => ("recover", Aside),
            Self::Package(Goal::Fetch(_)) | Self::App(AppVerb::Download(_)) => ("download", Fetch),
            Self::User(UserVerb::Create(_)) => ("create", Change),
            Self::User(UserVerb::Modify(_)) => ("modify", Change),
            Self::User(UserVerb::CreateHome) => ("create-home", Change),
            Self::User(UserVerb::Join(_)) => ("join", Change),
            Self::User(UserVerb::Leave(_)) => ("leave", Change),
            Self::User(UserVerb::SetPassword(_)) => ("set-password", Change),
            Self::App(AppVerb::Unpack(_)) => ("unpack", Aside),
            Self::App(AppVerb::Restore(_)) => ("restore", Change),
            Self::App(AppVerb::Switch(_)) => ("switch", Change),
            Self::Container(_, ContainerVerb::Pull(_)) | Self::Compose(.., ComposeVerb::Pull(_)) => {
                ("pull", Fetch)
            }
            Self::Container(_, ContainerVerb::Create(..)) => ("create", Aside),
            Self::Container(_, ContainerVerb::Switch { .. }) => ("switch", Restart),
            Self::Container(_, ContainerVerb::Start) => ("start", Start),
            Self::Container(_, ContainerVerb::Tidy) | Self::DropImages(..) => ("tidy", Aside),
            Self::Container(_, ContainerVerb::Stop) | Self::Compose(.., ComposeVerb::Stop) => {
                ("stop", Change)
            }
            Self::Container(_, ContainerVerb::Restart) | Self::Compose(.., ComposeVerb::Restart) => {
                ("restart", Restart)
            }
            Self::Compose(.., ComposeVerb::Up { .. }) => ("up", Change),
            Self::Compose(.., ComposeVerb::Start(_)) => ("start", Change),
            Self::Run(_) => ("run", Start),
            Self::Step { .. } => ("step", Change),
            Self::CustomApply(_) => ("apply", Change),
            Self::Package(Goal::Remove | Goal::Prune)
            | Self::User(UserVerb::Remove)
            | Self::App(AppVerb::Remove(_))
            | Self::Container(_, ContainerVerb::Remove)
            | Self::Compose(.., ComposeVerb::Remove)
            | Self::CustomRemove(_) => ("remove", Change),
        }
    }

    pub fn effect(&self) -> Effect {
        self.describe().1
    }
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
            Self::Reboot => "reboot",
            Self::Slow(errand) => errand.describe().0,
        }
    }

    /// Whether a service that watches the resource is out of date afterwards.
    pub fn outdates_watchers(&self) -> bool {
        match self {
            Self::Path(_) => !self.sets_access(),
            Self::Service(verb) => matches!(verb, ServiceVerb::Start(_) | ServiceVerb::Restart),
            Self::DaemonReload | Self::Reboot => false,
            Self::Slow(_) => !self.is_preparation(),
        }
    }

    /// How it interrupts something that is running, if it does.
    pub fn disturbance(&self) -> Option<Disturbance> {
        match self {
            Self::Reboot => Some(Disturbance::Reboot),
            Self::Service(ServiceVerb::Restart) => Some(Disturbance::Restart),
            Self::Slow(errand) if errand.effect() == Effect::Restart => Some(Disturbance::Restart),
            Self::Slow(errand)
                if matches!(**errand, Errand::Compose(.., ComposeVerb::Up { replaces: true, .. })) =>
            {
                Some(Disturbance::Restart)
            }
            _ => None,
        }
    }

    /// Whether it only starts what is there already.
    pub fn is_revival(&self) -> bool {
        let starts = |errand: &Errand| {
            matches!(
                errand,
                Errand::Container(_, ContainerVerb::Start) | Errand::Compose(.., ComposeVerb::Start(_))
            )
        };
        matches!(self, Self::Service(ServiceVerb::Start(_)))
            || matches!(self, Self::Slow(errand) if starts(errand))
    }

    /// The part of it that may come before its time.
    pub fn as_fetch(&self) -> Option<Self> {
        let Self::Slow(errand) = self else { return None };
        match &**errand {
            Errand::Package(Goal::Install(pattern)) => {
                Some(Errand::Package(Goal::Fetch(pattern.clone())).into())
            }
            errand => (errand.effect() == Effect::Fetch).then(|| self.clone()),
        }
    }

    /// Whether it brings or checks something from outside, so that its failure says nothing about the commit's effect.
    pub fn is_supply(&self) -> bool {
        matches!(self, Self::Slow(errand) if errand.effect() == Effect::Fetch || matches!(**errand, Errand::Package(_) | Errand::Validate(..)))
    }

    /// Whether all that is in use stays as it is.
    pub fn is_preparation(&self) -> bool {
        matches!(self, Self::Slow(errand) if matches!(errand.effect(), Effect::Fetch | Effect::Aside))
    }

    pub fn sets_access(&self) -> bool {
        matches!(self, Self::Path(PathVerb::SetMode(_) | PathVerb::SetOwner { .. }))
    }

    /// Whether it only sets something going, whose end a later pass observes.
    pub fn takes_time(&self) -> bool {
        use ServiceVerb::{Kill, Reload, Restart, Start, Stop};
        matches!(
            self,
            Self::Service(Start(_) | Stop | Kill | Restart | Reload) | Self::Reboot | Self::Slow(_)
        )
    }
}
