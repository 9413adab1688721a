//! `probe`: when a check runs, and what its results mean for the device.

mod check;
mod heals;
mod verdict;

use std::{any::Any, convert::Infallible, time::Duration};

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec},
    status::{Cause, Health, Sync},
};

use self::{
    heals::{Details, Ladder},
    verdict::{Reading, Verdict},
};
use crate::{
    engine::{Blocker, Job, Kind, Outcome, Pass, Plan, Readiness, Sampling, Traits, Unobserved, wrong_spec},
    host::{
        task::{Applied, Progress, Task},
        uptime,
    },
    state::records::Records,
};

/// The time between tries while the verdict could go either way.
const RETRY: Duration = Duration::from_secs(1);

pub struct Probe {
    want: spec::probe::Probe,
    /// It holds a secret, so nothing that its target says is passed on.
    discreet: bool,
}

#[derive(Default)]
struct Memory {
    verdict: Verdict,
    has_passed: bool,
    last: Option<Reading>,
    running: Option<Task<Reading>>,
    launched_at: Option<Duration>,
    /// When `last` was launched.
    read_at: Option<Duration>,
    ladder: Ladder,
}

pub struct Observed {
    /// The version that it finds has only now turned out to be wrong.
    is_new_mismatch: bool,
    /// When the next check is due, if it should not wait for the next regular pass.
    wake: Option<Duration>,
}

impl Probe {
    /// Takes in the result of a check that has ended. A check that began before a change to its target counts for nothing.
    fn collect(&self, pass: &Pass, resource: &Resource, memory: &mut Memory) {
        // Without `after`, any workload or package may be the one that it checks.
        let changed_at = pass.last_change(|other| match resource.needs.is_empty() {
            true => other.kind().is_workload() || pass.traits(other).provides,
            false => resource.needs.contains(other),
        });
        if memory.launched_at.is_some() && changed_at > memory.launched_at {
            if !memory.has_passed && pass.conditions.on_trial {
                // It may have failed only because what it checks was still being downloaded.
                memory.verdict = Verdict::default();
            }
            memory.verdict.doubt();
            (memory.last, memory.launched_at, memory.running) = (None, None, None);
        }
        // A reboot in the middle of a trial must not cut the time short.
        let since = changed_at.max(pass.conditions.on_trial.then(|| pass.began()));
        let patient = since.is_some_and(|at| uptime() < at + pass.desired.settings.settle.get())
            && pass.findings.health.value != Health::Degraded;
        match memory.running.as_mut().map(Task::progress) {
            Some(Progress::Ended(reading)) => {
                memory.verdict.add(reading.clone(), self.want.version.as_ref(), patient);
                (memory.last, memory.read_at, memory.running) = (Some(reading), memory.launched_at, None);
            }
            Some(Progress::Lost) => memory.running = None,
            Some(Progress::Running) | None => {}
        }
    }

    /// The check wakes the loop when it ends, unless its result is the `usual` one, which can wait for the next pass.
    fn launch(&self, pass: &Pass, usual: Option<Reading>) -> Task<Reading> {
        let (want, discreet, machine) = (self.want.clone(), self.discreet, pass.host.machine.clone());
        let withheld = move |failure| {
            if discreet { "fails; its output is withheld, since it uses a secret".into() } else { failure }
        };
        let is_news =
            |reading: &Reading| usual.is_none_or(|usual| usual.as_ref().ok() != reading.as_ref().ok());
        let read = async move { check::read(&want, &machine).await.map_err(withheld) };
        pass.host.executor.spawn_boxed(Box::pin(read), Box::new(is_news))
    }
}

impl Kind for Probe {
    type Observed = Observed;
    type Action = Infallible;
    const TRAITS: Traits = Traits { checks: true, is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Probe(want) = spec {
            Ok(Self { want: want.clone(), discreet: resource.holds_secret() })
        } else {
            wrong_spec()
        }
    }

    /// It has a record only while it is being healed.
    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        pass.findings.watched.extend(self.want.watch.then(|| resource.id.clone()));
        pass.converge(Job::declared(resource, Cause::Local, blocker), &self)
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let (id, now, blocker, memory) = (job.id, uptime(), job.blocker.clone(), job.memory::<Memory>());
        let old_mismatch = memory.verdict.mismatch.clone();
        pass.declared.get(id).into_iter().for_each(|resource| self.collect(pass, resource, memory));

