//! An approved remedy on its way to a device, and what comes of it.

use serde::{Deserialize, Serialize};

/// The server's request for a remedy. The device checks all of it against its own commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RemedyRequest {
    /// The device takes each at most once.
    pub approval: String,
    pub resource: String,
    pub remedy: String,
    /// No person has approved it.
    pub automatic: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Approved,
    Waiting,
    Started,
    Helped,
    NoEffect,
    Failed,
    Refused,
    Withdrawn,
    Expired,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        ["approved", "waiting", "started", "helped", "no-effect", "failed", "refused", "withdrawn", "expired"]
            [self as usize]
    }

    /// Whether the device has yet to take the request or refuse it.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Approved | Self::Waiting)
    }
}

/// One change in the state of an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemedyStep {
    pub approval: String,
    pub resource: String,
    pub remedy: String,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Only the server knows these two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<String>,
}

impl RemedyRequest {
    pub fn step(&self, outcome: Outcome, reason: Option<String>) -> RemedyStep {
        let Self { approval, resource, remedy, .. } = self.clone();
        RemedyStep { approval, resource, remedy, outcome, reason, proposed_by: None, approved_by: None }
    }
}
