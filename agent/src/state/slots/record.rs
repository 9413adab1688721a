//! What each slot holds, and how far an update of the OS has come. Its changes are pure.
//!
//! The agent in the other slot reads it too, and may be years older. So it may only gain fields that have a default.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, spec::os::Commands};

use crate::host::os::{SlotInfo, SlotTable, is_shared};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SlotRecord {
    /// As a commit last declared it, since each boot has to be marked good even if no commit declares an OS any more.
    pub updater: Option<Commands>,
    /// The slot in which the agent first ran. Empty until an updater has answered.
    pub first: String,
    /// The slot that was booted in `boot`.
    pub booted: String,
    pub boot: String,
    /// That boot has been marked good.
    pub is_marked: bool,
    /// A commit has enforced an image, so it is the agent that marks each boot good.
    pub is_enforced: bool,
    /// The mount points that both slots share.
    pub shared: BTreeSet<String>,
    pub contents: BTreeMap<String, Content>,
    pub update: Option<Update>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    pub version: Option<String>,
    /// `None` if another than the agent has installed it.
    pub sha256: Option<Digest>,
    /// The updater's. With another, the rest is about an image that has been overwritten.
    pub stamp: Option<String>,
    /// What its os-release said when it was last booted.
    pub own_version: Option<String>,
    /// Another updater has had charge of it, so what this one says of it may be out of date.
    pub is_doubtful: bool,
    /// The agent has run in it, so its records are about this image.
    pub is_used: bool,
    /// It has been marked good.
    pub is_proved: bool,
    /// It is half written or has failed, and must be installed again before it boots.
    pub is_void: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub version: String,
    pub sha256: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub image: Image,
    pub from: String,
    pub to: String,
    pub stage: Stage,
    /// The resources that were broken before, and are not held against the image.
    pub baseline: Vec<String>,
    /// The desired state that is tried with it.
    pub state: Option<Digest>,
    /// How often the agent has started in the trial, or has rebooted in order to leave.
    pub count: u32,
    /// The device has booted it a second time, for the sake of the link.
    pub has_rebooted: bool,
    /// The record's `failure` is why the device leaves.
    pub has_failed: bool,
    /// It only undoes the bootloader's choice of an older slot, and needs no trial.
    pub is_return: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Installing,
    /// The bootloader may have been told.
    Activating,
    /// The next boot is the new slot's.
    Armed,
    OnTrial,
    /// The device is on its way back to the old slot.
    Leaving,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub image: Image,
    /// The desired state that failed with it. `None` if the image did not get that far, so that no other state can help.
    pub state: Option<Digest>,
    pub reason: String,
    pub logs: BTreeMap<String, Vec<String>>,
    pub tries: usize,
}

impl Update {
    pub fn new(image: Image, table: &SlotTable, stage: Stage) -> Self {
        let (from, to) = (table.booted.clone(), table.other().into());
        Self {
            image,
            from,
            to,
            stage,
            baseline: Vec::new(),
            state: None,
            count: 0,
            has_rebooted: false,
            has_failed: false,
            is_return: false,
        }
    }
}

impl Content {
    /// An image that another has installed is known only by its version.
    pub fn is(&self, image: &Image) -> bool {
        let has_version = || self.version.as_ref() == Some(&image.version);
        !self.is_void
            && !self.is_doubtful
            && self.sha256.map_or_else(has_version, |sha256| sha256 == image.sha256)
    }
}

impl Failure {
    pub fn is_of(&self, image: &Image, state: Option<Digest>) -> bool {
        self.image.sha256 == image.sha256 && self.state.zip(state).is_none_or(|(own, other)| own == other)
    }
}

impl SlotRecord {
    pub fn is_known(&self) -> bool {
        !self.first.is_empty()
    }

    pub fn stage(&self) -> Option<Stage> {
        self.update.as_ref().map(|update| update.stage)
    }

    /// Where the records of ownership are, below `state_dir`. The first slot keeps the place that every agent knows.
    pub fn records_folder(&self) -> PathBuf {
        if self.booted == self.first { "owned" } else { "owned-second" }.into()
    }

    pub fn shares(&self, path: &str) -> bool {
        is_shared(path, &self.shared)
    }

    pub fn booted_content(&self) -> Content {
        self.contents.get(&self.booted).cloned().unwrap_or_default()
    }

    /// Whether a system that calls itself `own_version` can be the one in the slot that was booted last.
    pub fn is_same_system(&self, own_version: &Option<String>) -> bool {
        self.booted_content().own_version == *own_version
    }

    /// What an updater would say, if the system calls itself as the one in the other slot did, and not as the last one.
    pub fn guess_table(&self, own_version: &Option<String>) -> Option<SlotTable> {
        let is_meant =
            |own: &Content| *own_version == *if own.is_used { &own.own_version } else { &own.version };
        let (booted, _) = self.contents.iter().find(|(_, own)| own_version.is_some() && is_meant(own))?;
        let slots = self.contents.keys().map(|name| (name.clone(), SlotInfo::default()));
        (!self.is_same_system(own_version)).then(|| SlotTable {
            booted: booted.clone(),
            next: None,
            slots: slots.collect(),
        })
    }

