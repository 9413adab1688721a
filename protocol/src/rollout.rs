//! How far a rollout has come, as the API shows it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "RolloutState")]
pub enum State {
    /// The tip is open to every wave.
    Done,
    Rolling,
    Halted,
    Held,
    Rebuilding,
}

impl State {
    pub const ALL: [Self; 5] = [Self::Done, Self::Rolling, Self::Halted, Self::Held, Self::Rebuilding];

    pub fn as_str(self) -> &'static str {
        ["done", "rolling", "halted", "held", "rebuilding"][self as usize]
    }
}

/// One wave, for people.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stage {
    pub name: String,
    /// The newest that is open to it.
    pub commit: Option<String>,
    pub halted: bool,
    /// Why the next wave does not have `commit`.
    pub reason: Option<String>,
    /// While its gate is judging.
    pub evidence: Option<Tally>,
}

/// The devices that a change affects, by how they stand.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    /// Healthy for the whole soak.
    pub passed: usize,
    pub soaking: usize,
    /// It has not taken the change, or is not healthy yet.
    pub pending: usize,
    pub failed: usize,
    /// Offline since before the offer, pinned or cloned. It neither blocks nor counts.
    pub absent: usize,
}
