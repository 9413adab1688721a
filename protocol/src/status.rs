//! How a device is doing: the JSON that the agent prints and the API returns.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    gap::Gap,
    text::{clipped, size},
};

macro_rules! axis {
    ($(#[$doc:meta])* $name:ident { $first:ident = $word:literal, $($other:ident = $text:literal),* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        $(#[$doc])*
        pub enum $name {
            #[default]
            #[serde(rename = $word)]
            $first,
            $(#[serde(rename = $text)] $other),*
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $word,
                    $(Self::$other => $text),*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

axis! {
    /// Whether the device has the branch's tip.
    Source { Current = "current", Unreachable = "unreachable", Refused = "refused", Invalid = "invalid" }
}
axis! {
    /// Whether the device is as the commit in force says. Ordered from best to worst.
    Sync { Synced = "synced", Waiting = "waiting", Drifted = "drifted", RolledBack = "rolled-back", Escalated = "escalated" }
}
axis! {
    /// Whether its services and probes are well. Ordered from best to worst.
    Health { Healthy = "healthy", Progressing = "progressing", Degraded = "degraded" }
}
axis! {
    /// Whether the server hears from it.
    Link { Online = "online", Late = "late", Offline = "offline", NeverSeen = "never-seen" }
}
axis! {
    /// Where a gap came from: something on the device, or a commit that asks for something new.
    #[schemars(rename = "DriftCause")]
    Cause { Local = "local", Commit = "commit" }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Status {
    pub device: String,
    /// The commit in force.
    pub commit: Option<String>,
    pub source: Source,
    pub sync: Sync,
    pub health: Health,
    /// A sentence for each axis that is not at its first value, under the axis's name.
    #[serde(default)]
    pub reasons: BTreeMap<String, String>,
    #[serde(default)]
    pub drift: Vec<Drift>,
    #[serde(default)]
    pub actions: Vec<Action>,
    #[serde(default)]
    pub versions: BTreeMap<String, String>,
    /// What needs a person although every axis may be well, such as a mirror that fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// By failing service, its last log lines, with secrets removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub logs: BTreeMap<String, Vec<String>>,
    /// How many seconds ago each of those was read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub log_ages: BTreeMap<String, u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// Of a device whose OS is managed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
}

/// One of the two places for an OS image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Slot {
    pub name: String,
    /// Of the image that it holds, or that is on its way into it.
    pub version: Option<String>,
    /// `booted`, `on-trial`, `spare`, `downloading`, `installing`, `ready`, `failed` or `empty`.
    pub state: String,
    /// While it is `downloading`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arrived_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_bytes: Option<u64>,
}

impl Slot {
    pub const MOST: usize = 2;

    /// "version 2, downloading: 3.0 MB of 9.5 MB"
    pub fn summary(&self) -> String {
        let version = self.version.as_ref().map(|version| format!("version {}, ", clipped(version, 60)));
        let arrived = self.arrived_bytes.map(|bytes| format!(": {}", size(bytes)));
        let total = self.total_bytes.map(|bytes| format!(" of {}", size(bytes)));
        [version, Some(clipped(&self.state, 20)), arrived, total].into_iter().flatten().collect()
    }
}

impl Status {
    pub fn is_well(&self) -> bool {
        (self.source, self.sync, self.health) == Default::default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Drift {
    pub resource: String,
    pub want: String,
    pub have: String,
    pub repaired: bool,
    #[serde(default)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    pub verb: String,
    pub resource: String,
    pub ok: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}
