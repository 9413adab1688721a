//! Finding a version in a program's output, checking it against a requirement, and the agent version that a commit needs.
//!
//! Programs on devices rarely follow semver: Chromium has four parts and OpenSSH has `9.2p1`.
//! Only the leading dotted numbers are compared.

use std::{cmp::Ordering, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Place;

/// The first dotted number in `output`, or else the first number that stands alone.
pub fn find(output: &str) -> Option<&str> {
    let numbers = output.split(|c: char| !c.is_ascii_digit() && c != '.').map(|word| word.trim_matches('.'));
    let dotted = numbers.into_iter().find(|word| word.contains('.') && parts(word).is_some());
    dotted.or_else(|| {
        let mut words = output.split_whitespace().map(|word| word.trim_start_matches('v'));
        words.find(|word| parts(word).is_some())
    })
}

fn parts(version: &str) -> Option<Vec<u64>> {
    let number = |part: &str| part.bytes().all(|b| b.is_ascii_digit()).then(|| part.parse().ok()).flatten();
    (version.len() <= 64).then(|| version.split('.').map(number).collect())?
}

/// Comma-separated conditions that must all hold: `*`, `120.*`, `3.11`, `>=3.9, <4`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Requirement {
    text: String,
    conditions: Vec<(&'static [Ordering], Vec<u64>)>,
}

impl Requirement {
    /// A condition looks at as many parts as it names, so 3.11.2 is `3.11` and is not `>3.11`.
    pub fn allows(&self, version: &str) -> bool {
        let Some(found) = parts(version) else { return false };
        self.conditions.iter().all(|(allowed, wanted)| {
            let found = found.iter().chain(std::iter::repeat(&0)).take(wanted.len());
            allowed.contains(&found.cmp(wanted))
        })
    }
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        const OPERATORS: [(&str, &[Ordering]); 8] = [
            (">=", &[Greater, Equal]),
            ("<=", &[Less, Equal]),
            ("!=", &[Less, Greater]),
            ("==", &[Equal]),
            (">", &[Greater]),
            ("<", &[Less]),
            ("=", &[Equal]),
            ("", &[Equal]),
        ];
        let condition = |part: &str| {
            let (allowed, rest) =
                OPERATORS.iter().find_map(|(sign, is)| Some((*is, part.strip_prefix(sign)?)))?;
            Some((allowed, parts(rest.trim().trim_end_matches(".*"))?))
        };
        match text.split(',').map(str::trim).filter(|part| *part != "*").map(condition).collect() {
            Some(conditions) => Ok(Self { text, conditions }),
            None => {
                Err(format!("`{text}` is not a requirement: write \">=3.9\", \"120.*\" or \"*\" for any"))
            }
        }
    }
}

impl From<Requirement> for String {
    fn from(requirement: Requirement) -> Self {
        requirement.text
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A release of Trimtab.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AgentVersion([u64; 3]);

impl AgentVersion {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self([major, minor, patch])
    }
}

impl std::str::FromStr for AgentVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = parts(text).and_then(|parts| parts.try_into().ok());
        numbers.map(Self).ok_or("is not a version of Trimtab: write three numbers, as in \"0.2.0\"")
    }
}

impl TryFrom<String> for AgentVersion {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<AgentVersion> for String {
    fn from(version: AgentVersion) -> Self {
        version.to_string()
    }
}

impl fmt::Display for AgentVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// The oldest agent that can read a commit, and why no older one can.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentNeed {
    pub version: AgentVersion,
    /// As in "the setting `log_level`".
    pub feature: String,
    /// The first place that uses the feature.
    pub at: Place,
    /// It shows only in rendering, and so concerns only the devices that get that resource.
    #[serde(default)]
    pub is_of_resource: bool,
}

impl AgentNeed {
    /// The one with the newest version, which covers the others.
    pub(crate) fn greatest(needs: impl Iterator<Item = Self>) -> Option<Self> {
        needs.min_by(|a, b| (b.version, &a.at).cmp(&(a.version, &b.at)))
    }
}

impl fmt::Display for AgentNeed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "agent {} or newer, for {} at {}", self.version, self.feature, self.at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_what_programs_print() {
        for (output, version) in [
            ("Python 3.11.2\n", Some("3.11.2")),
            ("nginx version: nginx/1.22.1", Some("1.22.1")),
            ("OpenSSH_9.2p1 Debian-2, OpenSSL 3.0.15", Some("9.2")),
            ("x264 core v120.0.6099.102.", Some("120.0.6099.102")),
            ("sqlite3 build 252", Some("252")),
            ("no digits...", None),
        ] {
            assert_eq!(find(output), version, "{output}");
        }
    }

    #[test]
    fn parts_compare_as_numbers() {
        let allows = |text: &str, version| Requirement::try_from(text.to_owned()).unwrap().allows(version);
        assert!(allows(">=3.9", "3.11.2"));
        assert!(allows("120.*", "120.0.6099.102"));
        assert!(allows("*", "1"));
        assert!(allows(">=3.9.0, <4", "3.9"));
        assert!(!allows(">=3.9, <4", "4.0.1"));
        assert!(!allows("12.*", "120.1"));
        assert!(Requirement::try_from("latest".to_owned()).is_err());
    }
}
