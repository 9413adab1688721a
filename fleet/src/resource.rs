//! One thing that a device should have, rendered and placed in order.

use std::collections::BTreeSet;

pub use crate::spec::{
    ResourceId,
    effect::Effect,
    reference::{Refresh, Watcher},
};
use crate::{
    Digest, Place,
    gap::Severity,
    secrets::Concealed,
    spec::{Spec, effect::Change},
};

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    pub at: Place,
    /// Safe to show: a stand-in takes the place of each secret. Act on [`Resource::exposed`].
    pub spec: Spec,
    pub secrecy: Secrecy,
    /// The names of the secrets that it uses.
    pub secrets: BTreeSet<String>,
    /// What must be in place first. All of it comes earlier in the desired state.
    pub needs: BTreeSet<ResourceId>,
    pub watchers: Vec<Watcher>,
    /// Never pruned.
    pub keep: bool,
    /// It may take away what the agent needs. No part of `digest`.
    pub ends_agent: bool,
    pub severity: Severity,
    /// All are declared. As `severity`, they are no part of `digest`: changing them changes nothing on the device.
    pub remedies: Vec<ResourceId>,
    /// Changes when the spec or the ciphertext of one of its secrets does.
    pub digest: Digest,
}

#[derive(Clone, Debug)]
pub enum Secrecy {
    /// It uses no secret.
    Open,
    /// It uses a secret that could not be expanded, for the reason given.
    Sealed(String),
    Revealed(Concealed<Box<Spec>>),
}

impl Resource {
    /// The spec with its secrets expanded, or why they are not.
    pub fn exposed(&self) -> Result<&Spec, &str> {
        match &self.secrecy {
            Secrecy::Open => Ok(&self.spec),
            Secrecy::Sealed(reason) => Err(reason),
            Secrecy::Revealed(spec) => Ok(spec.expose()),
        }
    }

    pub fn holds_secret(&self) -> bool {
        !matches!(self.secrecy, Secrecy::Open)
    }

    /// What a device that has converged to `old` does to get to this, as `trimtab plan` shows it.
    ///
    /// `refresh` is what the resources that it watches call for, and `written` are the paths that change before it.
    pub fn effect(&self, old: Option<&Self>, refresh: Option<Refresh>, written: &[&str]) -> Effect {
        let differs = old.is_none_or(|old| old.digest != self.digest);
        let may_have_new_secret = differs && self.holds_secret();
        self.spec.effect(&Change {
            old: old.map(|old| &old.spec),
            differs,
            may_have_new_secret,
            refresh,
            written,
        })
    }
}