    /// What `slot` holds now, going by the record where the updater does not contradict it.
    pub fn content(&self, table: &SlotTable, slot: &str) -> Content {
        let info = table.info(slot);
        let is_same = |known: &&Content| info.stamp.is_none() || info.stamp == known.stamp;
        let known = self.contents.get(slot).filter(is_same).cloned();
        let known = known.unwrap_or(Content { stamp: info.stamp, ..Content::default() });
        Content {
            version: known.version.clone().filter(|_| known.is_used).or(info.version).or(known.version),
            ..known
        }
    }

    /// Takes in which slot has booted. Returns whether its root file system is one that the agent has not run in.
    pub fn enter(&mut self, table: &SlotTable, boot: &str, own_version: Option<String>) -> bool {
        let (mut content, info) = (self.content(table, &table.booted), table.info(&table.booted));
        let is_overwritten = content.is_used && content.own_version != own_version;
        if is_overwritten || content.is_doubtful {
            let (is_used, version) = (content.is_used && !is_overwritten, own_version.clone());
            content = Content { version, is_used, stamp: info.stamp, ..Content::default() };
        } else {
            content.version = info.version.or(own_version.clone()).or(content.version);
        }
        let is_fresh = self.is_known() && self.booted != table.booted && !content.is_used;
        self.contents.insert(table.booted.clone(), Content { own_version, is_used: true, ..content });
        if !self.is_known() {
            self.first.clone_from(&table.booted);
        }
        (self.booted, self.boot, self.is_marked) = (table.booted.clone(), boot.into(), false);
        self.update.take_if(|update| update.is_return && update.to == table.booted);
        let Some(update) = &mut self.update else {
            self.leave_if_void(table);
            return is_fresh;
        };
        if update.to == table.booted {
            update.stage = match update.stage {
                Stage::Activating | Stage::Armed | Stage::OnTrial => Stage::OnTrial,
                // Nobody has checked what the slot holds.
                Stage::Installing | Stage::Leaving => Stage::Leaving,
            };
            return is_fresh;
        }
        match update.stage {
            Stage::Armed => self.fail("the bootloader came back before the agent had started in it: the image does not boot, or the power was cut"),
            Stage::OnTrial => self.fail("the device went down in the trial: the system crashed, or the power was cut"),
            Stage::Installing | Stage::Activating | Stage::Leaving => {}
        }
        self.update = None;
        is_fresh
    }

    /// A power cut before the old slot was marked good again can make the bootloader go back to one that has failed.
    fn leave_if_void(&mut self, table: &SlotTable) {
        let (own, other) = (self.booted_content(), self.content(table, table.other()));
        let image = own.version.zip(own.sha256).map(|(version, sha256)| Image { version, sha256 });
        self.update =
            image.filter(|_| own.is_void && other.is_proved && !other.is_void).map(|image| Update {
                from: table.other().into(),
                to: table.booted.clone(),
                has_failed: self.failure.as_ref().is_some_and(|failure| failure.is_of(&image, None)),
                ..Update::new(image, table, Stage::Leaving)
            });
    }

    /// Goes on with another updater, whose names for the slots may differ. `table` is from that one.
    pub fn change_updater(&mut self, updater: Option<Commands>, table: &SlotTable) {
        let last =
            if table.slots.contains_key(&self.booted) { self.booted.clone() } else { table.booted.clone() };
        let own = self.contents.remove(&self.booted).unwrap_or_default();
        let other = std::mem::take(&mut self.contents).into_values().next().unwrap_or_default();
        let is_in_first = self.first == self.booted;
        for (name, info) in &table.slots {
            let is_last = *name == last;
            let content = if is_last { own.clone() } else { Content { is_doubtful: true, ..other.clone() } };
            self.contents.insert(name.clone(), Content { stamp: info.stamp.clone(), ..content });
            if is_last == is_in_first {
                self.first.clone_from(name);
            }
        }
        (self.updater, self.booted) = (updater, last);
    }

    /// Holds `reason` against the update, and sets out for the old slot.
    pub fn fail(&mut self, reason: &str) {
        let Some(Update { image, to, state, .. }) = self.update.clone() else { return };
        let earlier = self.failure.take().filter(|earlier| earlier.is_of(&image, state));
        let tries = earlier.map_or(0, |earlier| earlier.tries).saturating_add(1);
        // What has worked before may have met a power cut, and is worth one more boot before a download.
        let content = self.contents.entry(to).or_default();
        content.is_void = !content.is_proved || tries > 1;
        self.failure = Some(Failure { image, state, reason: reason.into(), logs: BTreeMap::new(), tries });
        self.update.iter_mut().for_each(|update| update.has_failed = true);
        self.leave();
    }

    pub fn leave(&mut self) {
        self.update.iter_mut().for_each(|update| (update.stage, update.count) = (Stage::Leaving, 0));
    }

