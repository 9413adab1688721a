//! The state to go back to: the last good one, and whatever it takes to make the way back count.

use trimtab_fleet::{
    Desired, Digest,
    resource::{Resource, ResourceId, Secrecy},
    spec::{
        Kind, Spec,
        service::{Service, UNIT_FOLDERS, unit_file_names},
    },
};

use super::Reconciler;
use crate::store::owned::Found;

impl Reconciler {
    /// Pruning leaves a device's own units as they are, and calls on no `run` or `reboot` that is
    /// pruned too. A firewall that `bad` has started would stay up, so here those stay declared.
    pub fn undoing(&self, mut good: Desired, bad: &Desired) -> Desired {
        let has =
            |state: &Desired, id: &ResourceId| state.resources.iter().any(|resource| resource.id == *id);
        let brings_unit = |service: &str| {
            let paths = UNIT_FOLDERS.iter().flat_map(|folder| {
                unit_file_names(service).into_iter().map(move |name| format!("{folder}/{name}"))
            });
            paths
                .filter_map(|path| ResourceId::new(Kind::File, &path).ok())
                .any(|file| has(bad, &file) && !has(&good, &file))
        };
        let extra = |resource: &Resource| match &resource.spec {
            Spec::Reboot => Some(resource.clone()),
            Spec::Run(run) if run.on_call => Some(resource.clone()),
            Spec::Service(Service { definition: None, .. }) if !brings_unit(resource.id.name()) => {
                let Found { state, enabled } = self.ledger.services.get(resource.id.name())?.found?;
                let spec = Spec::Service(Service::existing(state?, enabled));
                Some(Resource {
                    digest: Digest::of_value(&spec),
                    spec,
                    secrecy: Secrecy::Open,
                    watchers: Vec::new(),
                    remedies: Vec::new(),
                    ..resource.clone()
                })
            }
            _ => None,
        };
        let extras: Vec<_> =
            bad.resources.iter().filter(|resource| !has(&good, &resource.id)).filter_map(extra).collect();
        // Whatever followed a change on the way there must follow it on the way back.
        for resource in &mut good.resources {
            let watchers = bad
                .resources
                .iter()
                .filter(|other| other.id == resource.id)
                .flat_map(|other| &other.watchers);
            let new: Vec<_> =
                watchers.filter(|watcher| !resource.watchers.contains(watcher)).cloned().collect();
            resource.watchers.extend(new);
        }
        // An empty state would prune nothing.
        good.retired |= good.resources.is_empty();
        good.resources.extend(extras);
        good
    }
}
