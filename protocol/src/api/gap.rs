//! Gaps, advice on them, and approvals of their remedies.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::task::Skipped;
use crate::{
    gap::{Gap, Remedy, Score, Severity},
    report::{Outcome, RemedyStep},
};

/// One device's gap.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeviceGap {
    pub id: String,
    #[serde(flatten)]
    pub gap: Gap,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GapListing {
    /// The highest score first.
    pub gaps: Vec<GapSummary>,
    /// Those that are left out, too.
    pub count: usize,
    pub adviser: Option<AdviserStatus>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GapSummary {
    pub id: String,
    pub resource: String,
    pub reason: String,
    pub score: Score,
    pub severity: Severity,
    pub escalated: bool,
    pub age_seconds: u32,
    pub failed_repairs: u32,
    /// Of its devices, of which `devices` has the first.
    pub count: usize,
    pub devices: Vec<String>,
    /// Those that have helped most often come first.
    pub remedies: Vec<Remedy>,
    /// By remedy, how it has fared on this gap in this fleet.
    #[serde(default)]
    pub record: BTreeMap<String, TrackRecord>,
    /// The best remedy that has not just failed. `None` until some remedy has had an outcome, and once all have failed.
    #[serde(default)]
    pub next: Option<String>,
    pub advice: Option<Advice>,
    /// Its devices' latest approvals for that resource.
    pub approvals: Vec<ApprovalTally>,
    /// How many of its devices have no approval that waits or is under way.
    pub free: usize,
    /// For an approval that is to hold only for these devices, as they stand now.
    #[serde(default)]
    pub seen: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TrackRecord {
    pub helped: u32,
    pub tried: u32,
}

impl TrackRecord {
    /// The chance that it helps next time. What has never been tried has one in two.
    pub fn chance(self) -> f64 {
        (f64::from(self.helped) + 1.0) / (f64::from(self.tried) + 2.0)
    }
}

impl std::fmt::Display for TrackRecord {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "helped {} of {}", self.helped, crate::text::counted(self.tried as usize, "time"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalTally {
    pub remedy: String,
    pub outcome: Outcome,
    pub count: usize,
    /// Of one of them.
    pub reason: Option<String>,
    /// When the latest of them was approved, in Unix seconds.
    #[serde(default)]
    pub time: i64,
    /// For a withdrawal that is to hold only for these approvals.
    #[serde(default)]
    pub seen: String,
}

/// What the model has made of one gap.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Advice {
    pub model: String,
    /// One of the gap's, or `None`.
    pub remedy: Option<String>,
    /// The model's words, or why its answer is of no use.
    pub reason: String,
    /// False for an answer that is of no use.
    pub usable: bool,
    /// Unix seconds.
    pub time: i64,
}

/// How the adviser is doing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AdviserStatus {
    pub model: String,
    pub threshold: u32,
    pub budget: u32,
    /// In the last 24 h.
    pub requests: usize,
    /// Why a gap that is due has not been asked about.
    pub problem: Option<String>,
}

/// The latest approval of a remedy for one resource of one device, or the latest request for one of its tasks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub device: String,
    pub gap: String,
    /// When it was approved, in Unix seconds.
    pub time: i64,
    /// Where it stands.
    #[serde(flatten)]
    pub step: RemedyStep,
    /// The remedies that were approved before it, and have not helped since.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub in_vain: BTreeSet<String>,
    /// Those that have failed since the gap last opened.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tried: BTreeSet<String>,
    /// From when and until when it is offered to the device, in Unix seconds. Without them, that is from `time` for two days.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub valid: Option<(i64, i64)>,
    /// What it was said to do, if the order named what its sender saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

/// The answer to approving a remedy, to running a task, or to withdrawing either.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalResult {
    pub count: usize,
    /// Those whose approvals have changed.
    pub devices: Vec<String>,
    /// The one that was approved.
    pub remedy: Option<String>,
    /// The id of a task's request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// The same order had been carried out before, so nothing was done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}
