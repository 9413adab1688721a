//! The two OS slots: the agent's record of them, and what the updater last said. The loop and its tasks share one.

mod record;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use trimtab_sys::record::{ReadError, read_twice, write_twice};

pub use self::record::{Content, Failure, Image, SlotRecord, Stage, Update};
use super::records::unrecorded;
use crate::host::{
    os::{SlotTable, Updater, image_version},
    task::blocking,
};

pub const FILE: &str = "slots.json";

#[derive(Clone, Debug)]
pub struct Slots(Arc<Mutex<Inner>>);

#[derive(Debug, Default)]
struct Inner {
    /// `None` in a dry run.
    file: Option<PathBuf>,
    record: SlotRecord,
    is_unsaved: bool,
    /// Why there may be a record that could not be read. It is then never overwritten.
    unreadable: Option<String>,
    table: Option<Result<SlotTable, String>>,
    /// Each piece of work holds a clone. An updater does one thing at a time.
    workers: Arc<()>,
    /// An install holds a clone, also while it checks the image and is not yet on record.
    installs: Arc<()>,
}

pub type Work = Box<dyn FnOnce(&Slots, &Updater) -> Result<(), String> + Send>;

impl Slots {
    pub fn open(state_dir: &Path, is_live: bool) -> Self {
        let file = state_dir.join(FILE);
        let (record, unreadable) = match read_twice(&file) {
            Ok(record) => (record, None),
            Err(ReadError::Damaged(_)) => (None, None),
            Err(error) => (None, Some(format!("the record of the slots cannot be read: {error}"))),
        };
        let (file, record) = (is_live.then_some(file), record.unwrap_or_default());
        let inner = Inner { file, record, unreadable, ..Inner::default() };
        Self(Arc::new(Mutex::new(inner)))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self) -> SlotRecord {
        self.lock().record.clone()
    }

    /// Of the system that runs in `boot`, also before an updater has said which slot that is.
    pub fn booted_version(&self, boot: &str) -> Option<String> {
        let record = self.record();
        let other = (record.boot != boot).then(image_version).filter(|own| !record.is_same_system(own));
        other.unwrap_or(record.booted_content().version)
    }

    /// `None` until the updater has been asked.
    pub fn table(&self) -> Option<Result<SlotTable, String>> {
        let inner = self.lock();
        inner.unreadable.clone().map(Err).or_else(|| inner.table.clone())
    }

    pub fn updater(&self) -> Updater {
        Updater(self.lock().record.updater.clone())
    }

    /// The change stands in memory even if it cannot be written, and the next call tries that again.
    pub fn change(&self, change: &dyn Fn(&mut SlotRecord)) -> Result<(), String> {
        let inner = &mut *self.lock();
        let before = inner.record.clone();
        change(&mut inner.record);
        if inner.record.updater != before.updater {
            inner.table = None;
        }
        inner.is_unsaved |= inner.record != before;
        if let Some(file) = inner.file.as_ref().filter(|_| inner.is_unsaved && inner.record.is_known()) {
            write_twice(file, &inner.record).map_err(|error| unrecorded(&error))?;
            inner.is_unsaved = false;
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.lock().workers) > 1
    }

    pub fn is_installing(&self) -> bool {
        Arc::strong_count(&self.lock().installs) > 1
    }

    /// Has [`Slots::is_installing`] hold from now until `work` has ended.
    pub fn as_install(&self, work: Work) -> Work {
        let install = self.lock().installs.clone();
        Box::new(move |slots, updater| {
            let _install = install;
            work(slots, updater)
        })
    }

    /// Runs `work` to its end, even if the future is dropped, and then asks the updater how the slots stand.
    pub fn work(&self, work: Work) -> impl Future<Output = Result<(), String>> + use<> {
        let (slots, worker) = (self.clone(), self.lock().workers.clone());
        blocking(move || {
            let (result, updater) = (work(&slots, &slots.updater()), slots.updater());
            let table = updater.table();
            let mut inner = slots.lock();
            inner.table = (inner.record.updater == updater.0).then_some(table);
            drop(worker);
            result
        })
    }
}
