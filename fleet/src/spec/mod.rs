//! What each kind of resource may say, and what that means once it is checked.

pub mod access;
pub mod dir;
pub mod file;
pub mod link;
pub mod path;
pub mod probe;
pub mod service;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Problem, document::Node, render::Scope, resource::ResourceId};

/// The keys that every kind takes.
pub(crate) const SHARED_KEYS: [&str; 4] = ["after", "when", "each", "keep"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Dir,
    File,
    Link,
    Service,
    Probe,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Dir, Self::File, Self::Link, Self::Service, Self::Probe];

    pub fn name(self) -> &'static str {
        match self {
            Self::Dir => "dir",
            Self::File => "file",
            Self::Link => "link",
            Self::Service => "service",
            Self::Probe => "probe",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn is_path(self) -> bool {
        matches!(self, Self::Dir | Self::File | Self::Link)
    }

    pub(crate) fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Dir => dir::KEYS,
            Self::File => file::KEYS,
            Self::Link => link::KEYS,
            Self::Service => service::KEYS,
            Self::Probe => probe::KEYS,
        }
    }

    pub(crate) fn canonical_name(self, name: &str) -> Result<String, String> {
        match self {
            Self::Dir | Self::File | Self::Link => path::canonical(name),
            Self::Service => service::canonical_name(name),
            Self::Probe => probe::canonical_name(name),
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
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Presence {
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

/// A program and its arguments. They never pass through a shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Argv {
    pub program: String,
    pub arguments: Vec<String>,
}

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(mut words: Vec<String>) -> Result<Self, Self::Error> {
        if words.first().is_none_or(String::is_empty) {
            return Err("names no program: write [\"PROGRAM\", \"ARGUMENT\", …]");
        }
        if words.iter().any(|word| word.contains('\0')) {
            return Err("holds a NUL character, which no program can receive: remove it");
        }
        if !words[0].contains('/') && words[0].contains(' ') {
            return Err(
                "does not pass through a shell: give the program and each argument a string of its own",
            );
        }
        Ok(Self { program: words.remove(0), arguments: words })
    }
}
