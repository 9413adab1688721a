//! The image that the newest commit wants, and the state that the device follows until it has booted that.

use std::sync::Arc;

use trimtab_fleet::{
    resource::Resource,
    settings::Mode,
    spec::{Kind, Spec, artifact::Artifact, os::Os},
};

use crate::{
    host::Machine,
    state::{in_force::InForce, slots::Image},
};

pub struct Wanted<'a> {
    pub state: &'a Arc<InForce>,
    pub resource: &'a Resource,
    pub os: &'a Os,
    /// `None` if there is none for this architecture, or the device only reports.
    pub artifact: Option<&'a Artifact>,
}

fn resource_of(state: &InForce) -> Option<&Resource> {
    state.desired.resources.iter().find(|resource| resource.id.kind() == Kind::Os)
}

impl<'a> Wanted<'a> {
    pub fn of(state: &'a Arc<InForce>) -> Option<Self> {
        let resource = resource_of(state)?;
        let Spec::Os(os) = &resource.spec else { return None };
        let is_enforced = state.desired.settings.mode == Mode::Enforce;
        Some(Self {
            state,
            resource,
            os,
            artifact: os.artifacts.for_arch(Machine::arch()).ok().filter(|_| is_enforced),
        })
    }

    pub fn image(&self) -> Option<Image> {
        Some(Image { version: self.os.version.clone(), sha256: self.artifact?.sha256 })
    }
}

/// The OS is always the newest commit's, whatever state the device follows. So no rollback installs an image.
#[derive(Default)]
pub struct Overlay(Option<[Arc<InForce>; 3]>);

impl Overlay {
    pub fn over(&mut self, home: Arc<InForce>, latest: &Arc<InForce>) -> Arc<InForce> {
        let (own, newest) = (resource_of(&home), resource_of(latest));
        if own.map(|own| (&own.id, own.digest)) == newest.map(|newest| (&newest.id, newest.digest)) {
            self.0 = None;
            return home;
        }
        if let Some([.., state]) =
            self.0.as_ref().filter(|[a, b, _]| Arc::ptr_eq(a, &home) && Arc::ptr_eq(b, latest))
        {
            return state.clone();
        }
        let mut desired = home.desired.clone();
        desired.resources.retain(|resource| resource.id.kind() != Kind::Os);
        desired
            .resources
            .iter_mut()
            .for_each(|resource| resource.needs.retain(|need| need.kind() != Kind::Os));
        desired
            .resources
            .extend(newest.map(|newest| Resource { needs: Default::default(), ..newest.clone() }));
        desired.keyring = desired.keyring.also_scrubbing(&latest.desired.keyring);
        let (commit, excerpt) = (home.commit.clone(), home.excerpt.clone());
        let state = Arc::new(InForce { commit, desired, excerpt, bundled: home.bundled });
        self.0 = Some([home, latest.clone(), state.clone()]);
        state
    }
}
