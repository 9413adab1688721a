//! What people and applications have said about when the device may be changed.

use std::{collections::BTreeSet, time::Duration};

use trimtab_fleet::{
    Digest,
    report::Order,
    resource::{Resource, ResourceId},
    spec::Kind,
    status::Cause,
    window::Disturbance,
};

use super::{Pass, converge::Job};
use crate::{
    host::{APP_LOCK, uptime},
    store::pauses::Pause,
    verb::Verb,
};

#[derive(Clone, Debug, Default)]
pub struct Terms {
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

impl Terms {
    /// Why `id`, or with `None` the whole device, is left alone, as the rest of a sentence.
    pub fn pause(&self, id: Option<&ResourceId>) -> Option<String> {
        self.pauses.iter().find(|pause| pause.covers(id)).map(|pause| format!("is {}", pause.describe()))
    }

    /// The pause that may be why `resource` is not well. A probe without `after` may check any workload.
    pub fn explanation(&self, resource: &Resource) -> Option<&Pause> {
        let is_loose_probe = resource.id.kind() == Kind::Probe && resource.needs.is_empty();
        self.pauses.iter().find(|pause| {
            resource.needs.iter().chain([&resource.id]).any(|id| pause.covers(Some(id)))
                || (is_loose_probe && pause.resource.as_ref().is_some_and(|id| id.kind().is_workload()))
        })
    }

    pub fn window(&self, disturbance: Disturbance) -> Option<&str> {
        self.closed.iter().find(|(closed, _)| *closed == disturbance).map(|(_, reason)| reason.as_str())
    }
}

impl Pass<'_> {
    /// Why a restart or a reboot may not happen now, as the rest of a sentence.
    pub(super) fn disturbing(&mut self, job: &Job, verb: &Verb) -> Option<String> {
        let disturbance =
            verb.disturbance().filter(|_| !(self.terms.undoing && job.cause == Cause::Commit))?;
        self.barred(disturbance, verb.name())
    }

    pub(super) fn barred(&mut self, disturbance: Disturbance, verb: &str) -> Option<String> {
        if let Some(reason) = self.terms.window(disturbance) {
            return Some(format!("{reason}, to {verb}"));
        }
        if !self.host.is_locked() {
            return None;
        }
        let waited = uptime().saturating_sub(*self.locked_since.get_or_insert_with(uptime));
        self.met_lock = true;
        self.findings
            .wake_at(uptime() + (waited / 4).clamp(Duration::from_millis(250), Duration::from_secs(10)));
        (waited < self.desired.settings.lock.get())
            .then(|| format!("waits to {verb}, since an application holds {APP_LOCK}"))
    }
}
