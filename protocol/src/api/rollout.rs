//! How far the tip has come.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rollout::{Stage, State};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RolloutStatus {
    pub state: State,
    pub tip: String,
    pub subject: String,
    pub waves: Vec<Wave>,
    /// Newest first.
    pub log: Vec<Note>,
    /// For an order that is to hold only while the rollout stands like this.
    #[serde(default)]
    pub seen: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Wave {
    #[serde(flatten)]
    pub stage: Stage,
    /// Without those that are retired or pinned.
    pub devices: usize,
    /// Those that last reported the state that the tip gives them.
    pub up_to_date: usize,
}

/// An entry of the rollout's log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    /// Unix seconds.
    pub time: i64,
    pub text: String,
}
