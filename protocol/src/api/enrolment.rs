//! Devices that ask to join.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::report::Enrolment;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    #[serde(flatten)]
    pub enrolment: Enrolment,
    pub fingerprint: String,
    /// Unix seconds.
    pub first_seen: i64,
    pub last_seen: i64,
    /// The inventory has another key for this id.
    pub replaces: bool,
    /// Another device has the same key, so one's card is a copy of the other's.
    pub cloned_from: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PendingList {
    pub enrolments: Vec<Pending>,
}
