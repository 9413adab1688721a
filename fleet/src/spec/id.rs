//! How one resource is named.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Kind;
use crate::{gap::RemedyId, text::suggestion};

/// `KIND:NAME`, with the name in its one canonical spelling.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResourceId {
    kind: Kind,
    name: Arc<str>,
}

impl ResourceId {
    pub fn new(kind: Kind, name: &str) -> Result<Self, String> {
        Ok(Self { kind, name: kind.canonical_name(name)?.into() })
    }

    /// No id, but a bound below every id of its kind.
    pub(crate) fn before_all(kind: Kind) -> Self {
        Self { kind, name: Arc::default() }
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
        [self.kind.name(), ":", &self.name].into_iter().try_for_each(|part| f.write_str(part))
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
