//! An approved remedy on its way to a device, and what comes of it. A task travels as a remedy for itself.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::offers::Parameters;
use crate::text::clipped;

/// What the `resource` of a task starts with.
pub const TASK: &str = "task:";
/// Of a task's output, in bytes.
pub const LARGEST_OUTPUT: usize = 8 << 10;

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
    #[serde(skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    /// What it was said to do when it was ordered. The device refuses it if a commit has changed that since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    /// Only a task ends so.
    Succeeded,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        [
            "approved",
            "waiting",
            "started",
            "helped",
            "no-effect",
            "failed",
            "refused",
            "withdrawn",
            "expired",
            "succeeded",
        ][self as usize]
    }

    /// Whether the device has yet to take the request or refuse it.
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Approved | Self::Waiting)
    }
}

/// One change in the state of an approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
    /// Only a task has these three.
    #[serde(default, skip_serializing_if = "Parameters::is_empty")]
    pub parameters: Parameters,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl RemedyStep {
    /// The name of the task that it is about, if it is about one.
    pub fn task(&self) -> Option<&str> {
        self.resource.strip_prefix(TASK)
    }

    /// Of its entry in a timeline, for an outcome that comes only once.
    pub fn event_id(&self) -> String {
        format!("{} {}", self.approval, self.outcome.as_str())
    }
}

impl RemedyRequest {
    /// `does` is what the commit in force says of it.
    pub fn check_shown(&self, does: &str) -> Result<(), String> {
        // Less than a report keeps of it.
        const COMPARED: usize = 190;
        match self.shown.as_ref().is_none_or(|shown| clipped(shown, COMPARED) == clipped(does, COMPARED)) {
            true => Ok(()),
            false => {
                Err("a commit has changed what it does since it was ordered: look at it, and order it again"
                    .into())
            }
        }
    }

    pub fn step(&self, outcome: Outcome, reason: Option<String>) -> RemedyStep {
        let Self { approval, resource, remedy, parameters, .. } = self.clone();
        RemedyStep {
            approval,
            resource,
            remedy,
            outcome,
            reason,
            proposed_by: None,
            approved_by: None,
            parameters,
            exit_status: None,
            output: None,
        }
    }
}
