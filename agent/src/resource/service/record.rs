//! The record of a service.

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::{Refresh, ResourceId},
    spec::service::State,
    status::Cause,
};

use crate::{
    host::init::unit::{Load, Unit},
    state::{
        records::{Record, Records},
        stored_id,
    },
};

/// By the service's name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceRecord {
    pub spec: Option<Digest>,
    /// It has `command`, so it exists only because of the fleet.
    pub defined: bool,
    pub keep: bool,
    pub masked_by_us: bool,
    /// For a oneshot, the boot in which it last ran.
    pub ran_in: Option<String>,
    pub stale: Option<Stale>,
    #[serde(default)]
    pub found: Option<Found>,
    /// The agent has stopped, masked, disabled, enabled, reloaded or restarted it.
    #[serde(default)]
    pub is_altered: bool,
    /// It is no longer declared, and was left so while this was the last good state.
    #[serde(default)]
    pub released_under: Option<Digest>,
}

/// How a unit was before the agent first touched it, which is what a rollback returns it to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// `None` if there was no such unit.
    pub state: Option<State>,
    pub enabled: bool,
}

impl Found {
    pub fn of(unit: &Unit) -> Self {
        let state = match unit.load {
            Load::Masked => Some(State::Masked),
            _ if unit.invocation.is_some() => Some(State::Running),
            Load::Loaded => Some(State::Stopped),
            Load::Missing | Load::Broken => None,
        };
        // Without its file, systemd cannot say whether a unit that still runs was enabled.
        let is_orphan = unit.load == Load::Missing && state.is_some();
        Self { state, enabled: unit.enabled == Some(true) || is_orphan }
    }
}

/// A run of a service that a change has outdated. It is void once that run is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stale {
    pub invocation: String,
    pub refresh: Refresh,
    #[serde(with = "stored_id")]
    pub because: ResourceId,
    pub cause: Cause,
}

impl Record for ServiceRecord {
    const TABLE: &'static str = "services";
}

pub fn of<'r>(records: &'r Records, id: &ResourceId) -> Option<&'r ServiceRecord> {
    records.get(id.name())
}

pub fn update(records: &mut Records, id: &ResourceId, update: impl FnOnce(&mut ServiceRecord)) {
    records.update(id.name(), update);
}
