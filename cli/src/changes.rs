//! What differs, device by device, between two versions of a fleet.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use trimtab_fleet::{
    Desired, Fleet, Problems,
    inventory::Device,
    resource::{Refresh, Resource},
    spec::{Kind, Spec},
};

/// Devices that get exactly the same changes. Without devices, it is a change to the fleet itself.
#[derive(Serialize)]
pub struct Group {
    pub devices: Vec<String>,
    pub changes: Vec<Change>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    /// `add`, `change`, `prune`, `release` (no longer managed, and left as it is), `restart`, `reload`, `run` or `reboot`.
    pub action: &'static str,
    /// A resource's id, or `device` for its inventory entry, `agent` for its settings, `secrets` or `waves`.
    pub resource: String,
    /// Lines that start with `-`, `+` or a space. Secrets appear as stand-ins.
    pub diff: Vec<String>,
}

/// A device that did not render under `before` is taken to have had nothing.
pub fn between(before: Option<&Fleet>, after: &Fleet, only: Option<&str>) -> Result<Vec<Group>, Problems> {
    let ids: BTreeSet<_> =
        before.into_iter().chain([after]).flat_map(Fleet::devices).map(|device| device.id.as_str()).collect();
    let (mut groups, mut problems) = (BTreeMap::<Vec<Change>, Vec<String>>::new(), Problems::default());
    for id in ids.into_iter().filter(|id| only.is_none_or(|only| only == *id)) {
        let (listed_before, listed) = (before.and_then(|fleet| fleet.device(id).ok()), after.device(id).ok());
        let mut changes = Vec::from_iter(change(
            "device",
            listed_before.map(entry_text),
            listed.map(entry_text),
            "release",
        ));
        // A device that leaves the inventory keeps what it has, and one with a pin has another commit's state.
        let desired = listed.and_then(|_| problems.keep(after.render(id)));
        if let Some(desired) = desired.filter(|_| listed.is_some_and(|device| device.pin.is_none())) {
            changes.extend(of_state(before.and_then(|fleet| fleet.render(id).ok()).as_ref(), &desired));
        }
        if !changes.is_empty() {
            groups.entry(changes).or_default().push(id.into());
        }
    }
    let mut groups: Vec<_> =
        groups.into_iter().map(|(changes, devices)| Group { devices, changes }).collect();
    groups.sort_by(|a, b| (b.devices.len(), &a.devices).cmp(&(a.devices.len(), &b.devices)));
    let of_fleet = [("secrets", readers_text as fn(&Fleet) -> Text), ("waves", waves_text)]
        .map(|(name, text)| change(name, Some(before.map(text).unwrap_or_default()), Some(text(after)), ""));
    if of_fleet.iter().any(Option::is_some) {
        groups.insert(0, Group { devices: Vec::new(), changes: of_fleet.into_iter().flatten().collect() });
    }
    problems.or(groups)
}

