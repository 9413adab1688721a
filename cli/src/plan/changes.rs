//! What differs, device by device, between two versions of a fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Fleet, Problems, Renderer,
    inventory::Device,
    resource::{Refresh, Resource},
    spec::{Kind, Spec, container, service},
};

use crate::outline::{self, Text, lines};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    /// A resource's id, or `device` for its inventory entry, `agent` for its settings, `secrets` or `waves`.
    pub resource: String,
    /// Lines that start with `-`, `+` or a space. Secrets appear as stand-ins.
    pub diff: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    /// No longer managed, and left as it is.
    Release,
    Restart,
    Reload,
    Run,
    Reboot,
    Prune,
}

impl Action {
    pub fn word(self) -> &'static str {
        ["add", "change", "release", "restart", "reload", "run", "reboot", "prune"][self as usize]
    }
}

pub struct Comparer<'a> {
    before: Option<(&'a Fleet, Renderer<'a>)>,
    after: (&'a Fleet, Renderer<'a>),
}

impl<'a> Comparer<'a> {
    pub fn new(before: Option<&'a Fleet>, after: &'a Fleet) -> Self {
        let with_renderer = |fleet| (fleet, Renderer::new(fleet));
        Self { before: before.map(with_renderer), after: with_renderer(after) }
    }

    pub fn of_device(&mut self, id: &str) -> Result<Vec<Change>, Problems> {
        let (was, is) = (self.before.as_ref().and_then(|(fleet, _)| fleet.find(id)), self.after.0.find(id));
        let entry = |device: &'a Device| {
            (&device.labels, &device.key, &device.recipient, &device.pin, device.retired)
        };
        let mut changes = Vec::new();
        if was.map(entry) != is.map(entry) {
            changes.extend(change("device", was.map(entry_text), is.map(entry_text), Action::Release));
        }
        // A device that leaves the inventory keeps what it has, and one with a pin has another commit's state.
        let desired = is.map(|_| self.after.1.render(id)).transpose()?;
        if let Some(desired) = desired.filter(|_| is.is_some_and(|device| device.pin.is_none())) {
            let old = self
                .before
                .as_mut()
                .filter(|_| was.is_some())
                .and_then(|(_, renderer)| renderer.render(id).ok());
            changes.extend(of_state(old.as_ref(), &desired));
        }
        Ok(changes)
    }
}

pub fn of_fleet(before: Option<&Fleet>, after: &Fleet) -> Vec<Change> {
    let compare = |(name, text): (&str, fn(&Fleet) -> Text)| {
        change(name, Some(before.map(text).unwrap_or_default()), Some(text(after)), Action::Release)
    };
    [("secrets", readers_text as fn(&Fleet) -> Text), ("waves", waves_text)]
        .into_iter()
        .filter_map(compare)
        .collect()
}

/// Whether a running workload has to start again to become `new`.
fn is_redefined(old: &Spec, new: &Spec) -> bool {
    match (old, new) {
        (Spec::Service(old), Spec::Service(new)) => {
            old.state == service::State::Running
                && (&old.definition, &old.dropin) != (&new.definition, &new.dropin)
        }
        (Spec::Container(old), Spec::Container(new)) => {
            old.state == container::State::Running && old.definition != new.definition
        }
        (Spec::Compose(old), Spec::Compose(new)) => {
            old.state == container::State::Running && (&old.file, &old.env) != (&new.file, &new.env)
        }
        _ => false,
    }
}

fn is_meant_to_run(resource: &Resource) -> bool {
    match &resource.spec {
        Spec::Service(service) => service.state == service::State::Running,
        Spec::Container(container) => container.state == container::State::Running,
        Spec::Compose(compose) => compose.state == container::State::Running,
        _ => false,
    }
}

