//! A slot that is not on trial: keeping it the one to boot, and choosing when a failed image gets another try.

use trimtab_fleet::status::Sync;

use super::{Course, OsDeployment, Sequel, Turn, chores, wanted::Wanted};
use crate::{
    deployment::trial::RETRIES,
    host::{Host, os::SlotTable, uptime},
    state::slots::{SlotRecord, Stage, Update},
};

const RETURNING: &str = "the bootloader has chosen the older slot, so the device boots the newer one again";

impl OsDeployment {
    pub(super) fn stay(
        &mut self,
        record: &SlotRecord,
        answer: Option<&Result<SlotTable, String>>,
        wanted: Option<&Wanted>,
        host: &Host,
        turn: &mut Turn,
    ) -> Course {
        let image = wanted.and_then(Wanted::image);
        let is_booted = image.as_ref().is_some_and(|image| record.booted_content().is(image));
        self.change(turn.notes, &|record| record.is_enforced |= image.is_some());
        // From now on, another hash under the same version is another image.
        if let Some(image) = image.as_ref().filter(|_| is_booted) {
            self.change(turn.notes, &|record| {
                record.contents.entry(record.booted.clone()).or_default().sha256 = Some(image.sha256)
            });
        }
        if let Some((image, own)) = image.as_ref().zip(record.booted_content().version).filter(|_| is_booted)
            && own != image.version
        {
            turn.notes.warnings.push(format!(
                "the OS image calls itself version {own}, and not {}: correct `version`, or `sha256` if another image is meant",
                image.version
            ));
        }
        let state = turn.latest.map(|latest| latest.desired.digest);
        let failure =
            record.failure.clone().filter(|own| image.as_ref().is_some_and(|image| own.is_of(image, state)));
        if let Some(failure) = failure.as_ref().filter(|_| is_booted) {
            turn.notes
                .warnings
                .push(format!("the device could not leave an OS image that has failed: {}", failure.reason));
        }
        self.failure = failure.filter(|_| !is_booted && record.update.is_none()).filter(|failure| {
            let Some(wait) = RETRIES.get(failure.tries.saturating_sub(1)) else { return true };
            let at = *self.retry_at.get_or_insert_with(|| uptime() + turn.settings.confirm.get() * *wait);
            (uptime() < at).then(|| turn.notes.wake_at(at)).is_some()
        });
        turn.conditions.image_failure = self.failure.as_ref().map(|failure| failure.reason.clone());

        if self.is_going_down() || matches!(self.chore, Some((_, Sequel::Return))) {
            turn.notes.sync.note(Sync::Waiting, RETURNING.into());
            turn.notes.busy = true;
            return Course::Wait;
        }
        let is_on_its_way = record.update.as_ref().is_some_and(|own| {
            own.stage == Stage::Armed && image.as_ref().is_some_and(|image| image.sha256 == own.image.sha256)
        });
        let is_paused = turn.conditions.pause(wanted.map(|wanted| &wanted.resource.id)).is_some();
        let overrules = record.update.is_some() || (image.is_some() && !is_paused);
        let Some(Ok(table)) =
            answer.filter(|_| self.is_live && (record.is_enforced || image.is_some()) && !is_on_its_way)
        else {
            return Course::Usual;
        };
        let is_astray = table.next.as_ref().is_some_and(|next| *next != table.booted)
            || table.info(&table.booted).good == Some(false);
        let is_unmarked = !record.is_marked || record.update.is_some();
        let (ended, error) = self.last_chore.clone();
        if is_unmarked || (is_astray && overrules) {
            let fault = error.map(|error| format!("the booted slot cannot be marked good: {error}"));
            if self.is_free()
                && ((is_unmarked && fault.is_none()) || uptime() >= ended + turn.settings.interval.get())
            {
                self.start(host, chores::keep_booted(overrules), Sequel::Nothing);
            }
            turn.notes.warnings.extend(fault.clone());
            self.has_fallen_back &= fault.is_none();
            turn.conditions.updater_fault = turn.conditions.updater_fault.take().or(fault);
        }

        // The roles are for the other slot, and the device has only just booted, so it does not wait for a window.
        let other = record.content(table, table.other());
        let image = image.filter(|image| other.is_proved && other.is(image) && !is_booted && !is_paused);
        let Some(image) = image.filter(|_| self.has_fallen_back && self.failure.is_none()) else {
            self.has_fallen_back = false;
            return Course::Usual;
        };
        if self.is_free() && !is_unmarked {
            self.has_fallen_back = false;
            self.start(host, chores::return_to(Update::new(image, table, Stage::Armed)), Sequel::Return);
        }
        turn.notes.sync.note(Sync::Waiting, RETURNING.into());
        Course::Wait
    }
}
