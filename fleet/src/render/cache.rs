//! What earlier devices have come to. Most devices get the same from most declarations, and so have the same order.

use std::{collections::HashMap, sync::Arc};

use super::{
    assembly::Assembly,
    expand::{Expanded, Outcome},
};
use crate::role::Declaration;

/// Past this many outcomes of one declaration, its devices evidently share none.
const OUTCOMES: usize = 256;
/// The resources that all assemblies may hold together.
const RESOURCES: usize = 50_000;

#[derive(Default)]
pub(super) struct Cache {
    /// By a declaration's address in its fleet, and the values that it reads.
    outcomes: HashMap<usize, HashMap<String, Arc<Expanded>>>,
    /// By the addresses of the outcomes that are shared, with the outcomes of the device that each was made for.
    assemblies: HashMap<Vec<Option<usize>>, (Vec<Outcome>, Assembly)>,
    resources: usize,
}

fn key(outcomes: &[Outcome]) -> Vec<Option<usize>> {
    outcomes.iter().map(|outcome| outcome.is_shared.then(|| Arc::as_ptr(&outcome.expanded).addr())).collect()
}

impl Cache {
    pub fn get_or_expand<E>(
        &mut self,
        declaration: &Declaration,
        key: String,
        expand: impl FnOnce() -> Result<Outcome, E>,
    ) -> Result<Outcome, E> {
        let outcomes = self.outcomes.entry(std::ptr::from_ref(declaration).addr()).or_default();
        if let Some(known) = outcomes.get(&key) {
            return Ok(Outcome { expanded: known.clone(), is_shared: true });
        }
        let outcome = expand()?;
        let is_small = |held: usize| held * outcome.expanded.weight() <= 1 << 20;
        // The digest of a resource with a secret covers the device's id.
        let is_own = declaration.inputs.may_use_secrets
            && outcome
                .expanded
                .drafts
                .iter()
                .any(|draft| draft.resource.holds_secret() || draft.resource.facts.is_some());
        if !is_own && outcomes.len() < OUTCOMES && is_small(outcomes.len()) {
            outcomes.insert(key, outcome.expanded.clone());
        }
        Ok(outcome)
    }

    /// That of an earlier device, with this device's own resources in the place of that one's.
    pub fn assembly(&self, outcomes: &[Outcome]) -> Option<Assembly> {
        let (earlier, assembly) = self.assemblies.get(&key(outcomes))?;
        let own = || {
            earlier
                .iter()
                .zip(outcomes)
                .filter(|(_, new)| !new.is_shared)
                .map(|(old, new)| (&old.expanded, &new.expanded))
        };
        if !own().all(|(old, new)| old.is_ordered_like(new)) {
            return None;
        }
        let drafts = own().flat_map(|(old, new)| old.drafts.iter().zip(&new.drafts));
        assembly.with(
            drafts
                .filter(|(old, new)| old.resource.digest != new.resource.digest)
                .map(|(_, new)| &new.resource),
        )
    }

    pub fn keep(&mut self, outcomes: Vec<Outcome>, assembly: &Assembly) {
        let is_small =
            outcomes.iter().filter(|own| !own.is_shared).map(|own| own.expanded.weight()).sum::<usize>()
                <= 1 << 16;
        if self.resources < RESOURCES && is_small {
            self.assemblies.entry(key(&outcomes)).or_insert_with(|| {
                self.resources += assembly.resources.len();
                (outcomes, assembly.clone())
            });
        }
    }
}
