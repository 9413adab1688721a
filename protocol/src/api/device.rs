//! A device as the API shows it: its inventory entry, its last report, and whether that is recent.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    gap::{Approval, DeviceGap},
    task::TaskRun,
};
use crate::{
    Digest,
    gap::{Score, Severity},
    report::{EventKind, Facts, Offers},
    status::{Action, Drift, Health, Link, Slot, Source, Status, Sync},
    vitals::Vitals,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Device {
    pub device: String,
    pub commit: Option<String>,
    /// As last reported. `None` if it has never reported.
    pub source: Option<Source>,
    pub sync: Option<Sync>,
    /// `None` unless it is online: a silent device never counts as healthy.
    pub health: Option<Health>,
    pub link: Link,
    pub reasons: BTreeMap<String, String>,
    pub drift: Vec<Drift>,
    pub actions: Vec<Action>,
    pub versions: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    pub logs: BTreeMap<String, Vec<String>>,
    /// When each of `logs` was read, in Unix seconds.
    pub logs_time: BTreeMap<String, i64>,
    pub gaps: Vec<DeviceGap>,
    /// Empty unless its OS is managed.
    pub slots: Vec<Slot>,
    pub labels: BTreeMap<String, String>,
    pub retired: bool,
    pub pin: Option<String>,
    /// `None` in a fleet without waves.
    pub wave: Option<String>,
    /// Whether `commit` is the newest that the server has.
    pub at_tip: bool,
    /// Unix seconds.
    pub last_seen: Option<i64>,
    /// The agent's version.
    pub agent: Option<String>,
    /// The rendered digest of its state.
    pub digest: Option<Digest>,
    pub facts: Facts,
    pub vitals: Option<Vitals>,
    /// `None` unless its agent takes such requests.
    pub offers: Option<Offers>,
    pub standing: Standing,
    pub cause: Option<Cause>,
    /// Another machine that reports under this identity.
    pub duplicate: Option<Duplicate>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DevicePage {
    pub devices: Vec<Device>,
    /// The cursor of the next page.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DeviceDetail {
    #[serde(flatten)]
    pub device: Device,
    /// Newest first.
    pub events: Vec<TimelineEntry>,
    pub usage: Vec<DailyUsage>,
    pub approvals: Vec<Approval>,
    /// The newest commit that the server has.
    #[serde(default)]
    pub tip: Option<String>,
    #[serde(default)]
    pub tasks: Vec<TaskRun>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct VitalHistory {
    /// Oldest first.
    pub samples: Vec<VitalSample>,
}

/// The last vitals that a device has sent in one hour.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct VitalSample {
    /// Unix seconds.
    pub time: i64,
    pub values: BTreeMap<String, f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TimelineEntry {
    /// It is not sent, since the API lists events only under their device.
    #[serde(skip)]
    pub device: String,
    /// Unix seconds.
    pub time: i64,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DailyUsage {
    /// The start of a UTC day, in Unix seconds.
    pub day: i64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Duplicate {
    #[serde(flatten)]
    pub status: Status,
    pub last_seen: i64,
    pub facts: Facts,
}

/// How a device is doing overall. Ordered by how soon a person should look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Failing,
    #[default]
    Silent,
    Changing,
    Well,
    Retired,
}

impl Standing {
    pub const ALL: [Self; 5] = [Self::Failing, Self::Silent, Self::Changing, Self::Well, Self::Retired];

    pub fn as_str(self) -> &'static str {
        ["failing", "silent", "changing", "well", "retired"][self as usize]
    }
}

/// Why a device needs a person, in a form that devices with the same trouble share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The same for every device with this trouble.
    pub id: String,
    /// A value of an axis, `duplicate`, `warning` or `awaited`.
    pub kind: String,
    pub sentence: String,
}

impl Cause {
    /// The kinds that are no value of an axis.
    pub const DUPLICATE: &str = "duplicate";
    pub const WARNING: &str = "warning";
    /// The device is overdue only because the server was away.
    pub const AWAITED: &str = "awaited";

    /// For a trouble that is no gap, and so has no age or repairs, on the scale of those that are. Silence has none.
    pub fn score(&self, devices: usize) -> Option<Score> {
        let severity = match self.kind.as_str() {
            kind if [Link::Late, Link::Offline, Link::NeverSeen].map(Link::as_str).contains(&kind) => {
                return None;
            }
            kind if [Sync::RolledBack, Sync::Escalated].map(Sync::as_str).contains(&kind) => Severity::High,
            Self::AWAITED => return None,
            Self::WARNING => Severity::Low,
            _ => Severity::Normal,
        };
        Some(Score::new(severity, 0, 0, devices))
    }

    /// Whether a gap on `resource` says the same, and more. By the protocol, a gap's reason starts with its resource.
    pub fn is_about(sentence: &str, resource: &str) -> bool {
        sentence.strip_prefix(resource).is_some_and(|rest| rest.starts_with([' ', ':']))
    }
}

impl Device {
    /// The sentence that a person should read first.
    pub fn headline(&self) -> Option<&str> {
        let cause = self.cause.as_ref().map(|cause| &cause.sentence);
        let other = || ["sync", "health"].iter().find_map(|axis| self.reasons.get(*axis));
        self.reasons.get("link").or(cause).or_else(other).map(String::as_str)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        axes(self.link, self.source, self.sync, self.health)
    }
}

/// Each axis by name, with its value if that is known.
pub fn axes(
    link: Link,
    source: Option<Source>,
    sync: Option<Sync>,
    health: Option<Health>,
) -> [(&'static str, Option<&'static str>); 4] {
    [
        ("link", Some(link.as_str())),
        ("source", source.map(Source::as_str)),
        ("sync", sync.map(Sync::as_str)),
        ("health", health.map(Health::as_str)),
    ]
}
