//! What the loop has not been able to close on one resource, and how soon a person should look at it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::is_plain_name;

/// In one report. The most severe go first.
pub const MOST_GAPS: usize = 20;
/// Of one resource.
pub const MOST_REMEDIES: usize = 16;
/// More would add nothing to a score, and each new count is a report over mobile data.
pub const MOST_FAILED_REPAIRS: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    #[default]
    Normal,
    High,
    Critical,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        ["low", "normal", "high", "critical"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub resource: String,
    /// A sentence that starts with the resource.
    pub reason: String,
    pub severity: Severity,
    /// The loop has spent its budget on it.
    pub escalated: bool,
    pub age_seconds: u32,
    /// Up to [`MOST_FAILED_REPAIRS`].
    #[schemars(description = "It stops counting once more would add nothing to the score.")]
    pub failed_repairs: u32,
    #[serde(default)]
    pub remedies: Vec<Remedy>,
}

/// What the commit in force allows for a gap, and the loop does not try by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Remedy {
    pub id: RemedyId,
    /// As the rest of a sentence. Secrets appear as stand-ins.
    pub does: String,
    /// `auto_approve` names it.
    pub automatic: bool,
}

/// A resource's id as a device has sent it: `KIND:NAME`.
///
/// A newer agent may name a kind that the reader does not know, and the rest of its report must still count.
/// So only the shape is checked here. To learn the kind, parse [`RemedyId::as_str`] as the fleet's `ResourceId`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(description = "A resource's id: `KIND:NAME`.")]
pub struct RemedyId(String);

impl RemedyId {
    pub fn new(kind: &str, name: &str) -> Self {
        Self(format!("{kind}:{name}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::str::FromStr for RemedyId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some((kind, name))
                if is_plain_name(kind) && !name.is_empty() && !name.contains(char::is_control) =>
            {
                Ok(Self::new(kind, name))
            }
            _ => Err("a remedy is not a resource id: write KIND:NAME"),
        }
    }
}

impl TryFrom<String> for RemedyId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for RemedyId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Points. `total` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub total: u32,
    pub severity: u32,
    pub age: u32,
    pub repairs: u32,
    pub devices: u32,
}

impl Score {
    pub fn new(severity: Severity, age_seconds: u32, failed_repairs: u32, devices: usize) -> Self {
        let severity = 10 + 20 * severity as u32;
        let age = 3 * (age_seconds / 60 + 1).ilog2().min(10);
        let repairs = 2 * failed_repairs.min(MOST_FAILED_REPAIRS);
        let devices = 5 * devices.max(1).ilog2().min(8);
        Self { total: severity + age + repairs + devices, severity, age, repairs, devices }
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { total, severity, age, repairs, devices } = self;
        write!(f, "{total} = severity {severity} + age {age} + repairs {repairs} + devices {devices}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remedy_may_be_of_a_future_kind_but_must_be_an_id() {
        let read = |id: &str| serde_json::from_value::<RemedyId>(id.into());
        assert_eq!(serde_json::to_value(read("future:a.b").unwrap()).unwrap(), "future:a.b");
        for id in ["", "run", "run:", ":x", "run:a\nb", "<b>:x"] {
            assert!(read(id).is_err(), "{id:?}");
        }
    }

    #[test]
    fn each_part_of_a_score_follows_the_manual_and_has_a_ceiling() {
        let score = |age, repairs, devices| Score::new(Severity::Normal, age, repairs, devices);
        assert_eq!([59, 60, 179, 180, 3780, 61_380].map(|age| score(age, 0, 1).age), [0, 3, 3, 6, 18, 30]);
        assert_eq!([0, 1, 2, 3, 4, 256].map(|devices| score(0, 0, devices).devices), [0, 0, 5, 5, 10, 40]);
        assert_eq!(score(900, 3, 12).to_string(), "63 = severity 30 + age 12 + repairs 6 + devices 15");
        assert_eq!(Score::new(Severity::Low, 0, 0, 1).total, 10);
        assert_eq!(Score::new(Severity::Critical, u32::MAX, u32::MAX, usize::MAX).total, 160);
    }
}
