//! What the status says of the slots.

use std::sync::Arc;

use trimtab_fleet::{
    Digest,
    status::{Slot, Status},
    text::short_commit,
};

use super::{OsDeployment, wanted::Wanted};
use crate::{
    deployment::trial::RETRIES,
    host::{Host, download::Downloads, os::SlotTable},
    state::{
        in_force::InForce,
        slots::{Failure, SlotRecord, Stage},
    },
};

/// Each change of a download's progress is a report, so it moves in steps.
const STEP_BYTES: u64 = 1_000_000;

impl OsDeployment {
    /// The state that has gone back with its image.
    pub fn rejected(&self, latest: Option<&InForce>) -> Option<Digest> {
        Some(latest.filter(|_| self.failure.is_some())?.desired.digest)
    }

    /// What the `sync` axis should say once the device is back in the old slot.
    pub fn sentence(&self, latest: &InForce) -> Option<String> {
        let Failure { image, reason, tries, .. } = self.failure.as_ref()?;
        let end =
            if *tries > RETRIES.len() { "; it is tried again only on `trimtab-agent resume`" } else { "" };
        Some(format!(
            "the OS image {} of commit {} was rolled back: {reason}{end}",
            image.version,
            short_commit(&latest.commit)
        ))
    }

    pub fn show(&self, status: &mut Status, latest: Option<&Arc<InForce>>, host: &Host) {
        let Some(Ok(table)) = self.slots.table() else { return };
        let record = self.record();
        let is_ahead =
            |wanted: &Wanted| wanted.image().is_some_and(|image| !record.booted_content().is(&image));
        let wanted = latest.and_then(Wanted::of).filter(|wanted| self.failure.is_none() && is_ahead(wanted));
        status.slots =
            slots(&record, &table, wanted.as_ref(), self.slots.is_installing(), &host.machine.downloads);
        for (id, lines) in self.failure.iter().flat_map(|failure| &failure.logs) {
            status.logs.entry(id.clone()).or_insert_with(|| lines.clone());
        }
    }
}

/// `wanted` is `None` unless the device is on its way to that image.
fn slots(
    record: &SlotRecord,
    table: &SlotTable,
    wanted: Option<&Wanted>,
    is_installing: bool,
    downloads: &Downloads,
) -> Vec<Slot> {
    let (image, stage) = (wanted.and_then(Wanted::image), record.stage());
    let failed = record.failure.as_ref().map(|failure| failure.image.sha256);
    let describe = |name: &String| {
        let content = record.content(table, name);
        let mut slot = Slot { name: name.clone(), version: content.version.clone(), ..Slot::default() };
        let arrived =
            image.as_ref().and_then(|image| downloads.arrived(image.sha256)).filter(|bytes| *bytes > 0);
        let state = match (*name == table.booted, stage) {
            (true, Some(Stage::OnTrial)) => "on-trial",
            (true, Some(Stage::Leaving)) if content.is_void => "failed",
            (true, _) => {
                slot.version = record.booted_content().version;
                "booted"
            }
            (false, Some(Stage::Installing)) => {
                slot.version = record.update.as_ref().map(|update| update.image.version.clone());
                "installing"
            }
            (false, _) if image.as_ref().is_some_and(|image| content.is(image)) => "ready",
            (false, _) if is_installing && image.is_some() => {
                slot.version = image.as_ref().map(|image| image.version.clone());
                "installing"
            }
            (false, _) if arrived.is_some() => {
                slot.version = image.as_ref().map(|image| image.version.clone());
                slot.arrived_bytes = arrived.map(|bytes| bytes - bytes % STEP_BYTES);
                slot.total_bytes = wanted.and_then(|wanted| Some(wanted.artifact?.download.as_ref()?.size));
                "downloading"
            }
            (false, _) if content.is_doubtful => {
                slot.version = None;
                "spare"
            }
            (false, _) if content.sha256.is_some() && (content.is_void || content.sha256 == failed) => {
                "failed"
            }
            (false, _)
                if content.is_void || (content.version.is_none() && table.info(name).good == Some(false)) =>
            {
                "empty"
            }
            (false, _) => "spare",
        };
        Slot { state: state.into(), ..slot }
    };
    table.slots.keys().map(describe).collect()
}
