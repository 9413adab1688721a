//! What expanding a template has shown besides its text.

use std::{
    collections::BTreeSet,
    sync::{Mutex, MutexGuard, PoisonError},
};

use minijinja::{State, value::Object};

/// The name under which a context has its [`Notebook`]. No template can spell it.
pub const NOTEBOOK: &str = "$notes";

#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub secrets: BTreeSet<String>,
    pub facts: BTreeSet<String>,
    /// The first thing that agent 0.1.0 lacks, as in "the filter `quote`".
    pub novelty: Option<String>,
    pub warnings: BTreeSet<String>,
    /// The file that `template` has named.
    pub template: Option<String>,
}

#[derive(Debug, Default)]
pub struct Notebook(Mutex<Notes>);

impl Object for Notebook {}

impl Notebook {
    pub fn open(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_novelty(&self, feature: &str) {
        self.open().novelty.get_or_insert_with(|| feature.into());
    }
}

/// For a filter, which has only the engine's state.
pub fn with_notebook(state: &State, note: impl FnOnce(&Notebook)) {
    state.lookup(NOTEBOOK).as_ref().and_then(|value| value.downcast_object_ref()).map(note);
}
