//! Tasks, and what has come of running them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    report::{Outcome, Parameters, TaskOffer},
    status::Link,
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskListing {
    pub tasks: Vec<TaskSummary>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskSummary {
    #[serde(flatten)]
    pub task: TaskOffer,
    /// How many devices offer it.
    pub count: usize,
    /// For an order that is to hold only for the devices that now offer a task of this name.
    #[serde(default)]
    pub seen: String,
}

/// The latest request for one task on one device.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskRun {
    pub device: String,
    pub link: Link,
    pub task: String,
    /// The same for all devices that one order has reached.
    pub request: String,
    pub parameters: Parameters,
    pub by: Option<String>,
    /// When it was asked for, in Unix seconds.
    pub time: i64,
    /// For how many more seconds the rate holds it back.
    pub delay_seconds: i64,
    /// In Unix seconds.
    pub expires: i64,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub exit_status: Option<i32>,
    /// Only where one device is asked about.
    pub output: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TaskRunPage {
    pub runs: Vec<TaskRun>,
    /// The cursor of the next page.
    pub next: Option<String>,
}

/// A device that an order has passed over.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub device: String,
    pub reason: String,
}

/// A log that was read in one piece.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct LogLines {
    pub lines: Vec<String>,
    /// The device's remark on them.
    pub note: Option<String>,
    /// Why they end early.
    pub error: Option<String>,
}
