//! The restarts, reloads, commands and reboots that follow from a change, on a device that was converged before it.

use std::collections::BTreeMap;

use trimtab_fleet::{
    Desired,
    resource::{Refresh, Resource, ResourceId},
    spec::{Kind, Spec, container, file::Extent, service},
};

use super::changes::Action;

/// `pruned` are the resources that the device removes.
pub fn of<'a>(
    old: &BTreeMap<&ResourceId, &Resource>,
    after: &'a Desired,
    pruned: &[&Resource],
) -> Vec<(Action, &'a ResourceId)> {
    let (mut called, mut written, mut actions) = (BTreeMap::new(), Vec::new(), Vec::new());
    let call = |called: &mut BTreeMap<ResourceId, Refresh>, resource: &Resource| {
        for watcher in &resource.watchers {
            let refresh = called.entry(watcher.id.clone()).or_insert(watcher.refresh);
            *refresh = watcher.refresh.max(*refresh);
        }
    };
    pruned.iter().for_each(|resource| call(&mut called, resource));
    // Each comes after all that it watches.
    for new in &after.resources {
        let (old, refresh) = (old.get(&new.id).copied(), called.get(&new.id).copied());
        let action = match new.id.kind() {
            Kind::Run => refresh.map(|_| Action::Run),
            Kind::Reboot => refresh.map(|_| Action::Reboot),
            _ => old.filter(|old| is_running(old) && is_running(new)).and_then(|old| {
                let has_new_file =
                    matches!(&new.spec, Spec::Compose(compose) if written.contains(&&*compose.file));
                match refresh {
                    _ if has_new_file || is_redefined(old, new) => Some(Action::Restart),
                    Some(Refresh::Reload) => Some(Action::Reload),
                    refresh => refresh.map(|_| Action::Restart),
                }
            }),
        };
        actions.extend(action.map(|action| (action, &new.id)));
        if action.map_or_else(|| is_acted_on(old, new), |action| action != Action::Reload) {
            call(&mut called, new);
            written.extend(new.id.path());
        }
    }
    actions
}

fn is_running(resource: &Resource) -> bool {
    match &resource.spec {
        Spec::Service(service) => service.state == service::State::Running,
        Spec::Container(container) => container.state == container::State::Running,
        Spec::Compose(compose) => compose.state == container::State::Running,
        _ => false,
    }
}

/// The specs show secrets as stand-ins, so only the digests differ then.
fn has_new_secret(old: &Resource, new: &Resource) -> bool {
    new.holds_secret() && old.digest != new.digest
}

/// Whether a running workload has to start again to become `new`.
fn is_redefined(old: &Resource, new: &Resource) -> bool {
    has_new_secret(old, new)
        || match (&old.spec, &new.spec) {
            (Spec::Service(old), Spec::Service(new)) => {
                (&old.definition, &old.dropin) != (&new.definition, &new.dropin)
            }
            (Spec::Container(old), Spec::Container(new)) => old.definition != new.definition,
            (Spec::Compose(old), Spec::Compose(new)) => (&old.file, &old.env) != (&new.file, &new.env),
            _ => false,
        }
}

/// Whether its own change is one that its watchers hear of.
fn is_acted_on(old: Option<&Resource>, new: &Resource) -> bool {
    match (old, &new.spec) {
        (_, Spec::Run(run)) => old.is_none() && !run.on_call,
        (_, Spec::Service(_) | Spec::Container(_) | Spec::Compose(_)) => {
            is_running(new) && !old.is_some_and(is_running)
        }
        (None, _) => true,
        (Some(old), spec) => match (&old.spec, spec) {
            (Spec::File(_), Spec::File(file)) if file.extent == Extent::Initial => false,
            (Spec::File(was), Spec::File(file)) => {
                (&was.content, &was.extent) != (&file.content, &file.extent) || has_new_secret(old, new)
            }
            (Spec::Dir(_), Spec::Dir(_)) => false,
            _ => old.digest != new.digest,
        },
    }
}
