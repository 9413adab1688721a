//! One thing that a device should have, rendered and placed in order.

use std::{collections::BTreeSet, fmt, sync::Arc};

pub use crate::spec::{
    ResourceId,
    effect::Effect,
    reference::{Refresh, Watcher},
};
use crate::{
    Digest, Place,
    facts::Facts,
    gap::Severity,
    secrets::Concealed,
    spec::{Spec, effect::Change},
};

#[derive(Clone, Debug)]
pub struct Resource {
    pub id: ResourceId,
    pub at: Place,
    /// Safe to show: a stand-in takes the place of each secret and fact. Act on [`Resource::exposed`].
    pub spec: Spec,
    pub secrecy: Secrecy,
    /// The names of the secrets that it uses.
    pub secrets: BTreeSet<String>,
    /// `None` unless it uses facts of the device.
    pub facts: Option<FactUse>,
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

/// Renders one resource with these facts.
pub type Refill = Arc<dyn Fn(&Facts) -> Result<Resource, String> + Send + Sync>;

#[derive(Clone)]
pub enum FactUse {
    StandIns,
    /// It has stand-ins, and is on the device.
    Refillable(Refill),
    /// With the digest of the values that went in.
    Filled(Digest),
}

impl fmt::Debug for FactUse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("facts")
    }
}

#[derive(Clone, Debug)]
pub enum Secrecy {
    /// It uses no secret and no fact.
    Open,
    /// It uses a secret or a fact that could not be expanded, for the reason given.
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
        !self.secrets.is_empty()
    }

    /// Changes with all that goes into it on this device, and tells nothing of a secret's value.
    pub fn local_digest(&self) -> Digest {
        match self.facts {
            Some(FactUse::Filled(facts)) => Digest::of_value(&(self.digest, facts)),
            _ => self.digest,
        }
    }

    /// What a device that has converged to `old` does to get to this, as `trimtab plan` shows it.
    ///
    /// `refresh` is what the resources that it watches call for, and `written` are the paths that change before it.
    pub fn effect(&self, old: Option<&Self>, refresh: Option<Refresh>, written: &[&str]) -> Effect {
        let differs = old.is_none_or(|old| old.digest != self.digest);
        let may_have_new_secret = differs && (self.holds_secret() || self.facts.is_some());
        self.spec.effect(&Change {
            old: old.map(|old| &old.spec),
            differs,
            may_have_new_secret,
            refresh,
            written,
        })
    }
}
