//! What the kinds share whose verbs or observations take time.

use std::time::Duration;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::Kind,
    status::{Cause, Sync},
};

use super::{
    Pass, Standing,
    converge::{Job, Target},
};
use crate::{
    apply::run_errand,
    errands::{Look, Progress, Sent},
    host::uptime,
    verb::Errand,
};

/// The time between two looks at something that is changing.
const SOON: Duration = Duration::from_secs(1);

impl Pass<'_> {
    /// Converges a declared resource that is neither a path nor a service, and keeps its record.
    pub(super) fn own(
        &mut self,
        resource: &Resource,
        waits_for: Option<(ResourceId, Standing)>,
        target: &mut impl Target,
    ) -> Standing {
        let (id, key, spec) = (&resource.id, resource.id.to_string(), Some(resource.digest));
        let is_known = self.ledger.resources.get(&key).is_some_and(|owned| owned.spec == spec);
        let cause = if is_known {
            self.ledger.due.get(&key).map_or(Cause::Local, |due| due.cause)
        } else {
            Cause::Commit
        };
        // A package may bring whatever a new resource needs.
        let waits_for =
            waits_for.or_else(|| self.installing().filter(|_| !is_known && id.kind() != Kind::Package));
        self.ledger.update_resource(id, |owned| {
            (owned.keep, owned.watchers) = (resource.keep, resource.watchers.clone())
        });

        let changed_at = resource.needs.iter().filter_map(|need| self.changed_at.get(need)).max().copied();
        let look = &mut self.remember(&key, spec).look;
        if changed_at > Some(look.began) {
            *look = Look::default();
        }
        let was_supplied = self.remember(&key, spec).supplied;
        let job = Job { id, key, spec, cause, watchers: &resource.watchers, waits_for };
        let standing = self.converge(&job, target);
        // What it replaces can be pruned now.
        if !is_known && !was_supplied && self.remember(&job.key, spec).supplied {
            self.look_again(Duration::ZERO);
        }
        if standing == Standing::Ready {
            self.ledger.update_resource(id, |owned| owned.spec = spec);
        }
        standing
    }

    /// The latest result of `observe`, which runs beside the loop once in each `interval`. `None` until there is one.
    pub(super) fn look<T>(
        &mut self,
        id: &ResourceId,
        observe: impl Future<Output = Result<T, String>> + Send + 'static,
    ) -> Result<Option<T>, String>
    where
        T: Clone + PartialEq + Send + std::marker::Sync + 'static,
    {
        let look = &mut self.memory.entry(id.to_string()).or_default().look;
        let seen = look.latest::<Result<T, String>>();
        // A little early, so that a pass that comes a little early does not skip a round.
        let period = if look.urgent { SOON } else { self.desired.settings.interval.get().mul_f32(0.8) };
        if !look.is_coming() && (seen.is_none() || uptime() >= look.began + period) {
            self.errands.look(look, observe);
        }
        seen.transpose()
    }

    /// Has the next look at `id` come soon.
    pub(super) fn look_soon(&mut self, id: &ResourceId) {
        let look = &mut self.memory.entry(id.to_string()).or_default().look;
        look.urgent = true;
        self.findings.wake_at(if look.is_coming() { uptime() } else { look.began } + SOON);
    }

    pub(super) fn dispatch(&mut self, job: &Job, errand: &Errand) {
        let sent = Sent { id: job.id.clone(), errand: errand.clone(), spec: job.spec, overtaken: false };
        if let Errand::Package(goal) = errand {
            let promise = self.errands.promise(&job.key, sent);
            return self.basket.push((job.id.name().into(), goal.clone(), promise));
        }
        self.errands.send(
            &job.key,
            sent,
            run_errand(self.host.machine.clone(), job.id.name().into(), errand.clone()),
        );
    }

    /// An errand is seen to its end even if its resource has gone from the commit meanwhile.
    pub(super) fn attend_strays(&mut self) {
        let strays = self.errands.iter().filter(|(key, _)| !self.visited.contains(*key));
        for (key, id) in strays.map(|(key, sent)| (key.to_owned(), sent.id.clone())).collect::<Vec<_>>() {
            match self.errands.progress(&key, None) {
                Progress::Idle => {}
                Progress::Running(verb) => {
                    self.findings.sync.note(Sync::Waiting, format!("{id} has `{verb}` under way"));
                    (self.findings.busy, self.findings.unfinished) = (true, true);
                }
                Progress::Ended(sent, result) => self.findings.action(sent.errand.describe().0, &id, result),
            }
        }
    }
}
