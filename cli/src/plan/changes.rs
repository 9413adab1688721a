//! What differs, device by device, between two versions of a fleet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Desired, Fleet, Problem, Problems, Renderer,
    inventory::{Device, Pin},
    means::Means,
    resource::{Resource, ResourceId},
    settings::Mode,
    version::AgentNeed,
};

use super::{action::Action, consequences, cost::Cost, hidden};
use crate::{
    guard::Guard,
    outline::{self, Text, lines},
};

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    /// A resource's id, or `device` for its inventory entry, `agent` for its settings, `secrets` or `waves`.
    pub resource: String,
    /// Lines that start with `-`, `+`, a space, or `\` for a note. Secrets appear as stand-ins.
    pub diff: Vec<String>,
}

/// The commits that devices may have or get, besides the tree that is planned.
#[derive(Default)]
pub struct History {
    /// From the one to compare with back. A device keeps the newest that is valid for it.
    pub line: Vec<Fleet>,
    /// By the text of the pin.
    pub pins: BTreeMap<String, Fleet>,
}

/// Why a plan may not be what some devices do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Caveat {
    NoValidCommit,
    UnknownPin,
    OnlyReports,
}

pub struct Comparer<'a> {
    line: Vec<(&'a Fleet, Renderer<'a>)>,
    pins: BTreeMap<&'a str, Renderer<'a>>,
    after: (&'a Fleet, Renderer<'a>),
    guard: Guard,
    /// With the number of devices.
    pub caveats: BTreeMap<Caveat, usize>,
    /// What the agents of the devices that change would hold, with the number of those devices.
    pub objections: BTreeMap<Problem, usize>,
    /// What devices download, with those devices.
    pub costs: BTreeMap<Cost, Vec<String>>,
    /// That of the first device which has one.
    pub needs_agent: Option<AgentNeed>,
}

impl<'a> Comparer<'a> {
    pub fn new(past: &'a History, after: &'a Fleet) -> Self {
        let with_renderer = |fleet| (fleet, Renderer::new(fleet));
        Self {
            line: past.line.iter().map(with_renderer).collect(),
            pins: past.pins.iter().map(|(pin, fleet)| (pin.as_str(), Renderer::new(fleet))).collect(),
            after: with_renderer(after),
            guard: Guard::of(after),
            caveats: BTreeMap::new(),
            objections: BTreeMap::new(),
            costs: BTreeMap::new(),
            needs_agent: None,
        }
    }

    fn pinned(&mut self, id: &str, pin: &Pin) -> Result<Desired, Caveat> {
        self.pins
            .get_mut(pin.as_str())
            .and_then(|renderer| renderer.render(id).ok())
            .ok_or(Caveat::UnknownPin)
    }

    /// `None` for a new device.
    fn state_before(&mut self, id: &str) -> Result<Option<Desired>, Caveat> {
        for (fleet, renderer) in &mut self.line {
            match fleet.find(id).map(|device| &device.pin) {
                None => return Ok(None),
                Some(Some(pin)) => return self.pinned(id, pin).map(Some),
                Some(None) => {}
            }
            if let Ok(desired) = renderer.render(id) {
                return Ok(Some(desired));
            }
        }
        Err(Caveat::NoValidCommit)
    }

