//! Writing the other slot, and telling the bootloader of it. Each step is on record before it begins.

use trimtab_fleet::spec::artifact::Artifact;

use crate::{
    host::{
        data::ByProgram,
        download::Downloads,
        os::{Mark, SlotTable, Updater, shared_mounts},
    },
    state::slots::{Content, Image, Slots, Stage, Update, Work},
};

/// Without `downloads`, RAUC streams the image.
pub fn install(image: Image, before: SlotTable, artifact: Artifact, downloads: Option<Downloads>) -> Work {
    Box::new(move |slots, updater| {
        let pin =
            artifact.download.as_ref().and_then(|own| own.manifest_hash).filter(|_| downloads.is_none());
        let _counted = pin.map(|_| ByProgram::begin());
        let unpinned =
            || format!("the bundle from {} does not have the `manifest_hash` of the commit", artifact.host());
        let source = match downloads {
            Some(downloads) => downloads.verified(&artifact)?.to_string_lossy().into_owned(),
            None if updater.manifest_hash(&artifact.url)? == pin => artifact.url.clone(),
            None => return Err(unpinned()),
        };
        let (slot, earlier) = (before.other(), slots.record().content(&before, before.other()));
        slots.change(&|record| {
            record.contents.insert(
                slot.into(),
                Content { is_void: true, stamp: earlier.stamp.clone(), ..Content::default() },
            );
            record.update = Some(Update::new(image.clone(), &before, Stage::Installing));
        })?;
        let installed = updater.install(slot, &source);
        let (was, now) = (before.info(slot), updater.table()?.info(slot));
        // The host may have had another bundle ready for the second request.
        let installed =
            installed.and(if pin.is_none() || now.manifest_hash == pin { Ok(()) } else { Err(unpinned()) });
        let content = match installed {
            Ok(()) => Content {
                version: Some(image.version),
                sha256: Some(image.sha256),
                stamp: now.stamp,
                ..Content::default()
            },
            // An updater takes a slot from the bootloader before it writes to it.
            Err(_) if now == was && (now.stamp.is_some() || now.good == Some(true)) => earlier,
            Err(_) => Content { is_void: true, stamp: now.stamp, ..Content::default() },
        };
        // RAUC has made the slot the active one. It must not boot before its time.
        let disarmed = disarm(updater);
        slots.change(&|record| {
            record.contents.insert(slot.into(), content.clone());
            record.update.take_if(|_| disarmed.is_ok());
        })?;
        installed.and(disarmed)
    })
}

fn disarm(updater: &Updater) -> Result<(), String> {
    let table = updater.table()?;
    if table.next.as_ref() == Some(&table.booted) { Ok(()) } else { updater.keep(&table.booted) }
}

/// `baseline` is what is broken now.
pub fn activate(image: Image, table: SlotTable, baseline: Vec<String>) -> Work {
    Box::new(move |slots: &Slots, updater| {
        let update = Update { baseline, ..Update::new(image, &table, Stage::Activating) };
        let (shared, content) = (shared_mounts(), slots.record().content(&table, &update.to));
        slots.change(&|record| {
            record
                .contents
                .insert(update.to.clone(), Content { sha256: Some(update.image.sha256), ..content.clone() });
            (record.update, record.shared) = (Some(update.clone()), shared.clone());
        })?;
        updater.mark(&update.to, Mark::Active)?;
        slots.change(&|record| record.update = Some(Update { stage: Stage::Armed, ..update.clone() }))
    })
}
