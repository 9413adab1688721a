//! When a probe runs, and what its results mean for the device.

use std::time::Duration;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{Kind, probe::Probe},
    status::{Cause, Drift, Health, Sync},
};

use super::{Pass, Standing, heals::Ladder};
use crate::{
    host::uptime,
    kind::probe::{Reading, Verdict},
};

/// The time between tries while the verdict could go either way.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct ProbeMemory {
    spec: Option<Digest>,
    verdict: Verdict,
    has_passed: bool,
    last: Option<Reading>,
    launched_at: Option<Duration>,
    /// When `last` was launched.
    pub read_at: Option<Duration>,
    pub ladder: Ladder,
}

impl Pass<'_> {
    pub(super) fn probe(
        &mut self,
        resource: &Resource,
        probe: &Probe,
        waits_for: Option<(ResourceId, Standing)>,
    ) -> Standing {
        let (id, now, settings) = (&resource.id, uptime(), &self.desired.settings);
        // Without `after`, any workload or package may be the one that it checks.
        let concerns = |other: &ResourceId| {
            resource.needs.contains(other)
                || (resource.needs.is_empty()
                    && (other.kind().is_workload() || other.kind() == Kind::Package))
        };
        let changed_at = self.changed_at.iter().filter(|(other, _)| concerns(other)).map(|(_, at)| *at).max();
        // A reboot in the middle of a trial must not cut the time short.
        let patient = changed_at
            .max(self.terms.on_trial.then_some(self.began))
            .is_some_and(|at| now < at + settings.settle.get())
            && self.findings.health.value != Health::Degraded;

        let (installing, is_treated) = (self.installing(), self.is_treating(id));
        let memory = self.probes.entry(id.clone()).or_default();
        if memory.spec != Some(resource.digest)
            || (memory.launched_at.is_some() && changed_at > memory.launched_at)
        {
            if memory.spec != Some(resource.digest) {
                (memory.verdict, memory.ladder, memory.has_passed) = Default::default();
            } else if !memory.has_passed && self.terms.on_trial {
                // It may have failed only because what it checks was still being downloaded.
                memory.verdict = Verdict::default();
            }
            memory.verdict.doubt();
            (memory.spec, memory.last, memory.launched_at) = (Some(resource.digest), None, None);
            self.prober.retain(|other| other != id);
        }
        let old_gap = memory.verdict.gap.clone();
        if let Some(reading) = self.prober.collect(id) {
            memory.verdict.add(reading.clone(), probe.version.as_ref(), patient);
            (memory.last, memory.read_at) = (Some(reading), memory.launched_at);
        }

        let waits_for = waits_for.or(installing.filter(|_| memory.launched_at.is_none()));
        let unsettled = memory.verdict.is_unsettled();
        // A little early, so that a pass that comes a little early does not skip a round.
        let period = if unsettled || is_treated { RETRY } else { settings.interval.get().mul_f32(0.8) };
        // The next rung is for a probe that still fails once the last has had its time, and a remedy for one that fails now.
        let recheck = memory
            .ladder
            .next
            .filter(|_| memory.verdict.health().0 == Health::Degraded)
            .into_iter()
            .chain(self.remedies.rechecks.get(id).copied())
            .filter(|at| memory.launched_at < Some(*at))
            .min();
        let due = memory.launched_at.map_or(now, |at| at + period).min(recheck.unwrap_or(Duration::MAX));
        if !self.prober.is_running(id) && !matches!(waits_for, Some((_, Standing::Underway))) {
            if now >= due {
                self.prober.launch(
                    id,
                    probe,
                    resource.holds_secret(),
                    memory.last.clone().filter(|_| !unsettled && recheck.is_none()),
                );
                memory.launched_at = Some(now);
            } else if unsettled {
                self.findings.wake_at(due);
            }
        }

        let (health, how) = memory.verdict.health();
        memory.has_passed |= health == Health::Healthy;
        self.findings.busy |= unsettled;
        self.findings.evidence.undecided.extend((unsettled || memory.last.is_none()).then(|| id.clone()));
        let read_at = memory.read_at.filter(|_| !unsettled && memory.last.is_some());
        self.findings.judge(id, health, format!("{id} {how}"));
        self.findings
            .versions
            .extend(memory.verdict.version.clone().map(|version| (id.to_string(), version)));
        if let Some(gap) = &memory.verdict.gap {
            let drift = Drift {
                resource: id.to_string(),
                want: gap.want.clone(),
                have: gap.have.clone(),
                repaired: false,
                cause: Cause::Local,
            };
            self.findings.news.extend((old_gap.as_ref() != Some(gap)).then(|| drift.clone()));
            self.findings.open.push(drift);
            self.findings.fault(id, Sync::Drifted, format!("{id} wants {}, has {}", gap.want, gap.have));
        }
        // No restart mends a wrong version.
        if memory.verdict.gap.is_none() {
            self.heal(resource, &probe.heals, health, read_at);
        }
        match health {
            Health::Healthy => Standing::Ready,
            Health::Progressing => Standing::Underway,
            Health::Degraded => Standing::Failed,
        }
    }
}
