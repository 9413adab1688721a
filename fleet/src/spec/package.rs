//! `[package.NAME]`

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    absent::{is_absent, presence},
    format::{Format, Input, Properties},
    graph::Graph,
    merge::{Conflict, either, same},
};
use crate::{Problem, json_schema::of, version::Requirement};

/// What apt reads to know where packages come from.
pub(super) const APT_FOLDERS: [&str; 2] = ["/etc/apt", "/usr/share/keyrings"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Package {
    Present { version: Option<Pattern> },
    Absent,
}

/// Which of a package's versions will do: `1.2-3`, `1.2`, `120.*` or `>=1.2, <2`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", untagged)]
pub enum Pattern {
    Like(String),
    Range(Requirement),
}

impl Pattern {
    /// An epoch or a revision counts only if the pattern has one.
    pub fn allows(&self, version: &str) -> bool {
        let bare = version.split_once(':').map_or(version, |(_, rest)| rest);
        match self {
            Self::Like(pattern) => {
                let version = if pattern.contains(':') { version } else { bare };
                match pattern.strip_suffix('*') {
                    Some(start) => version.starts_with(start),
                    None => {
                        version == pattern
                            || version.rsplit_once('-').is_some_and(|(upstream, _)| upstream == pattern)
                    }
                }
            }
            Self::Range(range) => {
                let numbers = bare.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or(bare);
                range.allows(numbers.trim_end_matches('.'))
            }
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.starts_with(['<', '>', '=', '!']) {
            return Requirement::try_from(text).map(Self::Range);
        }
        let start = text.strip_suffix('*').unwrap_or(&text);
        let allowed = |c: char| c.is_ascii_alphanumeric() || ".+-~:".contains(c);
        if text == "*" || (start.starts_with(|c: char| c.is_ascii_digit()) && start.chars().all(allowed)) {
            return Ok(Self::Like(text));
        }
        Err(format!("`{text}` is not a version: write \"1.2-3\", \"120.*\" or \">=1.2\""))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Like(text) => f.write_str(text),
            Self::Range(range) => range.fmt(f),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    version: Option<Pattern>,
}

impl Format for Package {
    const PROPERTIES: Properties = Properties {
        keys: &["version", "state"],
        // A package may bring anything that another resource uses.
        goes_first: true,
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, .. } = *input;
        if is_absent(body)? {
            return Ok(Spec::Package(Self::Absent));
        }
        input.keys().map(|Keys { version }| Spec::Package(Self::Present { version }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), presence()]
    }

    /// Debian's rule for names, with an optional `:ARCHITECTURE`.
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !part.ends_with('-')
                && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.".contains(c))
        };
        if name.len() <= 200 && name.splitn(2, ':').all(is_part) {
            return Ok(name.into());
        }
        Err(format!(
            "`{name}` cannot name a package: use one name, of small letters, digits, `+`, `-` and `.`"
        ))
    }

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        match (self, other) {
            (Self::Present { version: a }, Self::Present { version: b }) => {
                Ok(Self::Present { version: either("version", a, b)? })
            }
            _ => same("state", self, other),
        }
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        if *self != Self::Absent {
            graph.prefer_after(index, APT_FOLDERS.iter().flat_map(|folder| graph.below(folder)).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_or_revision_counts_only_where_it_is_written() {
        for (pattern, allowed) in [
            ("2.0-1", true),
            ("2.0", true),
            ("1:2.0-1", true),
            ("2.*", true),
            (">=1.10, <3", true),
            ("2:2.0-1", false),
            ("2.0-2", false),
            ("2", false),
            ("<2", false),
        ] {
            assert_eq!(
                Pattern::try_from(pattern.to_owned()).unwrap().allows("1:2.0-1"),
                allowed,
                "{pattern}"
            );
        }
    }
}
