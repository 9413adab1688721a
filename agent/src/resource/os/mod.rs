//! `os`: brings an image into the other slot, and boots it. `deployment::os` takes over after that boot.

mod plan;
mod steps;

use std::time::Duration;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{self, Spec, artifact::Artifact},
    status::Cause,
    window::Disturbance,
};

use self::plan::{Action, Found, Observed};
use crate::{
    engine::{Blocker, Ended, Job, Kind, Outcome, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{Machine, download::Fetch, task::Applied, uptime},
    state::slots::{Image, SlotRecord, Stage},
};

/// A device that is still up after this long is asked again.
const SHUTDOWN: Duration = Duration::from_secs(600);

pub struct Os {
    want: spec::os::Os,
    /// Its URL holds a secret, which no other program may see.
    is_discreet: bool,
}

/// The one that waits for the end of the pass.
#[derive(Default)]
struct Deferred(Option<(ResourceId, Os)>);

#[derive(Default)]
struct Memory {
    has_stream_failed: bool,
    /// When the device was told to reboot.
    going_down: Option<Duration>,
}

impl Os {
    fn image(&self) -> Result<(&Artifact, Image), String> {
        let artifact = self.want.artifacts.for_arch(Machine::arch())?;
        Ok((artifact, Image { version: self.want.version.clone(), sha256: artifact.sha256 }))
    }

    fn is_booted(&self, record: &SlotRecord) -> bool {
        self.image().is_ok_and(|(_, image)| record.booted_content().is(&image))
    }

    /// Why the device must not be rebooted into another image yet.
    fn wait(pass: &Pass, is_proved: bool) -> Option<&'static str> {
        if !pass.conditions.has_link && !pass.conditions.needs_no_link && !is_proved {
            return Some("waits for the repo to answer, which the new image must show that it can do too");
        }
        (pass.findings.unfinished || pass.in_background().next().is_some())
            .then_some("waits for other work to end")
    }
}

impl Kind for Os {
    type Observed = Observed;
    type Action = Action;
    const TRAITS: Traits = Traits { is_shared_by_slots: true, ..Traits::PLAIN };

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Os(want) = spec else { return wrong_spec() };
        Ok(Self { want: want.clone(), is_discreet: resource.holds_secret() })
    }

    /// What may reboot the device comes last, so that it sees the work that the others have begun.
    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        if pass.conditions.slots.as_ref().is_none_or(|slots| self.is_booted(&slots.record())) {
            return pass.converge_owned(resource, blocker, &self);
        }
        pass.scratch::<Deferred>().borrow_mut().0 = Some((resource.id.clone(), self));
        pass.last_readiness(&resource.id).unwrap_or(Readiness::Ready).max(Readiness::Underway)
    }

    fn end_pass(pass: &mut Pass) {
        let deferred = pass.scratch::<Deferred>().borrow_mut().0.take();
        if let Some((id, os)) = deferred
            && let Some(&resource) = pass.declared.get(&id)
        {
            pass.converge_late(resource, &os);
        }
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let Some(slots) = &pass.conditions.slots else { return Ok(Observed::UnderRoot) };
        let record = slots.record();
        job.version = slots.booted_version(&pass.host.boot);
        let (artifact, image) = match self.image() {
            Ok(found) => found,
            Err(reason) => return Ok(Observed::Unsupported(reason)),
        };
        if let Some(fault) = &pass.conditions.updater_fault {
            return Err(fault.clone().into());
        }
        if record.boot == pass.host.boot && self.is_booted(&record) {
            return Ok(Observed::Booted);
        }
        let Memory { has_stream_failed, going_down } = *job.memory();
        let is_going_down = going_down.is_some_and(|at| uptime() < at + SHUTDOWN);
        let table = match slots.table().ok_or(Unobserved::Pending)? {
            Ok(table) => table,
            Err(_) if is_going_down => return Err(Unobserved::Pending),
            Err(reason) => return slots.updater().lack().map(Observed::Unsupported).ok_or(reason.into()),
        };
        // The updater has answered since the pass began.
        if record.boot != pass.host.boot {
            return Err(Unobserved::Pending);
        }
        job.is_outdated = slots.is_busy();
        let (other, downloads) = (record.content(&table, table.other()), &pass.host.machine.downloads);
        if pass.conditions.image_failure.is_some() {
            job.cause = Cause::Commit;
        }
        let may_stream = self.want.updater.is_none()
            && !self.is_discreet
            && !has_stream_failed
            && downloads.arrived(image.sha256).is_none();
        let is_armed = record
            .update
            .as_ref()
            .is_some_and(|own| own.stage == Stage::Armed && own.image.sha256 == image.sha256);
        Ok(Observed::Other(Box::new(Found {
            booted: job.version.clone(),
            obstacle: pass.conditions.image_failure.clone().or_else(|| pass.host.lack_in_other_slot(true)),
            is_downloaded: downloads.has(artifact),
            stream: artifact
                .download
                .as_ref()
                .filter(|own| may_stream && own.manifest_hash.is_some())
                .map(|own| own.size),
            is_installed: other.is(&image),
            is_armed,
            is_going_down: is_going_down && is_armed,
            // The commit takes effect with the reboot, so a window for either holds it.
            disturbs: pass
                .conditions
                .window(Disturbance::Update)
                .map_or(Disturbance::Reboot, |_| Disturbance::Update),
            wait: Self::wait(pass, other.is_proved),
            can_wait: !pass.conditions.is_single_run
                || pass.findings.unfinished
                || pass.in_background().next().is_some(),
            table,
        })))
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        plan::plan(&self.want.version, observed)
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        let (Observed::Other(found), Some(slots)) = (observed, &pass.conditions.slots) else {
            return wrong_spec();
        };
        let ((artifact, image), machine) = (self.image()?, pass.host.machine.clone());
        let (artifact, table) = (artifact.clone(), found.table.clone());
        let work = match action {
            Action::Download => {
                let (web, is_limited) = (machine.network.options()?, pass.is_data_limited(job));
                let fetch = Fetch { web, is_limited, stays_packed: true, ..Fetch::default() };
                return Ok(machine.downloads.start(artifact, fetch, &pass.host.executor));
            }
            Action::Reboot(_) => return Ok(pass.host.init.reboot()),
            Action::Install => {
                slots.as_install(steps::install(image, table, artifact, Some(machine.downloads)))
            }
            Action::Stream(_) => slots.as_install(steps::install(image, table, artifact, None)),
            Action::Activate(_) => {
                let broken = pass.findings.faults.keys().filter(|id| *id != job.id);
                steps::activate(image, table, broken.map(ToString::to_string).collect())
            }
        };
        Ok(pass.host.executor.act(slots.work(work)))
    }

    fn ended(&self, _: &mut Pass, job: &mut Job, ended: &Ended<Action>) {
        match (ended.action, ended.result) {
            (Action::Stream(_), Err(_)) => job.memory::<Memory>().has_stream_failed = true,
            (Action::Reboot(_), Ok(())) => job.memory::<Memory>().going_down = Some(uptime()),
            _ => {}
        }
    }

    /// The slot is the copy that matters, and the next image needs the room.
    fn maintain(&self, pass: &mut Pass, _: &mut Job, outcome: &Outcome<Observed>) {
        if let Ok((artifact, _)) = self.image()
            && outcome.is_in_sync
            && !pass.conditions.is_fresh_root
        {
            pass.host.machine.downloads.remove(artifact);
        }
    }

    fn retains(resource: &Resource) -> Option<Digest> {
        Some(resource.spec.artifacts()?.for_arch(Machine::arch()).ok()?.sha256)
    }
}