fn of_state(before: Option<&Desired>, after: &Desired) -> Vec<Change> {
    if before.is_some_and(|before| before.digest == after.digest) {
        return Vec::new();
    }
    let settings = |settings| [lines(&serde_json::json!(settings), ""), String::new()];
    let (old_settings, mut changes) =
        (before.map(|before| before.settings.clone()).unwrap_or_default(), Vec::new());
    if old_settings != after.settings {
        changes.extend(change(
            "agent",
            Some(settings(&old_settings)),
            Some(settings(&after.settings)),
            Action::Release,
        ));
    }
    let mut old: BTreeMap<_, _> =
        before.iter().flat_map(|before| &before.resources).map(|resource| (&resource.id, resource)).collect();
    let keeps_running = |resource: &&Resource| {
        is_meant_to_run(resource) && old.get(&resource.id).is_some_and(|old| is_meant_to_run(old))
    };
    let running: BTreeMap<_, _> =
        after.resources.iter().filter(keeps_running).map(|resource| (&resource.id, resource)).collect();
    let declared: BTreeSet<_> = after.resources.iter().map(|resource| &resource.id).collect();
    let mut pairs: Vec<_> =
        after.resources.iter().map(|resource| (old.remove(&resource.id), Some(resource))).collect();
    if after.retired || !after.resources.is_empty() {
        pairs.extend(old.into_values().map(|resource| (Some(resource), None)));
    }

    let mut refreshes = BTreeMap::new();
    for (old, new) in pairs {
        let essence = |resource: &'_ Resource| (resource.digest, resource.keep, resource.watchers.clone());
        let Some(resource) = new.or(old).filter(|_| old.map(essence) != new.map(essence)) else { continue };
        let left_alone = resource.keep
            || matches!(&resource.spec, Spec::Service(service) if service.definition.is_none() && service.dropin.is_none());
        changes.extend(change(
            &resource.id.to_string(),
            old.map(outline::of),
            new.map(outline::of),
            if left_alone { Action::Release } else { Action::Prune },
        ));
        let same_bytes = matches!((old.map(|r| &r.spec), new.map(|r| &r.spec)), (Some(Spec::File(a)), Some(Spec::File(b))) if a.content == b.content && !resource.holds_secret());
        if old.map(|old| old.digest) != new.map(|new| new.digest) && !same_bytes {
            let is_stale = |workload: &Resource| match (&workload.spec, old) {
                (Spec::Compose(compose), _) if resource.id.path() == Some(&compose.file) => true,
                // Only a secret's value differs, where the specs do not.
                (new, Some(old)) => {
                    workload.id == old.id && (is_redefined(&old.spec, new) || old.spec == *new)
                }
                _ => false,
            };
            refreshes.extend(
                running
                    .iter()
                    .filter(|(_, workload)| is_stale(workload))
                    .map(|(id, _)| (*id, Refresh::Restart)),
            );
            let is_there = |id: &trimtab_fleet::resource::ResourceId| {
                if id.kind().is_workload() { running.contains_key(id) } else { declared.contains(id) }
            };
            for watcher in resource.watchers.iter().filter(|watcher| is_there(&watcher.id)) {
                let refresh = refreshes.entry(&watcher.id).or_insert(watcher.refresh);
                *refresh = watcher.refresh.max(*refresh);
            }
        }
    }
    changes.extend(refreshes.into_iter().map(|(service, refresh)| Change {
        action: match service.kind() {
            Kind::Run => Action::Run,
            Kind::Reboot => Action::Reboot,
            _ if refresh == Refresh::Reload => Action::Reload,
            _ => Action::Restart,
        },
        resource: service.to_string(),
        diff: Vec::new(),
    }));
    changes
}

fn change(resource: &str, before: Option<Text>, after: Option<Text>, when_gone: Action) -> Option<Change> {
    let action = match (&before, &after) {
        _ if before == after => return None,
        (None, _) => Action::Add,
        (_, None) => return Some(Change { action: when_gone, resource: resource.into(), diff: Vec::new() }),
        _ => Action::Change,
    };
    let parts = before.unwrap_or_default().into_iter().zip(after.unwrap_or_default());
    Some(Change {
        action,
        resource: resource.into(),
        diff: parts.flat_map(|(before, after)| diff(&before, &after)).collect(),
    })
}

fn diff(before: &str, after: &str) -> Vec<String> {
    if before == after {
        return Vec::new();
    }
    let diff =
        similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(before, after);
    let operations = diff.grouped_ops(2).concat();
    let lines = operations.iter().flat_map(|operation| diff.iter_changes(operation));
    lines.map(|line| format!("{}{}", line.tag(), line.value().trim_end_matches('\n'))).collect()
}

/// Who can read secrets besides devices. Whoever chose a scope's key can read that scope.
fn readers_text(fleet: &Fleet) -> Text {
    let operators = fleet.vault().operators.iter().map(|operator| format!("operator {operator}\n"));
    let scopes = fleet.vault().scopes.iter().map(|scope| {
        format!(
            "{} matches {} and has the key {}\n",
            scope.folder,
            serde_json::json!(scope.selector.0),
            scope.recipient
        )
    });
    [operators.collect(), scopes.collect()]
}

fn waves_text(fleet: &Fleet) -> Text {
    [fleet.waves().iter().map(|wave| format!("{wave}\n")).collect(), String::new()]
}

fn entry_text(device: &Device) -> Text {
    let recipient = device.recipient.as_ref().map(ToString::to_string);
    let entry = serde_json::json!({"labels": device.labels, "key": device.key, "recipient": recipient, "pin": device.pin, "retired": device.retired.then_some(true)});
    [lines(&entry, ""), String::new()]
}
