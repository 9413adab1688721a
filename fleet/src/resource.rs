//! One thing that a device should have, rendered and placed in order.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Place,
    gap::{RemedyId, Severity},
    secrets::Concealed,
    spec::{Kind, Spec},
    text::suggestion,
};

/// `KIND:NAME`, with the name in its one canonical spelling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResourceId {
    kind: Kind,
    name: String,
}

impl ResourceId {
    pub fn new(kind: Kind, name: &str) -> Result<Self, String> {
        Ok(Self { kind, name: kind.canonical_name(name)? })
    }

    /// No id, but a bound below every id of its kind.
    pub(crate) fn before_all(kind: Kind) -> Self {
        Self { kind, name: String::new() }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The absolute path of a `file`, `dir` or `link`.
    pub fn path(&self) -> Option<&str> {
        self.kind.is_path().then_some(&self.name)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.kind.name(), self.name)
    }
}

impl FromStr for ResourceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text
            .split_once(':')
            .ok_or_else(|| format!("`{text}` is not a resource id: write KIND:NAME, as in \"file:/etc/motd\" or \"service:nginx\""))?;
        if let Some(own) = kind.strip_prefix("custom.") {
            return Self::new(Kind::Custom, &format!("{own}.{name}"));
        }
        let unknown = || format!("`{text}` names no kind: {}", suggestion(kind, &Kind::ALL.map(Kind::name)));
        Self::new(Kind::named(kind).ok_or_else(unknown)?, name)
    }
}

impl TryFrom<String> for ResourceId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<ResourceId> for String {
    fn from(id: ResourceId) -> Self {
        id.to_string()
    }
}

impl From<&ResourceId> for RemedyId {
    fn from(id: &ResourceId) -> Self {
        Self::new(id.kind.name(), &id.name)
    }
}

/// How a service takes up a change. A restart covers a reload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refresh {
    Reload,
    Restart,
}

/// What a change to some resource outdates: a workload to refresh, or a `run` or `reboot` that falls due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watcher {
    #[serde(alias = "service")]
    pub id: ResourceId,
    pub refresh: Refresh,
}

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    pub at: Place,
    /// Safe to show: a stand-in takes the place of each secret. Act on [`Resource::exposed`].
    pub spec: Spec,
    pub secrecy: Secrecy,
    /// The names of the secrets that it uses.
    pub secrets: BTreeSet<String>,
    /// What must be in place first. All of it comes earlier in the desired state.
    pub needs: BTreeSet<ResourceId>,
    pub watchers: Vec<Watcher>,
    /// Never pruned.
    pub keep: bool,
    pub severity: Severity,
    /// All are declared. As `severity`, they are no part of `digest`: changing them changes nothing on the device.
    pub remedies: Vec<ResourceId>,
    /// Changes when the spec or the ciphertext of one of its secrets does.
    pub digest: Digest,
}

#[derive(Clone, Debug)]
pub enum Secrecy {
    /// It uses no secret.
    Open,
    /// It uses a secret that could not be expanded, for the reason given.
    Sealed(String),
    Revealed(Concealed<Box<Spec>>),
}

impl Resource {
    /// The spec with its secrets expanded, or why they are not.
    pub fn exposed(&self) -> Result<&Spec, &str> {
        match &self.secrecy {
            Secrecy::Open => Ok(&self.spec),
            Secrecy::Sealed(reason) => Err(reason),
            Secrecy::Revealed(spec) => Ok(spec.expose()),
        }
    }

    pub fn holds_secret(&self) -> bool {
        !matches!(self.secrecy, Secrecy::Open)
    }
}