fn of_state(before: Option<&Desired>, after: &Desired) -> Vec<Change> {
    if before.is_some_and(|before| before.digest == after.digest) {
        return Vec::new();
    }
    let settings = |settings| [lines(&serde_json::json!(settings), ""), String::new()];
    let old_settings = settings(before.map(|before| before.settings.clone()).unwrap_or_default());
    let mut changes =
        Vec::from_iter(change("agent", Some(old_settings), Some(settings(after.settings.clone())), ""));
    let mut old: BTreeMap<_, _> =
        before.iter().flat_map(|before| &before.resources).map(|resource| (&resource.id, resource)).collect();
    let running: BTreeSet<_> =
        old.keys().copied().filter(|id| after.resources.iter().any(|resource| resource.id == **id)).collect();
    let mut pairs: Vec<_> =
        after.resources.iter().map(|resource| (old.remove(&resource.id), Some(resource))).collect();
    if after.retired || !after.resources.is_empty() {
        pairs.extend(old.into_values().map(|resource| (Some(resource), None)));
    }

    let mut refreshes = BTreeMap::new();
    for (old, new) in pairs {
        let Some(resource) = new.or(old) else { continue };
        let left_alone = resource.keep
            || matches!(&resource.spec, Spec::Service(service) if service.definition.is_none() && service.dropin.is_none());
        changes.extend(change(
            &resource.id.to_string(),
            old.map(text),
            new.map(text),
            if left_alone { "release" } else { "prune" },
        ));
        let same_bytes = matches!((old.map(|r| &r.spec), new.map(|r| &r.spec)), (Some(Spec::File(a)), Some(Spec::File(b))) if a.content == b.content && !resource.holds_secret());
        if old.map(|old| old.digest) != new.map(|new| new.digest) && !same_bytes {
            for watcher in resource
                .watchers
                .iter()
                .filter(|watcher| running.contains(&watcher.id) || !watcher.id.kind().is_workload())
            {
                let refresh = refreshes.entry(&watcher.id).or_insert(watcher.refresh);
                *refresh = watcher.refresh.max(*refresh);
            }
        }
    }
    changes.extend(refreshes.into_iter().map(|(service, refresh)| Change {
        action: match service.kind() {
            kind @ (Kind::Run | Kind::Reboot) => kind.name(),
            _ if refresh == Refresh::Reload => "reload",
            _ => "restart",
        },
        resource: service.to_string(),
        diff: Vec::new(),
    }));
    changes
}

/// Something as lines to compare: its attributes, and its content.
type Text = [String; 2];

fn change(
    resource: &str,
    before: Option<Text>,
    after: Option<Text>,
    when_gone: &'static str,
) -> Option<Change> {
    let action = match (&before, &after) {
        _ if before == after => return None,
        (None, _) => "add",
        (_, None) => return Some(Change { action: when_gone, resource: resource.into(), diff: Vec::new() }),
        _ => "change",
    };
    let parts = before.unwrap_or_default().into_iter().zip(after.unwrap_or_default());
    Some(Change {
        action,
        resource: resource.into(),
        diff: parts.flat_map(|(before, after)| diff(&before, &after)).collect(),
    })
}

fn diff(before: &str, after: &str) -> Vec<String> {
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

/// Everything about a resource that a reviewer should see.
fn text(resource: &Resource) -> Text {
    let mut text = match (&resource.spec, serde_json::json!(resource.spec)) {
        (Spec::File(file), _) => {
            let mut fields = serde_json::json!(file);
            fields["content"] = Value::Null;
            lines(&fields, "")
        }
        (Spec::Reboot, _) => String::new(),
        (Spec::User(None), _) => lines(&"absent".into(), "state"),
        (_, Value::Object(tagged)) => tagged.values().map(|fields| lines(fields, "")).collect(),
        (_, word) => lines(&word, "state"),
    };
    text += &lines(&serde_json::json!({"keep": resource.keep.then_some(true)}), "");
    text.extend(
        resource
            .watchers
            .iter()
            .map(|watcher| lines(&serde_json::json!(watcher.refresh), &format!("on change, {}", watcher.id))),
    );
    if resource.holds_secret() {
        text += &format!("sealed = {}\n", resource.digest.short());
    }
    let Spec::File(file) = &resource.spec else { return [text, String::new()] };
    let content = str::from_utf8(file.content.bytes()).ok().filter(|content| !content.contains('\0'));
    [
        text,
        content.map_or_else(|| format!("binary content, SHA-256 {}\n", file.content.digest()), String::from),
    ]
}

/// `name = value` for each value that is set.
fn lines(value: &Value, name: &str) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(fields) => {
            let dotted = |key: &str| {
                if name.is_empty() || ["access", "definition", "check", "context", "params"].contains(&name) {
                    key.into()
                } else {
                    format!("{name}.{key}")
                }
            };
            fields.iter().map(|(key, value)| lines(value, &dotted(key))).collect()
        }
        _ => format!("{name} = {value}\n"),
    }
}
