//! The keys that kinds share, and the ways in which one resource refers to others.

use serde::{Deserialize, Serialize};

use super::ResourceId;
use crate::Place;

/// The keys that every kind takes.
pub const SHARED_KEYS: [&str; 6] = ["after", "when", "each", "keep", "severity", "ends_agent"];

/// How a service takes up a change. A restart covers a reload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refresh {
    Reload,
    Restart,
}

/// What a change to some resource outdates: a workload to refresh, or a `run` or `reboot` that falls due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watcher {
    #[serde(alias = "service")]
    pub id: ResourceId,
    pub refresh: Refresh,
}

/// The keys that list other resources.
pub const RELATIONS: [(&str, Relation); 8] = [
    ("after", Relation::After),
    ("restart_on", Relation::Watches(Refresh::Restart)),
    ("reload_on", Relation::Watches(Refresh::Reload)),
    ("run_on", Relation::Watches(Refresh::Restart)),
    ("on", Relation::Watches(Refresh::Restart)),
    ("holds", Relation::Holds),
    ("heals", Relation::Heals),
    ("remedies", Relation::Remedy),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    After,
    Watches(Refresh),
    Holds,
    Heals,
    Remedy,
}

/// One id under one of [`RELATIONS`].
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub target: ResourceId,
    pub at: Place,
    pub relation: Relation,
}
