//! Finding out which slot has booted.

use std::time::Duration;

use trimtab_fleet::status::Sync;

use super::{Course, OsDeployment, Turn};
use crate::{
    engine::{Engine, Findings},
    host::{
        Host,
        os::{SlotTable, image_version, shared_mounts},
        uptime,
    },
    state::slots::{Failure, SlotRecord, Stage},
};

/// How long the first pass of a boot waits to learn which slot that is.
const FIRST_ANSWER: Duration = Duration::from_secs(60);

impl OsDeployment {
    /// Takes in which slot has booted, as far as that can be told.
    pub(super) fn identify(
        &mut self,
        engine: &mut Engine,
        answer: Option<&Result<SlotTable, String>>,
        notes: &mut Findings,
    ) {
        let (record, boot) = (self.record(), engine.host().boot.clone());
        match answer.filter(|_| record.boot != boot) {
            Some(Ok(table)) => self.enter(engine, table, &boot, notes),
            // The older slot may lack the updater. Its records must be right all the same, and the updater has the last word.
            Some(Err(_)) if record.update.is_none() => {
                if let Some(table) = record.guess_table(&image_version()) {
                    self.enter(engine, &table, &record.boot, notes);
                }
            }
            _ => {}
        }
    }

    fn enter(&mut self, engine: &mut Engine, table: &SlotTable, boot: &str, notes: &mut Findings) {
        let (mut record, mounts) = (self.record(), shared_mounts());
        let (folder, failure) = (record.records_folder(), record.failure.clone());
        let is_fresh = record.enter(table, boot, image_version());
        if record.records_folder() != folder {
            self.has_fallen_back = self.record().update.is_none();
            // A disk that a resource mounts is not there yet.
            record.shared.extend(mounts.clone());
            let failed = engine.enter_slot(&record, is_fresh, self.is_live).err();
            notes.warnings.extend(
                failed.map(|error| {
                    format!("some records have not come along from the other slot, since {error}")
                }),
            );
        }
        record.shared = mounts;
        if let Some(Failure { image, reason, .. }) =
            record.failure.as_ref().filter(|_| record.failure != failure)
        {
            tracing::warn!("the OS image {} is rolled back: {reason}", image.version);
        }
        self.change(notes, &|stored| stored.clone_from(&record));
    }

    /// While it is not known which slot has booted.
    pub(super) fn await_answer(
        &mut self,
        record: &SlotRecord,
        answer: Option<&Result<SlotTable, String>>,
        host: &Host,
        turn: &mut Turn,
    ) -> Course {
        if !record.is_known() {
            return Course::Usual;
        }
        // RAUC makes a slot the next one as its install ends, so a power cut at that moment leads there too.
        let is_old_slot = || image_version().is_some_and(|own| record.is_same_system(&Some(own)));
        let update = record.update.clone().filter(|_| self.is_live);
        let update = update.filter(|update| update.stage != Stage::Installing || !is_old_slot());
        let error = answer.and_then(|answer| answer.as_ref().err());
        let patience = if update.is_some() { turn.settings.confirm.get() } else { FIRST_ANSWER };
        let name = self.slots.updater().name();
        let reason = match error {
            Some(error) => format!("{name} does not say which slot has booted: {error}"),
            None => format!("the agent asks {name} which slot has booted"),
        };
        match update {
            _ if error.is_none() || (self.is_live && uptime() < self.began + patience) => {
                turn.notes.sync.note(Sync::Waiting, reason);
                turn.notes.busy = true;
                Course::Wait
            }
            // This may be the new slot, whose image has no updater that works. A reboot leads back without one.
            Some(update) if update.stage == Stage::Leaving => self.leave(update, host, turn),
            Some(_) => {
                self.fail(&reason, turn.notes);
                Course::Wait
            }
            None => {
                turn.notes.warnings.push(reason);
                Course::Usual
            }
        }
    }
}
