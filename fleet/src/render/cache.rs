//! What declarations have expanded to. Most devices get the same from most of them.

use std::collections::HashMap;

use super::expand::Expanded;
use crate::role::Declaration;

/// Past this many outcomes of one declaration, its devices evidently share none.
const OUTCOMES: usize = 256;

/// By a declaration's address in its fleet, and the values that it reads.
#[derive(Default)]
pub(super) struct Cache(HashMap<usize, HashMap<String, Expanded>>);

impl Cache {
    pub(super) fn get_or_expand<E>(
        &mut self,
        declaration: &Declaration,
        key: String,
        expand: impl FnOnce() -> Result<Expanded, E>,
    ) -> Result<Expanded, E> {
        let outcomes = self.0.entry(std::ptr::from_ref(declaration).addr()).or_default();
        if let Some(known) = outcomes.get(&key) {
            return Ok(known.clone());
        }
        let outcome = expand()?;
        let is_small = |held: usize| held * outcome.weight() <= 1 << 20;
        if outcomes.len() < OUTCOMES && is_small(outcomes.len()) {
            outcomes.insert(key, outcome.clone());
        }
        Ok(outcome)
    }
}
