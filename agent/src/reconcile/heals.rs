//! The ladder that a failing probe climbs. Its place is on disk, since a rung may be a reboot.

use std::time::Duration;

use trimtab_fleet::{
    duration::roughly,
    resource::{Refresh, Resource, ResourceId},
    spec::Kind,
    status::{Cause, Health, Sync},
};

use super::{Intent, Pass, Standing};
use crate::{
    host::{jittered, uptime},
    store::owned::Holding,
};

#[derive(Debug, Default)]
pub struct Ladder {
    /// When the last try will have had its time to work.
    pub next: Option<Duration>,
    well_since: Option<Duration>,
}

impl Pass<'_> {
    /// Each rung as often as it is tried.
    pub(super) fn ladder<'r>(&self, rungs: &'r [ResourceId]) -> Vec<&'r ResourceId> {
        let heals = self.desired.settings.budget.heals.get().min(1000) as usize;
        let tries = |rung: &ResourceId| if rung.kind() == Kind::Reboot { 1 } else { heals };
        let rungs = rungs.iter().filter(|rung| self.declared.contains_key(rung));
        rungs.flat_map(|rung| std::iter::repeat_n(rung, tries(rung))).collect()
    }

    /// `read_at` is when the check began that `health` surely rests on.
    pub(super) fn heal(
        &mut self,
        probe: &Resource,
        rungs: &[ResourceId],
        health: Health,
        read_at: Option<Duration>,
    ) {
        let (id, now, settings) = (&probe.id, uptime(), &self.desired.settings);
        let (steps, is_treated) = (self.ladder(rungs), self.is_treating(id));
        let (Some(&first), Intent::Enforce) = (steps.first(), self.intent) else { return };
        let climbed = match self.ledger.holding(id) {
            Holding::Ladder { spec, climbed } if spec == probe.digest => climbed,
            _ => 0,
        };
        let ladder = &mut self.probes.entry(id.clone()).or_default().ladder;
        ladder.well_since = (health == Health::Healthy).then(|| ladder.well_since.unwrap_or(now));
        if climbed > 0 && ladder.well_since.is_some_and(|since| now >= since + settings.budget.per.get()) {
            ladder.next = None;
            return self.ledger.resources.remove(&id.to_string());
        }
        // Rolling back is the cure for what a commit has broken.
        if health != Health::Degraded || self.terms.on_trial || self.terms.explanation(probe).is_some() {
            return;
        }

        // What has only just booted, or was healed by the agent before this one, has its time to settle.
        let next = ladder
            .next
            .get_or_insert(settings.settle.get() + if climbed > 0 { self.began } else { Default::default() });
        let pending = climbed
            .checked_sub(1)
            .and_then(|last| self.last_standings.get(*steps.get(last).unwrap_or(&first)));
        if matches!(pending, Some(Standing::Underway | Standing::Held)) {
            *next = (now + settings.settle.get()).max(*next);
        }
        let rung = steps.get(climbed).copied();
        if rung.is_none() && (climbed > steps.len() || read_at >= Some(*next)) {
            let reason = format!(
                "{id} still fails after all of its `heals`, so {first} is tried only every {}, or on `trimtab-agent resume`",
                roughly(settings.budget.rarely())
            );
            self.findings.fault(id, Sync::Escalated, reason);
        } else {
            self.findings.busy |= climbed > 0 && pending != Some(&Standing::Held);
        }
        if read_at < Some(*next) || is_treated {
            return self.findings.wake_at((now + Duration::from_secs(1)).max(*next));
        }
        *next = now + jittered(if rung.is_some() { settings.settle.get() } else { settings.budget.rarely() });
        let holding = Holding::Ladder { spec: probe.digest, climbed: (climbed + 1).min(steps.len() + 1) };
        self.ledger.update_resource(id, |owned| owned.holding = holding);
        // A reboot is never tried again without a person.
        let again = Some(first).filter(|first| climbed > steps.len() && first.kind() != Kind::Reboot);
        if let Some(rung) = rung.or(again) {
            let result = self.outdate(rung, Refresh::Restart, id, Cause::Local);
            self.findings.action("heal", rung, result);
            self.look_again(Default::default());
        }
    }
}
