//! Which OS slot the device stays in.
//!
//! A commit with a new image is not taken up in the old slot. It has its trial in the new one, while the deployment
//! stands still. So the old slot and its state stay as they were, and going back is one reboot.

mod boot;
mod chores;
mod new_slot;
mod old_slot;
mod status;
mod trial;
mod wanted;

use std::{path::Path, sync::Arc, time::Duration};

use trimtab_fleet::{resource::ResourceId, settings::AgentSettings, status::Health};

use self::{
    chores::Logs,
    trial::SlotTrial,
    wanted::{Overlay, Wanted},
};
use crate::{
    engine::{Conditions, Engine, Findings},
    host::{
        Host,
        os::{Updater, image_version},
        task::{LOST, Progress, Task},
        uptime,
    },
    state::{
        in_force::InForce,
        slots::{Failure, SlotRecord, Slots, Stage, Work},
    },
};

/// While nothing is going on, the updater is asked once in this many intervals.
const INTERVALS: u32 = 10;

pub struct OsDeployment {
    slots: Slots,
    is_live: bool,
    began: Duration,
    chore: Option<(Task<Result<(), String>>, Sequel)>,
    /// When the last chore ended, and what went wrong in it.
    last_chore: (Duration, Option<String>),
    trial: Option<SlotTrial>,
    /// The commit's updater that does not work, why, and since which uptime.
    refused: Option<(Updater, String, Duration)>,
    /// This boot is in another slot than the last, and not by the agent's choice.
    has_fallen_back: bool,
    /// The bootloader would boot the slot on trial once more.
    is_rearmed: bool,
    /// When the device was told to reboot.
    going_down: Option<Duration>,
    /// Those to keep of a slot that has failed.
    logs: Option<Logs>,
    retry_at: Option<Duration>,
    /// What keeps the newest commit's image from being tried now.
    failure: Option<Failure>,
    overlay: Overlay,
}

/// What follows a chore.
enum Sequel {
    Nothing,
    Tried(Box<Updater>),
    Return,
    Rearmed,
    /// Only if the chore has worked.
    BootAgain,
    Reboot,
    Pass(Arc<InForce>),
}

/// What the turn does.
pub enum Course {
    Usual,
    /// No pass, since it is not known which system that would change, or the system is about to go.
    Wait,
    Trial(Arc<InForce>),
    /// The slot is marked good. The deployment must take the state up, and then call [`OsDeployment::end_trial`].
    Passed {
        state: Arc<InForce>,
        is_judged: bool,
    },
}

/// What a turn gives to work with.
pub struct Turn<'a> {
    pub latest: Option<&'a Arc<InForce>>,
    pub settings: &'a AgentSettings,
    pub conditions: &'a mut Conditions,
    pub notes: &'a mut Findings,
}

impl OsDeployment {
    pub fn open(state_dir: &Path, is_live: bool) -> Self {
        Self {
            slots: Slots::open(state_dir, is_live),
            is_live,
            began: uptime(),
            chore: None,
            last_chore: Default::default(),
            trial: None,
            refused: None,
            has_fallen_back: false,
            is_rearmed: false,
            going_down: None,
            logs: None,
            retry_at: None,
            failure: None,
            overlay: Overlay::default(),
        }
    }

    pub fn record(&self) -> SlotRecord {
        self.slots.record()
    }

    fn change(&self, notes: &mut Findings, change: &dyn Fn(&mut SlotRecord)) {
        let failed = self.slots.change(change).err();
        notes.warnings.extend(
            failed.map(|error| format!("the state of the OS slots is kept only in memory, since {error}")),
        );
    }

    fn start(&mut self, host: &Host, work: Work, sequel: Sequel) {
        self.chore = Some((host.executor.spawn(self.slots.work(work)), sequel));
    }

    fn is_free(&self) -> bool {
        self.chore.is_none() && !self.slots.is_busy()
    }

    /// Call it before each pass. It adds what the slots ask of that pass.
    pub fn course(&mut self, engine: &mut Engine, turn: &mut Turn) -> Course {
        let wanted = turn.latest.and_then(Wanted::of);
        let is_managed = wanted.is_some() || self.record().is_known();
        if !is_managed || engine.host().root.prefix().is_some() || !engine.host().init.can_reboot() {
            return Course::Usual;
        }
        let course = self
            .collect(engine.host(), turn.notes)
            .unwrap_or_else(|| self.decide(engine, wanted.as_ref(), turn));
        turn.conditions.slots = Some(self.slots.clone());
        turn.conditions.needs_no_link = !self.is_live || turn.latest.is_some_and(|latest| latest.bundled);
        turn.notes.busy |= self.chore.is_some();
        if matches!(course, Course::Wait) {
            let reason = match self.is_going_down() {
                true => "the device is rebooting for its OS image",
                false => "the agent has not looked at this system",
            };
            turn.notes.health.note(Health::Progressing, reason.into());
            let id = wanted.map(|wanted| wanted.resource.id.to_string());
            turn.notes.versions.extend(id.zip(self.slots.booted_version(&engine.host().boot)));
        }
        course
    }

