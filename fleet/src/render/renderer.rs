//! Rendering many devices, most of which get the same from most declarations.

use std::collections::HashMap;

use super::{Desired, expand::Yield};
use crate::{Fleet, Problems, role::Declaration};

/// Past this many outcomes of one declaration, its devices evidently share none.
const OUTCOMES: usize = 256;

/// Gives what [`Fleet::render`] does.
pub struct Renderer<'a> {
    fleet: &'a Fleet,
    memory: Memory,
}

/// By a declaration's address in its fleet, and the values that it reads.
#[derive(Default)]
pub(crate) struct Memory(HashMap<usize, HashMap<String, Yield>>);

impl Memory {
    pub(super) fn recall<E>(
        &mut self,
        declaration: &Declaration,
        key: String,
        expand: impl FnOnce() -> Result<Yield, E>,
    ) -> Result<Yield, E> {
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

impl<'a> Renderer<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self { fleet, memory: Memory::default() }
    }

    pub fn render(&mut self, id: &str) -> Result<Desired, Problems> {
        super::render(self.fleet, self.fleet.device(id)?, None, Some(&mut self.memory))
    }
}