    /// The booted slot has been marked good.
    pub fn prove(&mut self) {
        let content = self.contents.entry(self.booted.clone()).or_default();
        (content.is_proved, content.is_void, self.is_marked) = (true, false, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(booted: &str) -> SlotTable {
        let slots = ["a", "b"].map(|name| (name.to_owned(), SlotInfo::default()));
        SlotTable { booted: booted.into(), next: None, slots: slots.into() }
    }

    fn image(version: &str) -> Image {
        Image { version: version.into(), sha256: Digest::of(version.as_bytes()) }
    }

    fn updating(stage: Stage) -> SlotRecord {
        let mut record = SlotRecord::default();
        record.enter(&table("a"), "1", Some("1".into()));
        SlotRecord { update: Some(Update::new(image("2"), &table("a"), stage)), ..record }
    }

    #[test]
    fn a_boot_at_any_stage_leads_where_the_table_says() {
        use Stage::*;
        for (stage, in_new_slot, is_blamed_in_old_slot) in [
            (Installing, Leaving, false),
            (Activating, OnTrial, false),
            (Armed, OnTrial, true),
            (OnTrial, OnTrial, true),
            (Leaving, Leaving, false),
        ] {
            let (mut new, mut old) = (updating(stage), updating(stage));
            assert_eq!((new.enter(&table("b"), "2", None), old.enter(&table("a"), "2", None)), (true, false));
            assert_eq!((new.stage(), new.failure.is_some()), (Some(in_new_slot), false), "{stage:?}");
            assert_eq!((old.stage(), old.failure.is_some()), (None, is_blamed_in_old_slot), "{stage:?}");
            assert_eq!(
                [old, new].map(|own| own.records_folder()),
                ["owned", "owned-second"].map(PathBuf::from)
            );
        }
    }

    #[test]
    fn a_failed_slot_that_boots_again_is_left_again_with_or_without_an_updater() {
        let mut record = updating(Stage::Armed);
        record.prove();
        let Image { version, sha256 } = image("2");
        let installed = Content { version: Some(version), sha256: Some(sha256), ..Content::default() };
        record.contents.insert("b".into(), installed);
        record.enter(&table("a"), "2", Some("1".into()));
        let guess = |version: &str| record.guess_table(&Some(version.into()));
        assert_eq!(["1", "2", "3"].map(guess), [None, Some(table("b")), None]);

        let mut stuck = record.clone();
        record.enter(&table("b"), "3", Some("2".into()));
        let Update { from, to, stage, has_failed, .. } = record.update.unwrap();
        assert_eq!((&*from, &*to, stage, has_failed), ("a", "b", Stage::Leaving, true));
        stuck.contents.get_mut("a").unwrap().is_void = true;
        stuck.enter(&table("b"), "3", Some("2".into()));
        assert_eq!(stuck.update, None);
    }

    #[test]
    fn a_slot_that_another_has_overwritten_is_known_only_by_its_new_version() {
        let (mut record, mut table) = (updating(Stage::Armed), table("a"));
        let (sha256, stamp) = (Some(image("2").sha256), Some("first".to_owned()));
        record.contents.insert("b".into(), Content { sha256, stamp, is_used: true, ..Content::default() });
        assert!(record.content(&table, "b").is(&image("2")));
        let (version, stamp) = (Some("3".into()), Some("second".into()));
        table.slots.insert("b".into(), SlotInfo { version, stamp, ..SlotInfo::default() });
        let content = record.content(&table, "b");
        assert_eq!((content.is(&image("2")), content.is(&image("3")), content.is_used), (false, true, false));
    }

    #[test]
    fn a_slot_whose_own_version_has_changed_is_a_fresh_one() {
        let mut record = updating(Stage::Armed);
        record.contents.get_mut("a").unwrap().sha256 = Some(image("1").sha256);
        record.enter(&table("b"), "2", None);
        assert!(record.enter(&table("a"), "3", Some("7".into())));
        assert_eq!(["1", "7"].map(|version| record.booted_content().is(&image(version))), [false, true]);
    }

    #[test]
    fn a_format_1_record_still_opens() {
        let file = "../tests/fixtures/format-1-slots/slots.json";
        let file = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        let record: SlotRecord = trimtab_sys::record::read(&file).unwrap().unwrap();
        assert_eq!((record.stage(), &*record.booted), (Some(Stage::Leaving), "rootfs.1"));
        assert!(record.failure.unwrap().logs.contains_key("os:base"));
    }

    #[test]
    fn an_image_that_never_started_is_not_tried_anew_for_another_state() {
        let (mut record, [one, other]) =
            (updating(Stage::Armed), [b"1", b"2"].map(|text| Some(Digest::of(text))));
        record.fail("no start");
        assert!(record.failure.as_ref().unwrap().is_of(&image("2"), other));
        record.update.as_mut().unwrap().state = one;
        record.fail("a broken service");
        let failure = record.failure.unwrap();
        assert_eq!(
            (failure.tries, failure.is_of(&image("2"), one), failure.is_of(&image("2"), other)),
            (2, true, false)
        );
    }
}
