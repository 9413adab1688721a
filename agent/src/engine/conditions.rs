//! What people and applications have said about when the device may be changed.

use std::collections::BTreeSet;

use trimtab_fleet::{
    Digest,
    report::Order,
    resource::{Resource, ResourceId},
    window::Disturbance,
};

use crate::state::pauses::Pause;

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub pauses: Vec<Pause>,
    /// What a maintenance window holds just now, and why, as the rest of a sentence.
    pub closed: Vec<(Disturbance, String)>,
    /// The state is a way back from a bad one, which neither a window nor a lock may delay.
    pub undoing: bool,
    /// The state is new, and will be rolled back if it breaks something.
    pub on_trial: bool,
    /// Downloads that another state than this one needs.
    pub reserved: BTreeSet<Digest>,
    /// The remedies that the server asks for.
    pub orders: Vec<Order>,
}

impl Conditions {
    /// Why `id`, or with `None` the whole device, is left alone, as the rest of a sentence.
    pub fn pause(&self, id: Option<&ResourceId>) -> Option<String> {
        self.pauses.iter().find(|pause| pause.covers(id)).map(|pause| format!("is {}", pause.describe()))
    }

    /// The pause that may be why `resource` is not well. If it `checks` others and needs none, it may check any workload.
    pub fn explanation(&self, resource: &Resource, checks: bool) -> Option<&Pause> {
        let is_loose = checks && resource.needs.is_empty();
        self.pauses.iter().find(|pause| {
            resource.needs.iter().chain([&resource.id]).any(|id| pause.covers(Some(id)))
                || (is_loose && pause.resource.as_ref().is_some_and(|id| id.kind().is_workload()))
        })
    }

    pub fn window(&self, disturbance: Disturbance) -> Option<&str> {
        self.closed.iter().find(|(closed, _)| *closed == disturbance).map(|(_, reason)| reason.as_str())
    }
}