    pub fn of_device(&mut self, id: &str) -> Result<Vec<Change>, Problems> {
        let (was, is) = (self.line.first().and_then(|(fleet, _)| fleet.find(id)), self.after.0.find(id));
        let entry = |device: &'a Device| {
            (&device.labels, &device.key, &device.recipient, &device.pin, device.retired)
        };
        let mut changes = Vec::new();
        if was.map(entry) != is.map(entry) {
            changes.extend(change("device", was.map(entry_text), is.map(entry_text), Action::Release));
        }
        // A device that leaves the inventory keeps what it has.
        let Some(device) = is else { return Ok(changes) };
        let desired = self.after.1.render(id)?;
        let desired = match &device.pin {
            Some(_) if was.is_some_and(|was| was.pin == device.pin) => return Ok(changes),
            Some(pin) => self.pinned(id, pin),
            None => Ok(desired),
        };
        let (before, desired) = (self.state_before(id), desired.map(hidden::with_access));
        let mut caveat = before.as_ref().err().or(desired.as_ref().err()).copied();
        if let Ok(desired) = &desired {
            let before = before.ok().flatten().map(hidden::with_access);
            let of_state = of_state(before.as_ref(), desired, &self.guard.means(id));
            self.needs_agent = self.needs_agent.take().or(desired.needs_agent().cloned());
            if let Some(cost) =
                Cost::of(before.as_ref(), desired).filter(|_| desired.settings.mode != Mode::Report)
            {
                self.costs.entry(cost).or_default().push(id.into());
            }
            if !of_state.is_empty() {
                for objection in self.guard.objections(desired) {
                    *self.objections.entry(objection).or_default() += 1;
                }
            }
            caveat = caveat.or((desired.settings.mode == Mode::Report && !of_state.is_empty())
                .then_some(Caveat::OnlyReports));
            changes.extend(of_state);
        }
        caveat.into_iter().for_each(|caveat| *self.caveats.entry(caveat).or_default() += 1);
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

fn of_state(before: Option<&Desired>, after: &Desired, means: &Means) -> Vec<Change> {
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
    let old: BTreeMap<_, _> =
        before.iter().flat_map(|before| &before.resources).map(|resource| (&resource.id, resource)).collect();
    // For each resource, the one that it was. Mostly that has the same place.
    let former = |(index, new): (usize, &Resource)| {
        let beside = before.and_then(|before| before.resources.get(index)).filter(|old| old.id == new.id);
        beside.or_else(|| old.get(&new.id).copied())
    };
    let formers: Vec<_> = after.resources.iter().enumerate().map(former).collect();
    let kept = formers.iter().flatten().count();
    for (new, &old) in after.resources.iter().zip(&formers) {
        if old.is_none_or(|old| {
            (old.digest, old.keep, old.ends_agent, old.severity, &old.watchers, &old.remedies)
                != (new.digest, new.keep, new.ends_agent, new.severity, &new.watchers, &new.remedies)
        }) {
            let resource = new.id.to_string();
            let shown = change(&resource, old.map(outline::of), Some(outline::of(new)), Action::Prune);
            let notes = before
                .zip(old)
                .map(|(before, old)| hidden::notes((before, old), (after, new), shown.is_some()))
                .unwrap_or_default();
            let shown = shown.or((!notes.is_empty()).then_some(Change {
                action: Action::Change,
                resource,
                diff: Vec::new(),
            }));
            let doubt = old.and_then(|old| consequences::stale_hash(old, new)).into_iter().collect();
            changes.extend(shown.map(|shown| Change { diff: [shown.diff, notes, doubt].concat(), ..shown }));
        }
    }
    let bare = |action, id: &ResourceId| Change { action, resource: id.to_string(), diff: Vec::new() };
    let (mut gone, mut pruned) = (BTreeMap::new(), Vec::new());
    if kept < old.len() && (after.retired || !after.resources.is_empty()) {
        gone = old.clone();
        after.resources.iter().for_each(|resource| _ = gone.remove(&resource.id));
    }
    for gone in gone.values() {
        let is_needed =
            means.spares(&gone.id) || gone.id.path().is_some_and(|path| means.spares_path(&means.real(path)));
        let is_left_alone = gone.keep || !gone.spec.is_pruned() || is_needed;
        changes.push(bare(if is_left_alone { Action::Release } else { Action::Prune }, &gone.id));
        pruned.extend((!is_left_alone).then_some(*gone));
    }
    let consequence = |(action, id)| Change { diff: consequences::note(after, id), ..bare(action, id) };
    changes.extend(consequences::of(&formers, after, &pruned).into_iter().map(consequence));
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
    let lines = lines.map(|line| format!("{}{}", line.tag(), line.value().trim_end_matches('\n')));
    let ending = match (before.ends_with('\n'), after.ends_with('\n')) {
        _ if before.is_empty() || after.is_empty() => None,
        (true, false) => Some("\\ the final newline goes"),
        (false, true) => Some("\\ a final newline comes"),
        _ => None,
    };
    lines.chain(ending.map(String::from)).collect()
}

/// Who can read secrets besides devices. Whoever chose a scope's key can read that scope.
fn readers_text(fleet: &Fleet) -> Text {
    let operators = fleet.vault().operators.iter().map(|operator| format!("operator {operator}\n"));
    let scopes = fleet.vault().scopes.iter().map(|scope| {
        format!("{} matches {} and has the key {}\n", scope.folder, scope.selector.written(), scope.recipient)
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
