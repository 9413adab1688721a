//! The notes that keep a restart, a run or a reboot from being lost. Each is on disk before the change that calls for it.

use trimtab_fleet::{
    resource::{Refresh, ResourceId, Watcher},
    spec::{Kind, Spec, service::State},
    status::Cause,
};

use super::{Pass, converge::Job, hold::Setbacks};
use crate::{
    errands::Look,
    kind::service::Watch,
    store::owned::{Due, Stale},
    verb::Verb,
};

impl Pass<'_> {
    /// Notes, for all that watch `job`, that they are out of date after `verb`.
    pub(super) fn outdate_watchers(&mut self, job: &Job, verb: &Verb, cause: Cause) -> Result<(), String> {
        let mut watchers = job.watchers.iter().filter(|_| verb.outdates_watchers());
        watchers.try_for_each(|Watcher { id, refresh }| self.outdate(id, *refresh, job.id, cause))
    }

    pub(super) fn outdate(
        &mut self,
        id: &ResourceId,
        refresh: Refresh,
        because: &ResourceId,
        cause: Cause,
    ) -> Result<(), String> {
        match self.declared.get(id).map(|resource| &resource.spec) {
            None => return Ok(()),
            Some(Spec::Service(service)) if service.state != State::Running => return Ok(()),
            Some(_) => {}
        }
        let key = id.to_string();
        // The change may be the fix, so the watcher gets its next try at once.
        if let Some(memory) = self.memory.get_mut(&key).filter(|_| cause == Cause::Commit) {
            (memory.setbacks, memory.watch) = (Setbacks::default(), Watch::default());
            memory.watches.clear();
        }
        // A remedy's note may yet be taken back, so another reason takes its place.
        let is_owed = self.is_owed(id);
        if id.kind() != Kind::Service {
            if is_owed || self.ledger.due.get(&key).is_none_or(|due| due.boot != self.host.boot) {
                self.ledger
                    .due
                    .put_anyway(&key, Due { because: because.clone(), cause, boot: self.host.boot.clone() });
            }
            self.errands.overtake(&key);
            if let Some(memory) = self.memory.get_mut(&key).filter(|_| self.intent == super::Intent::Enforce)
            {
                memory.look = Look::default();
            }
            return Ok(());
        }
        let unit = self
            .observe_service(id.name(), None)
            .map_err(|error| format!("could not observe {id}, which must restart: {error}"))?;
        let Some(invocation) = unit.invocation else { return Ok(()) };
        let refresh = if is_owed { Refresh::Restart } else { refresh };
        self.ledger.update_service(id.name(), |owned| {
            if is_owed
                || !owned
                    .stale
                    .as_ref()
                    .is_some_and(|stale| stale.invocation == invocation && stale.refresh >= refresh)
            {
                owned.stale = Some(Stale { invocation, refresh, because: because.clone(), cause });
            }
        });
        Ok(())
    }

    /// The change that `id` has yet to answer.
    pub(super) fn due(&self, id: &ResourceId) -> Option<ResourceId> {
        self.ledger.due.get(&id.to_string()).map(|due| due.because.clone())
    }
}
