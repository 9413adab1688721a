//! Putting a device's facts into its desired state, again whenever they have changed.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{Desired, Sight, render};
use crate::{
    Fleet, Problems, Tree,
    facts::Facts,
    resource::{FactUse, Resource, ResourceId, Secrecy},
    secrets::Keyring,
};

/// What it takes to render one device again.
struct Source {
    excerpt: Arc<Tree>,
    device: String,
    keyring: Keyring,
    /// The last facts, and what the resources that use any came to.
    last: Mutex<Option<(Facts, BTreeMap<ResourceId, Resource>)>>,
}

impl Source {
    fn render(&self, facts: &Facts) -> Result<BTreeMap<ResourceId, Resource>, Problems> {
        let fleet = Fleet::read(self.excerpt.clone())?;
        let sight = Sight { keyring: self.keyring.clone(), facts: Some(facts) };
        let resources = render(&fleet, fleet.device(&self.device)?, sight, None)?.resources;
        Ok(resources.into_iter().filter(|own| own.facts.is_some()).map(|own| (own.id.clone(), own)).collect())
    }

    fn resource(&self, id: &ResourceId, facts: &Facts) -> Result<Resource, String> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let known = match last.take().filter(|(known, _)| known == facts) {
            Some(known) => known,
            None => (facts.clone(), self.render(facts).map_err(|problems| problems.summary())?),
        };
        last.insert(known).1.get(id).cloned().ok_or_else(|| "it could not be rendered with the facts".into())
    }
}

/// Gives each resource that uses facts the means to be rendered with them.
pub(super) fn attach(fleet: &Fleet, desired: &mut Desired) {
    if !desired.uses_facts() {
        return;
    }
    let (excerpt, keyring) = (Arc::new(fleet.excerpt(desired)), desired.keyring.clone());
    let source =
        Arc::new(Source { excerpt, device: desired.device.clone(), keyring, last: Mutex::default() });
    for resource in desired.resources.iter_mut().filter(|resource| resource.facts.is_some()) {
        let (id, source) = (resource.id.clone(), source.clone());
        resource.facts = Some(FactUse::Refillable(Arc::new(move |facts| source.resource(&id, facts))));
    }
}

impl Desired {
    pub fn uses_facts(&self) -> bool {
        self.resources.iter().any(|resource| resource.facts.is_some())
    }

    /// The state to act on. `read` is called only if a resource uses a fact.
    pub fn with_facts(&self, read: impl FnOnce() -> Facts) -> Cow<'_, Self> {
        if !self.uses_facts() {
            return Cow::Borrowed(self);
        }
        let (mut state, facts) = (self.clone(), read());
        for resource in &mut state.resources {
            let filled = match &resource.facts {
                Some(FactUse::Refillable(refill)) => refill(&facts),
                Some(FactUse::StandIns) => Err("it uses facts, and was not rendered on the device".into()),
                Some(FactUse::Filled(_)) | None => continue,
            };
            match filled {
                Ok(Resource { secrecy, secrets, facts, .. }) => {
                    (resource.secrecy, resource.secrets, resource.facts) = (secrecy, secrets, facts)
                }
                Err(reason) => resource.secrecy = Secrecy::Sealed(reason),
            }
        }
        Cow::Owned(state)
    }
}
