//! Reboots. They come last in a pass, once for all that call for one.

use std::time::Duration;

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::Kind,
    status::Sync,
};

use super::{Intent, Pass, Standing, converge::Target};
use crate::{apply::apply, host::uptime, kind::Plan, store::owned::Holding, verb::Verb};

/// What needs another reboot after each of these will not be helped by more.
const MOST_IN_A_ROW: u32 = 3;
/// A reboot has lasted once the agent has run for this long without needing the next.
const LASTING: Duration = Duration::from_secs(600);
/// A device that is still up after this long is asked again.
const SHUTDOWN: Duration = Duration::from_secs(600);

struct RebootTarget<'a>(&'a ResourceId);

impl Pass<'_> {
    /// How a reboot stands for what comes after it. [`Pass::reboot`] deals with it at the end of the pass.
    pub(super) fn note_reboot(&mut self, id: &ResourceId) -> Standing {
        let key = id.to_string();
        if self.ledger.due.get(&key).is_some_and(|due| due.boot != self.host.boot) {
            self.ledger.due.remove(&key);
        }
        match self.last_standings.get(id) {
            _ if self.due(id).is_none() => Standing::Ready,
            Some(standing @ (Standing::Held | Standing::Failed)) => *standing,
            _ => Standing::Underway,
        }
    }

    pub(super) fn reboot(&mut self) {
        let desired = self.desired;
        for resource @ Resource { id, .. } in
            desired.resources.iter().filter(|resource| resource.id.kind() == Kind::Reboot)
        {
            if self.due(id).is_some() && self.host.going_down.is_some_and(|at| uptime() < at + SHUTDOWN) {
                self.remember(&id.to_string(), Some(resource.digest));
                self.findings.sync.note(Sync::Waiting, format!("{id} is rebooting the device"));
                continue;
            }
            let standing = self.own(resource, self.unmet_need(resource), &mut RebootTarget(id));
            self.standings.insert(id.clone(), standing);
        }
    }

    fn reboots_in_a_row(&self, id: &ResourceId) -> u32 {
        match self.ledger.holding(id) {
            Holding::Reboot { state, count } if state == self.desired.digest => count,
            _ => 0,
        }
    }
}

impl Target for RebootTarget<'_> {
    fn assess(&mut self, pass: &mut Pass) -> Result<Plan, String> {
        if pass.host.root.prefix().is_some() {
            return Ok(Plan::unsupported("a reboot", "reboots"));
        }
        let (id, mut plan) = (self.0, Plan::default());
        let Some(because) = pass.due(id) else {
            if uptime() > pass.began + LASTING {
                pass.ledger.update_resource(id, |owned| owned.holding = Holding::Nothing);
            }
            return Ok(plan);
        };
        let wanted = format!("a reboot for {because}");
        if pass.reboots_in_a_row(id) >= MOST_IN_A_ROW {
            let reason = format!(
                "{because} has called for a reboot after each of the last {MOST_IN_A_ROW}: find what undoes it"
            );
            pass.findings.fault(id, Sync::Escalated, format!("{id}: {reason}"));
            return Ok(Plan::blocked(wanted, "none since", reason));
        }
        plan.close(wanted, "none since", [Verb::Reboot]);
        plan.wait = pass.findings.unfinished.then(|| "waits for other work to end".into());
        Ok(plan)
    }

    fn act(&mut self, pass: &mut Pass, verb: &Verb) -> Result<(), String> {
        if pass.intent != Intent::Enforce {
            return Ok(());
        }
        let (state, count) = (pass.desired.digest, pass.reboots_in_a_row(self.0));
        // Without this record, nothing would end a loop of reboots.
        pass.ledger.hold(self.0, Holding::Reboot { state, count: count + 1 })?;
        apply(pass.host, "", verb)
            .inspect_err(|_| drop(pass.ledger.hold(self.0, Holding::Reboot { state, count })))
    }
}
