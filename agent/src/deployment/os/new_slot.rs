//! A slot that has booted and is not marked good: its trial, and the way back from it.

use std::{sync::Arc, time::Duration};

use trimtab_fleet::{Desired, duration::roughly, spec::Kind, status::Sync, window::Disturbance};

use super::{
    Course, OsDeployment, Sequel, Turn,
    chores::{self, Logs},
    trial::SlotTrial,
    wanted::Wanted,
};
use crate::{
    deployment::trial::{Advice, Contact, Verdict},
    engine::{Engine, Findings},
    host::{Host, os::Mark, uptime},
    state::slots::{SlotRecord, Stage, Update},
};

/// More than declared reboots, a second boot for the link and an update of the agent come to.
const MOST_STARTS: u32 = 8;
/// U-Boot's usual script gives a slot three boots.
const MOST_REBOOTS: u32 = 4;
/// A device that is still up after this long is asked again.
const SHUTDOWN: Duration = Duration::from_secs(600);

impl OsDeployment {
    pub(super) fn is_going_down(&self) -> bool {
        self.going_down.is_some_and(|at| uptime() < at + SHUTDOWN)
    }

    pub(super) fn attend(
        &mut self,
        update: Update,
        wanted: Option<&Wanted>,
        host: &Host,
        turn: &mut Turn,
    ) -> Course {
        if update.stage == Stage::Leaving {
            return self.leave(update, host, turn);
        }
        let Update { image, to, count, baseline, .. } = &update;
        let on_trial = format!("the OS image {} is on trial in slot {to}", image.version);
        let wanted = wanted.filter(|wanted| wanted.artifact.is_some_and(|own| own.sha256 == image.sha256));
        match wanted {
            _ if self.is_going_down() => {
                turn.notes
                    .sync
                    .note(Sync::Waiting, format!("{on_trial}, and boots once more with its files in place"));
                turn.notes.busy = true;
                return Course::Wait;
            }
            Some(_) if !self.record().booted_content().is(image) => {
                self.fail("its slot has been overwritten with another image", turn.notes)
            }
            Some(Wanted { state, .. }) if self.trial.is_some() || *count < MOST_STARTS => {
                if self.trial.as_ref().is_none_or(|trial| trial.state.desired.digest != state.desired.digest)
                {
                    let (count, digest) =
                        (count + u32::from(self.trial.is_none()), Some(state.desired.digest));
                    self.change(turn.notes, &|record| {
                        record.update.iter_mut().for_each(|own| (own.count, own.state) = (count, digest))
                    });
                    self.trial = Some(SlotTrial::new(state, baseline));
                }
                self.trial.iter_mut().for_each(|trial| trial.state = Arc::clone(state));
                turn.conditions.closed.clear();
                let closed =
                    (Disturbance::Reboot, "waits until the bootloader would choose this slot again".into());
                turn.conditions.closed.extend((!self.is_rearmed).then_some(closed));
                (turn.conditions.is_fresh_root, turn.conditions.on_trial) = (true, true);
                return Course::Trial(Arc::clone(state));
            }
            Some(_) => self
                .fail(&format!("the agent has started {count} times before the trial was over"), turn.notes),
            None if turn.latest.is_some() => {
                self.change(turn.notes, &SlotRecord::leave);
                turn.notes.wake_at(uptime());
            }
            // It may yet update itself, or pull the commit again.
            None if uptime() < self.began + turn.settings.confirm.get() => {}
            None => {
                self.fail("its agent cannot read the commit: put a newer agent into the image", turn.notes)
            }
        }
        turn.notes.sync.note(Sync::Waiting, on_trial);
        turn.notes.busy = true;
        Course::Wait
    }

    pub(super) fn fail(&mut self, reason: &str, notes: &mut Findings) {
        tracing::warn!("the OS image is rolled back: {reason}");
        self.change(notes, &|record| record.fail(reason));
        (self.trial, self.going_down, notes.busy) = (None, None, true);
        notes.sync.lead(Sync::Waiting, format!("the OS image is being rolled back: {reason}"));
        notes.wake_at(uptime());
    }

