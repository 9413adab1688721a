//! What people and applications have said about when the device may be changed.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use trimtab_fleet::{
    Digest,
    report::Order,
    resource::{Resource, ResourceId},
    window::Disturbance,
};

use crate::state::{in_force::InForce, pauses::Pause, slots::Slots};

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub pauses: Vec<Pause>,
    /// What a maintenance window holds just now, and why, as the rest of a sentence.
    pub closed: Vec<(Disturbance, String)>,
    /// The state is a way back from a bad one, which neither a window nor a lock may delay.
    pub undoing: bool,
    /// On a way back: the earlier state under which the device had what it should have again.
    pub returning_to: Option<Digest>,
    /// What the search for a lost link wants as it was. A kind puts back those that are no longer declared.
    pub suspects: BTreeSet<ResourceId>,
    /// What that search has changed so far. Neither a window nor a lock delays these, or what they trigger.
    pub urgent: BTreeSet<ResourceId>,
    /// The repo has answered the last poll.
    pub has_link: bool,
    /// The state is new, and will be rolled back if it breaks something.
    pub on_trial: bool,
    /// Downloads that another state than this one needs.
    pub reserved: BTreeSet<Digest>,
    /// The last good state, while another may yet be rolled back to it. What it needs must stay on the disk.
    pub last_good: Option<Arc<InForce>>,
    /// The link has not yet worked after a boot with this state, so what it has taken off the system may be needed again.
    pub is_unproven: bool,
    /// The device has just booted another OS image. Whatever differs is that image's doing, and must be had now.
    pub is_fresh_root: bool,
    /// `None` unless the device may have OS slots.
    pub slots: Option<Slots>,
    /// Why the image that the newest commit wants is not tried now.
    pub image_failure: Option<String>,
    /// Why the OS updater cannot be relied on.
    pub updater_fault: Option<String>,
    /// Nothing has to wait for the repo to answer: the newest commit came in a bundle, or this is a dry run.
    pub needs_no_link: bool,
    /// The remedies that the server asks for.
    pub orders: Vec<Order>,
    /// Workloads to restart, although nothing that they watch has changed.
    pub restarts: Vec<ResourceId>,
    /// The time of day, if it is known.
    pub now: Option<Timestamp>,
    /// What the engine counts goes to the disk.
    pub keeps_counts: bool,
    /// The agent is `once`.
    pub is_single_run: bool,
    /// The agent before this one was cut off.
    pub follows_unclean_end: bool,
    /// This agent has only just started, and the repo may have a fix that it has not heard of yet.
    pub is_asking_repo: bool,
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
