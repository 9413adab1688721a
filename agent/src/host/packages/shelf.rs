//! What transactions have changed since each good state, and the package files that put it back.
//!
//! A transaction adds to it beside the pass, so it is not among the records of ownership. The memory counts, and the
//! disk follows: a full disk must not make the agent forget what it has removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::Digest;
use trimtab_sys::record::{self, ReadError};

use crate::host::{explain, list};

const LEDGER: &str = "changes.json";
/// More are merged, so that a device that is never rebooted does not keep every version that it has had.
const MOST_STEPS: usize = 4;

/// A package as it was before a transaction changed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Former {
    /// `None` if it was absent.
    pub version: Option<String>,
    /// The agent had installed it.
    pub is_owned: bool,
    /// Why there is no file of it.
    pub lack: Option<String>,
}

/// By the name that a role would use.
pub type Formers = BTreeMap<String, Former>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Step {
    /// The good states that had the packages as they were before this step.
    goods: Vec<Digest>,
    formers: Formers,
}

#[derive(Default)]
struct Ledger {
    /// Oldest first. `None` until it has been read.
    steps: Option<Vec<Step>>,
    is_unsaved: bool,
}

#[derive(Clone)]
pub struct Shelf {
    pub(super) folder: PathBuf,
    ledger: Arc<Mutex<Ledger>>,
}

impl Shelf {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join("packages"), ledger: Arc::default() }
    }

    pub fn file(&self, name: &str, version: &str) -> PathBuf {
        self.folder.join(format!("{}.deb", Digest::of_value(&(name, version))))
    }

    fn steps(&self) -> Result<Vec<Step>, String> {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        if ledger.steps.is_none() {
            ledger.steps = Some(match record::read_twice(&self.folder.join(LEDGER)) {
                Err(ReadError::Damaged(_)) => Vec::new(),
                read => read.map_err(|error| explain("`state_dir`", &error.into()))?.unwrap_or_default(),
            });
        }
        Ok(ledger.steps.clone().unwrap_or_default())
    }

    /// Writes only if something has changed, or could not be written before. What cannot be read is not overwritten.
    fn change(&self, change: impl FnOnce(&mut Vec<Step>)) {
        let _ = self.steps();
        let ledger = &mut *self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(steps) = &mut ledger.steps else { return };
        let before = steps.clone();
        change(steps);
        if *steps != before || ledger.is_unsaved {
            ledger.is_unsaved = record::write_twice(&self.folder.join(LEDGER), steps).is_err();
        }
    }

    /// What has changed since `good`, as that state had it. A state that it does not know is older than all of it.
    pub fn since(&self, good: Digest) -> Result<Formers, String> {
        let mut steps = self.steps()?;
        let start = start(&steps, good);
        Ok(steps.drain(start..).rev().flat_map(|step| step.formers).collect())
    }

    /// Each package that has changed, as it was at first.
    pub fn all(&self) -> Result<Formers, String> {
        Ok(self.steps()?.into_iter().rev().flat_map(|step| step.formers).collect())
    }

    /// The packages that could not be kept, each with the reason.
    pub fn lacks(&self) -> Result<Vec<(String, String)>, String> {
        let formers = self.steps()?.into_iter().flat_map(|step| step.formers);
        Ok(formers.filter_map(|(name, former)| Some((name, former.lack?))).collect())
    }

    /// Notes that what changes from now on changes after `good`. Unless it `opens` the ledger, an empty one stays so.
    pub fn mark(&self, good: Digest, opens: bool) {
        self.change(|steps| {
            match steps.last_mut() {
                None if !opens => {}
                Some(last) if last.goods.last() == Some(&good) => {}
                Some(last) if last.formers.is_empty() => last.goods.push(good),
                _ => steps.push(Step { goods: vec![good], formers: Formers::new() }),
            }
            if steps.len() > MOST_STEPS {
                let later = steps.remove(1).formers;
                steps[0].formers = later.into_iter().chain(std::mem::take(&mut steps[0].formers)).collect();
            }
        });
    }

    /// Whether the present step already says how `name` was.
    pub(super) fn knows(&self, name: &str) -> bool {
        let steps = self.steps().unwrap_or_default();
        steps.last().and_then(|step| step.formers.get(name)).is_some()
    }

    pub(super) fn add(&self, formers: Formers) {
        self.change(|steps| match steps.last_mut() {
            Some(last) => last.formers.extend(formers),
            None => steps.push(Step { goods: Vec::new(), formers }),
        });
    }

    /// Forgets the packages that are back as `good` had them, so that others may upgrade them again.
    pub fn forget(&self, good: Digest, names: &[String]) {
        self.change(|steps| {
            let start = start(steps, good);
            steps[start..].iter_mut().for_each(|step| step.formers.retain(|name, _| !names.contains(name)));
        });
    }

    /// Removes the files that no step names.
    pub fn sweep(&self) {
        let Ok(steps) = self.steps() else { return };
        let formers = steps.iter().flat_map(|step| &step.formers);
        let needed: BTreeSet<_> =
            formers.filter_map(|(name, former)| Some(self.file(name, former.version.as_ref()?))).collect();
        for entry in list(&self.folder).unwrap_or_default() {
            let path = entry.path();
            if !needed.contains(&path) && !entry.file_name().to_string_lossy().starts_with(LEDGER) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
    }

    pub fn clear(&self) {
        *self.ledger.lock().unwrap_or_else(PoisonError::into_inner) =
            Ledger { steps: Some(Vec::new()), is_unsaved: false };
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn start(steps: &[Step], good: Digest) -> usize {
    steps.iter().rposition(|step| step.goods.contains(&good)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_1_shelf_still_has_its_package() {
        let shelf = Shelf::new(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/format-1-link/machine"),
        );
        assert_eq!(shelf.since(Digest::of(b"")).unwrap()["t-modem"].version.as_deref(), Some("1"));
        assert!(shelf.file("t-modem", "1").exists());
    }

    #[test]
    fn each_good_state_gets_its_own_versions_back_and_the_oldest_outlasts_merging() {
        let (folder, state) = (tempfile::tempdir().unwrap(), |number: u32| Digest::of_value(&number));
        let shelf = Shelf::new(folder.path());
        shelf.mark(state(0), false);
        assert!(!shelf.folder.exists());
        for number in 1..=9 {
            shelf.mark(state(number), true);
            let former = Former { version: Some(number.to_string()), is_owned: false, lack: None };
            shelf.add([("a".into(), former)].into());
        }
        shelf.mark(state(10), false);
        shelf.mark(state(11), false);

        let reopened = Shelf::new(folder.path());
        let version = |number| reopened.since(state(number)).unwrap().remove("a")?.version;
        assert_eq!(
            [0, 1, 8, 9, 10, 11].map(|number| version(number).unwrap_or_default()),
            ["1", "1", "8", "9", "", ""]
        );
        assert_eq!(reopened.steps().unwrap().len(), MOST_STEPS);
    }
}