    pub(super) fn leave(&mut self, update: Update, host: &Host, turn: &mut Turn) -> Course {
        let failure = self.record().failure.filter(|_| update.has_failed);
        let reason =
            failure.as_ref().map_or("the newest commit does not ask for it", |failure| &failure.reason);
        let pause = turn.conditions.pause(None).map(|pause| format!("; the device {pause}"));
        let (version, suffix) = (&update.image.version, pause.as_deref().unwrap_or_default());
        turn.notes
            .sync
            .note(Sync::Waiting, format!("the OS image {version} is being rolled back: {reason}{suffix}"));
        self.trial = None;
        self.failure = failure
            .filter(|failure| turn.latest.is_some_and(|latest| failure.state == Some(latest.desired.digest)));
        turn.notes.busy |= self.is_going_down();
        if !self.is_live || !self.is_free() || self.is_going_down() || pause.is_some() {
            return Course::Wait;
        }
        if update.count >= MOST_REBOOTS {
            // The old slot does not boot, so this one is all that the device has.
            self.change(turn.notes, &|record| {
                record.update = None;
                record.contents.entry(update.from.clone()).or_default().is_void = true;
            });
            turn.notes.wake_at(uptime());
        } else {
            self.change(turn.notes, &|record| record.update.iter_mut().for_each(|own| own.count += 1));
            let work = chores::leave(update, self.logs.take());
            self.start(host, work, Sequel::Reboot);
        }
        Course::Wait
    }

    /// Judges the slot by a pass over the state that [`Course::Trial`] gave. `home` is the state of the old slot.
    pub fn judge(
        &mut self,
        home: Option<&Desired>,
        engine: &Engine,
        findings: &mut Findings,
        contact: Option<Contact>,
        hurried: bool,
        is_paused: bool,
    ) -> Advice {
        let (is_free, host) = (self.is_free() && self.is_live, engine.host());
        let Some((trial, update)) = self.trial.as_mut().zip(self.slots.record().update) else {
            return Advice::default();
        };
        findings.sync.add(
            Sync::Waiting,
            format!("the OS image {} is on trial in slot {}", update.image.version, update.to),
        );
        let (verdict, state) = (trial.judge(home, engine, findings, contact, hurried), trial.state.clone());
        let (is_silent, desired) = (trial.is_silent(), &state.desired);
        // The network may have started before the agent wrote its files. Only another boot shows what those do to the link.
        let is_new = !self.slots.record().booted_content().is_proved && !state.bundled;
        let needs_boot = is_new && !update.has_rebooted && trial.has_changed;
        let is_locked = host.is_locked() && uptime() < self.began.saturating_add(desired.settings.lock.get());
        let may_boot = !is_paused && !is_locked && !findings.evidence.is_acting;
        let is_boot_due = needs_boot && (verdict == Verdict::Good || trial.is_long_silent());
        let reason = match verdict {
            _ if !is_free => return Advice::default(),
            Verdict::Good | Verdict::Open { .. } if is_boot_due && may_boot => {
                findings.busy = true;
                self.change(findings, &|record| {
                    record.update.iter_mut().for_each(|own| own.has_rebooted = true)
                });
                self.start(host, chores::mark(update.to, Mark::Active), Sequel::BootAgain);
                return Advice::default();
            }
            Verdict::Good if needs_boot => {
                findings
                    .sync
                    .add(Sync::Waiting, "its second boot waits for a pause or an application's lock".into());
                findings.wake_at(uptime() + Duration::from_secs(2));
                return Advice::default();
            }
            Verdict::Good => {
                findings.busy = true;
                self.start(host, chores::mark(update.to, Mark::Good), Sequel::Pass(state));
                return Advice::default();
            }
            Verdict::Open { wake, ask } => {
                if !self.is_rearmed && findings.evidence.held.iter().any(|id| id.kind() == Kind::Reboot) {
                    self.start(host, chores::mark(update.to, Mark::Active), Sequel::Rearmed);
                }
                findings.busy |= self.chore.is_some() || findings.evidence.changed;
                wake.into_iter()
                    .chain(findings.evidence.changed.then(uptime))
                    .for_each(|at| findings.wake_at(at));
                return Advice { ask, is_silent, ..Advice::default() };
            }
            Verdict::Bad(reason) => reason,
            Verdict::CutOff => {
                format!("the repo has not answered in it for {}", roughly(desired.settings.confirm.get()))
            }
        };
        let services = findings.evidence.ill.keys().filter(|id| id.kind() == Kind::Service).take(2);
        let of = services.chain(Wanted::of(&state).map(|wanted| &wanted.resource.id)).cloned().collect();
        self.logs = desired.settings.logs.then(|| Logs { of, keyring: desired.keyring.clone() });
        self.fail(&reason, findings);
        Advice::default()
    }

    /// The deployment has taken up the state that has passed.
    pub fn end_trial(&mut self, notes: &mut Findings) {
        self.change(notes, &|record| {
            record.prove();
            (record.update, record.failure) = (None, None);
        });
        self.retry_at = None;
    }
}
