//! What each kind of resource may say, and what that means once it is checked.

pub mod access;
pub mod app;
pub mod artifact;
pub mod command;
pub mod compose;
pub mod container;
pub mod custom;
pub mod dir;
pub mod file;
pub mod link;
pub mod package;
pub mod path;
pub mod probe;
pub mod reboot;
pub mod run;
pub mod runbook;
pub mod service;
pub mod user;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::command::Argv;
use crate::{
    Problem,
    document::Node,
    render::Scope,
    resource::ResourceId,
    text::{PLAIN_NAME, is_plain_name},
};

/// The keys that every kind takes.
pub(crate) const SHARED_KEYS: [&str; 5] = ["after", "when", "each", "keep", "severity"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Dir,
    File,
    Link,
    Service,
    Probe,
    Package,
    User,
    App,
    Container,
    Compose,
    Run,
    Runbook,
    Reboot,
    Custom,
}

impl Kind {
    pub const ALL: [Self; 14] = [
        Self::Dir,
        Self::File,
        Self::Link,
        Self::Service,
        Self::Probe,
        Self::Package,
        Self::User,
        Self::App,
        Self::Container,
        Self::Compose,
        Self::Run,
        Self::Runbook,
        Self::Reboot,
        Self::Custom,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dir => "dir",
            Self::File => "file",
            Self::Link => "link",
            Self::Service => "service",
            Self::Probe => "probe",
            Self::Package => "package",
            Self::User => "user",
            Self::App => "app",
            Self::Container => "container",
            Self::Compose => "compose",
            Self::Run => "run",
            Self::Runbook => "runbook",
            Self::Reboot => "reboot",
            Self::Custom => "custom",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn is_path(self) -> bool {
        matches!(self, Self::Dir | Self::File | Self::Link)
    }

    /// Whether it keeps a process running.
    pub fn is_workload(self) -> bool {
        matches!(self, Self::Service | Self::Container | Self::Compose)
    }

    /// Whether `heals` and `remedies` may list it.
    pub fn can_mend(self) -> bool {
        self.is_workload() || matches!(self, Self::Run | Self::Reboot)
    }

    /// A custom kind's keys are its parameters.
    pub(crate) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Dir => dir::KEYS,
            Self::File => file::KEYS,
            Self::Link => link::KEYS,
            Self::Service => service::KEYS,
            Self::Probe => probe::KEYS,
            Self::Package => package::KEYS,
            Self::User => user::KEYS,
            Self::App => app::KEYS,
            Self::Container => container::KEYS,
            Self::Compose => compose::KEYS,
            Self::Run => run::KEYS,
            Self::Runbook => runbook::KEYS,
            Self::Reboot => reboot::KEYS,
            Self::Custom => &[],
        }
    }

    pub(crate) fn canonical_name(self, name: &str) -> Result<String, String> {
        match self {
            Self::Dir | Self::File | Self::Link => path::canonical(name),
            Self::Service => service::canonical_name(name),
            Self::Package => package::canonical_name(name),
            Self::User => user::canonical_name(name),
            Self::Compose => compose::canonical_name(name),
            Self::Custom => custom::canonical_name(name),
            Self::Probe | Self::App | Self::Container | Self::Run | Self::Runbook | Self::Reboot => {
                let refusal = || format!("`{name}` cannot name this {}: {PLAIN_NAME}", self.name());
                is_plain_name(name).then(|| name.into()).ok_or_else(refusal)
            }
        }
    }

    /// Checks a table whose templates are already expanded.
    pub(crate) fn read(self, id: &ResourceId, body: &Node, scope: &Scope) -> Result<Spec, Problem> {
        match self {
            Self::Dir => dir::read(body, scope),
            Self::File => file::read(body, scope),
            Self::Link => link::read(id, body),
            Self::Service => service::read(id, body).map(Spec::Service),
            Self::Probe => probe::read(body, scope).map(Spec::Probe),
            Self::Package => package::read(body).map(Spec::Package),
            Self::User => user::read(id, body).map(Spec::User),
            Self::App => app::read(id, body).map(Spec::App),
            Self::Container => container::read(body).map(Spec::Container),
            Self::Compose => keys(self, body).map(Spec::Compose),
            Self::Run => run::read(body).map(Spec::Run),
            Self::Runbook => runbook::read(body).map(Spec::Runbook),
            Self::Reboot => Ok(Spec::Reboot),
            Self::Custom => custom::read(id, body, scope).map(Spec::Custom),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Spec {
    Dir(dir::Dir),
    File(file::File),
    Link(link::Link),
    /// A `dir`, `file` or `link` with `state = "absent"`.
    Absent,
    Service(service::Service),
    Probe(probe::Probe),
    Package(package::Package),
    /// `None` with `state = "absent"`.
    User(Option<user::User>),
    App(app::App),
    Container(container::Container),
    Compose(compose::Compose),
    Run(run::Run),
    Runbook(runbook::Runbook),
    Reboot,
    Custom(custom::Custom),
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Presence {
    #[default]
    Present,
    Absent,
}

/// Whether the table says `state = "absent"`, beside which no other key means anything.
fn is_absent(body: &Node) -> Result<bool, Problem> {
    if body.get("state").map_or(Ok(Presence::Present), |node| node.decode("state"))? == Presence::Present {
        return Ok(false);
    }
    match body.table("resource")?.iter().find(|(key, _)| *key != "state") {
        Some((key, node)) => Err(node
            .at
            .problem(format!("`{key}` means nothing with state = \"absent\": remove one of the two"))),
        None => Ok(true),
    }
}

/// Unknown keys were refused when the role was read.
fn keys<T: DeserializeOwned>(kind: Kind, body: &Node) -> Result<T, Problem> {
    body.decode(kind.name())
}
