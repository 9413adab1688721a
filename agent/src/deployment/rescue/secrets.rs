//! The sets of secrets that the device has had since its link last worked after a boot, and any that are newer.
//!
//! Each is the folder `secrets/` of one commit, so the values stay encrypted.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, Fleet, Tree, secrets::Identity, tree::File};

use crate::state::in_force::InForce;

const MOST: usize = 8;

/// Its files in hex, by their path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretSet(BTreeMap<String, String>);

impl SecretSet {
    pub fn of(state: &InForce) -> Self {
        Self(
            state
                .excerpt
                .under("secrets")
                .map(|(path, _, file)| (path.into(), hex::encode(file.bytes())))
                .collect(),
        )
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value(self)
    }

    /// `state` with these secrets. If it needs one that is not among them, it keeps its own for that.
    pub fn lay_over(&self, state: &InForce, identity: &Identity) -> Option<InForce> {
        let render = |keeps_own: bool| {
            let mut tree = Tree::default();
            let own = state.excerpt.iter().filter(|(path, _)| keeps_own || !path.starts_with("secrets/"));
            own.for_each(|(path, file)| tree.insert(path, file.clone()));
            for (path, text) in &self.0 {
                tree.insert(path, File::plain(hex::decode(text).ok()?));
            }
            let excerpt = Arc::new(tree);
            let desired =
                Fleet::read(excerpt.clone()).ok()?.render_on_device(&state.desired.device, identity).ok()?;
            Some(InForce { commit: state.commit.clone(), desired, excerpt, bundled: state.bundled })
        };
        render(false).or_else(|| render(true))
    }
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SecretSets(Vec<SecretSet>);

impl SecretSets {
    /// The oldest is the one that has had a link after a boot, so it outlasts those between. So does `in_use`.
    pub fn add(&mut self, set: SecretSet, in_use: Option<Digest>) {
        if set.0.is_empty() || self.0.contains(&set) {
            return;
        }
        if self.0.len() >= MOST {
            self.0.remove(if Some(self.0[1].digest()) == in_use { 2 } else { 1 });
        }
        self.0.push(set);
    }

    pub fn drop_older_than(&mut self, set: &SecretSet) {
        let older = self.0.iter().position(|other| other == set);
        self.0.drain(..older.unwrap_or(if set.0.is_empty() { self.0.len() } else { 0 }));
    }

    pub fn newest_first(&self) -> impl Iterator<Item = &SecretSet> {
        self.0.iter().rev()
    }

    pub fn has_choice(&self) -> bool {
        self.0.len() > 1
    }
}