    /// Takes in a chore that has ended.
    fn collect(&mut self, host: &Host, notes: &mut Findings) -> Option<Course> {
        let result = match self.chore.as_mut()?.0.progress() {
            Progress::Running => return None,
            Progress::Ended(result) => result,
            Progress::Lost => Err(LOST.into()),
        };
        self.last_chore = (uptime(), result.clone().err());
        match (self.chore.take()?.1, result) {
            (Sequel::Nothing, _) | (Sequel::Return, Err(_)) => {}
            (Sequel::Tried(updater), _) => {
                self.refused = self.last_chore.1.take().map(|error| (*updater, error, uptime()))
            }
            (Sequel::Rearmed, Ok(())) => self.is_rearmed = true,
            (Sequel::BootAgain | Sequel::Return, Ok(())) | (Sequel::Reboot, _) => {
                notes.action("reboot", &"device", Ok(()));
                host.init.reboot().detach();
                self.going_down = Some(uptime());
            }
            (Sequel::Pass(state), Ok(())) => {
                notes.action("mark-good", &format!("slot:{}", self.record().booted), Ok(()));
                return Some(Course::Passed { state, is_judged: !self.trial.take()?.is_one_way });
            }
            (_, Err(error)) => self.fail(&format!("its slot cannot be marked: {error}"), notes),
        }
        None
    }

    fn decide(&mut self, engine: &mut Engine, wanted: Option<&Wanted>, turn: &mut Turn) -> Course {
        self.follow_updater(wanted, engine.host(), turn);
        let answer = self.slots.table();
        self.identify(engine, answer.as_ref(), turn.notes);
        let (record, host) = (self.record(), engine.host());
        let has_entered = record.boot == host.boot;
        let course = match record.update.clone() {
            _ if !has_entered => self.await_answer(&record, answer.as_ref(), host, turn),
            Some(update) if matches!(update.stage, Stage::OnTrial | Stage::Leaving) => {
                self.attend(update, wanted, host, turn)
            }
            _ => self.stay(&record, answer.as_ref(), wanted, host, turn),
        };
        let period = match answer {
            None => Duration::ZERO,
            Some(Err(_)) if matches!(course, Course::Wait) => Duration::from_secs(2),
            Some(Err(_)) => turn.settings.interval.get(),
            Some(Ok(_)) => turn.settings.interval.get().saturating_mul(INTERVALS),
        };
        let due = self.last_chore.0.saturating_add(period);
        if self.is_free() && uptime() >= due {
            self.start(host, chores::ask(), Sequel::Nothing);
        } else if matches!(course, Course::Wait) {
            turn.notes.wake_at(uptime() + Duration::from_secs(2));
        }
        course
    }

    /// An updater that does not work would keep every boot from being marked good, so the last one stays until the next has been tried.
    fn follow_updater(&mut self, wanted: Option<&Wanted>, host: &Host, turn: &mut Turn) {
        let record = self.record();
        // Both slots of an update are driven alike.
        let Some(wanted) =
            wanted.filter(|wanted| wanted.os.updater != record.updater && record.update.is_none())
        else {
            return;
        };
        let new = Updater(wanted.os.updater.clone());
        if !record.is_known() {
            return self.change(turn.notes, &|record| record.updater.clone_from(&new.0));
        }
        let refused = self.refused.as_ref().filter(|(updater, ..)| updater.0 == new.0);
        turn.conditions.updater_fault = refused.map(|(_, error, _)| error.clone());
        let is_due = refused.is_none_or(|(.., at)| uptime() >= *at + turn.settings.interval.get());
        if self.is_live && self.is_free() && is_due && wanted.artifact.is_some() {
            self.start(host, chores::try_updater(new.clone()), Sequel::Tried(Box::new(new)));
        }
    }

    /// The resource that `latest` has to wait for, if it needs an image that the device can get and has not booted.
    pub fn awaited<'a>(&self, latest: &'a Arc<InForce>, conditions: &Conditions) -> Option<&'a ResourceId> {
        let wanted = conditions.slots.as_ref().and_then(|_| Wanted::of(latest))?;
        let record = self.record();
        let can_update = match self.slots.table() {
            Some(Err(_)) => record.is_known() && self.slots.updater().lack().is_none(),
            None | Some(Ok(_)) => true,
        };
        (can_update && !record.booted_content().is(&wanted.image()?)).then_some(&wanted.resource.id)
    }

    /// `home`, with the OS of `latest`.
    pub fn over(&mut self, home: Arc<InForce>, latest: &Arc<InForce>) -> Arc<InForce> {
        self.overlay.over(home, latest)
    }

    /// Someone has asked for another try.
    pub fn resume(&mut self, notes: &mut Findings) {
        self.change(notes, &|record| drop(record.failure.take_if(|_| record.update.is_none())));
        self.retry_at = None;
    }

    /// `latest`, if the system that runs is on trial with it. That holds across its second boot, when no pass says so.
    pub fn tried_state(&self, latest: Option<&Arc<InForce>>) -> Option<Arc<InForce>> {
        let (record, image) = (self.record(), Wanted::of(latest?)?.image()?);
        let update = record.update.as_ref().filter(|update| update.stage == Stage::OnTrial)?;
        latest
            .filter(|_| update.image.sha256 == image.sha256 && record.is_same_system(&image_version()))
            .cloned()
    }

    /// Whether the next boot is a step of an update. Those have limits of their own.
    pub fn expects_reboot(&self) -> bool {
        self.is_going_down() || self.record().stage() == Some(Stage::Armed)
    }

    pub fn is_on_trial(&self) -> bool {
        self.trial.is_some()
    }
}