        let unsettled = memory.verdict.is_unsettled();
        let period = if unsettled || pass.is_being_remedied(id) { RETRY } else { pass.sampling_period() };
        // The next rung is for a probe that still fails once the last has had its time, and a remedy for one that fails now.
        let rung = memory.ladder.next.filter(|_| memory.verdict.health().0 == Health::Degraded);
        let recheck =
            rung.into_iter().chain(pass.awaited_sample(id)).filter(|at| memory.launched_at < Some(*at)).min();
        let due = memory.launched_at.map_or(now, |at| at + period).min(recheck.unwrap_or(Duration::MAX));
        let blocker = blocker.or(pass.provider_underway().filter(|_| memory.launched_at.is_none()));
        let is_free = memory.running.is_none()
            && blocker.is_none_or(|blocker| blocker.readiness != Readiness::Underway);
        if is_free && now >= due {
            memory.running =
                Some(self.launch(pass, memory.last.clone().filter(|_| !unsettled && recheck.is_none())));
            memory.launched_at = Some(now);
        }
        let wake = (is_free && unsettled && now < due).then_some(due);
        Ok(Observed { is_new_mismatch: memory.verdict.mismatch != old_mismatch, wake })
    }

    fn plan(&self, _: &Observed) -> Plan<Infallible> {
        Plan::default()
    }

    fn apply(&self, _: &mut Pass, _: &mut Job, _: &Observed, action: &Infallible) -> Result<Applied, String> {
        match *action {}
    }

    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) -> Readiness {
        let (id, memory) = (job.id, job.memory::<Memory>());
        let (Some(observed), Some(resource)) = (outcome.observed, pass.declared.get(id)) else {
            return outcome.readiness;
        };
        let ((health, how), unsettled) = (memory.verdict.health(), memory.verdict.is_unsettled());
        let repairs = match &self.want.heals[..] {
            [] => 0,
            rungs => heals::climbed(pass, resource).unwrap_or(0).min(heals::steps(pass, rungs).len()),
        };
        memory.has_passed |= health == Health::Healthy;
        observed.wake.into_iter().for_each(|due| pass.findings.wake_at(due));
        pass.findings.busy |= unsettled;
        if unsettled || memory.last.is_none() {
            pass.findings.doubt(id);
        }
        pass.findings.judge(id, health, format!("{id} {how}"));
        if let Some(mismatch) = &memory.verdict.mismatch {
            let drift = mismatch.drift(id, Cause::Local, false);
            pass.findings.news.extend(observed.is_new_mismatch.then(|| drift.clone()));
            pass.findings.open.extend((!self.want.watch).then_some(drift));
            pass.findings.fault(
                id,
                Sync::Drifted,
                format!("{id} wants {}, has {}", mismatch.want, mismatch.have),
            );
        }
        let (taken_at, version) = (memory.read_at, memory.verdict.version.clone());
        job.version = version;
        job.set_sampling(Sampling { taken_at, repairs: repairs.try_into().unwrap_or(u32::MAX) });
        match health {
            _ if self.want.watch => Readiness::Ready,
            Health::Healthy => Readiness::Ready,
            Health::Progressing => Readiness::Underway,
            Health::Degraded => Readiness::Failed,
        }
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        let (resource, Memory { verdict, last, read_at, ladder, .. }) =
            (pass.declared.get(job.id).copied(), job.memory());
        // No restart mends a wrong version.
        if let Some(resource) = resource.filter(|_| outcome.observed.is_some() && verdict.mismatch.is_none())
        {
            let read_at = read_at.filter(|_| !verdict.is_unsettled() && last.is_some());
            ladder.heal(pass, resource, &self.want.heals, verdict.health().0, read_at);
        }
    }

    fn resume(records: &mut Records, id: &ResourceId, memory: Option<&mut dyn Any>) {
        if let Some(memory) = memory.and_then(|memory| memory.downcast_mut::<Memory>()) {
            memory.ladder = Ladder::default();
        }
        if records.has_details(id) {
            records.note_details(id, &Details::Nothing);
        }
    }
}
