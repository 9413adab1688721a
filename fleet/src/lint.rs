//! What is valid, but probably not meant.

use std::collections::{BTreeMap, BTreeSet};

use unicode_normalization::UnicodeNormalization;

use crate::{
    Fleet, Place, Problem,
    document::{Integer, Node, Value},
    inventory::shard,
    matching::Match,
    role::Role,
    template::Inputs,
    text::closest,
};

impl Fleet {
    /// What is valid, but probably not meant, whichever device one looks at.
    pub fn warnings(&self) -> Vec<Problem> {
        [
            idle(self),
            idle_exclusions(self),
            octal_vars(self),
            near_misses(self),
            unused_vars(self),
            unsharded(self),
            self.risky_settings(),
        ]
        .concat()
    }
}

/// Entries and keys that lie where a device must fetch many to get its own.
fn unsharded(fleet: &Fleet) -> Vec<Problem> {
    const MANY: usize = 1_000;
    let mut counts = BTreeMap::<_, usize>::new();
    for file in fleet.devices().map(|device| &*device.at.file) {
        *counts.entry(shard::inside(file).map_or("devices", |_| file)).or_default() += 1;
    }
    let of_devices = counts.into_iter().map(|(place, count)| (place.to_owned(), count, "devices"));
    let of_keys = fleet.vault.scopes.iter().map(|scope| {
        let folder = format!("{}/keys", scope.folder);
        let count = fleet.tree.under(&folder).filter(|(_, name, _)| !name.contains('/')).count();
        (folder, count, "keys")
    });
    let crowded = of_devices.chain(of_keys).filter(|(_, count, _)| *count > MANY);
    let warnings = crowded.map(|(place, count, things)| {
        Place::file(&place).problem(format!(
            "a device goes through all {count} {things} here to find its own: run `trimtab shard`, once every agent is 0.2.0 or newer"
        ))
    });
    warnings.collect()
}

/// Roles and groups that match no device.
fn idle(fleet: &Fleet) -> Vec<Problem> {
    let roles = fleet.roles.iter().map(|role| (format!("{}/role.toml", role.folder), &role.selector, "role"));
    let groups = fleet.groups.iter().map(|group| (group.file.clone(), &group.selector, "group"));
    let idle = roles.chain(groups).filter_map(|(file, selector, noun)| {
        Some(
            Place::file(&file)
                .problem(format!("this {noun} matches no device: {}", mismatch(fleet, selector)?)),
        )
    });
    idle.collect()
}

/// A device without the label passes an exclusion, so a typo in its name excludes nothing.
fn idle_exclusions(fleet: &Fleet) -> Vec<Problem> {
    let roles = fleet.roles.iter().map(|role| (format!("{}/role.toml", role.folder), &role.selector));
    let groups = fleet.groups.iter().map(|group| (group.file.clone(), &group.selector));
    let is_unknown = |label: &str| {
        fleet.devices().len() > 0 && fleet.devices().all(|device| !device.labels.contains_key(label))
    };
    let idle = roles.chain(groups).filter_map(|(file, selector)| {
        let (label, ..) =
            selector.conditions().find(|&(label, is_excluded, _)| is_excluded && is_unknown(label))?;
        Some(Place::file(&file).problem(format!(
            "no device has the label `{label}`, so `not` excludes none: check its spelling"
        )))
    });
    idle.collect()
}

/// `0o644` in a template is 420, which is a valid mode too.
fn octal_vars(fleet: &Fleet) -> Vec<Problem> {
    let shared =
        fleet.groups.iter().map(|group| &group.layer).chain([&fleet.file.layer]).map(|layer| &layer.vars);
    let leaves = fleet.roles.iter().map(|role| &role.vars).chain(shared).flat_map(|vars| vars.leaves("vars"));
    let octal = leaves.filter_map(|(name, node)| match node.value {
        Value::Integer(Integer { value, octal: true }) => Some(
            node.at
                .problem(format!("a template prints {name} as {value}: for a mode, write \"{value:04o}\"")),
        ),
        _ => None,
    });
    octal.collect()
}

/// Label values that look like one in a `match`, and do not match it. Each is named once.
fn near_misses(fleet: &Fleet) -> Vec<Problem> {
    let folded = |value: &str| value.trim().nfkc().collect::<String>().to_lowercase();
    let selectors =
        fleet.roles.iter().map(|role| &role.selector).chain(fleet.groups.iter().map(|group| &group.selector));
    let wanted: BTreeSet<_> = selectors
        .flat_map(Match::conditions)
        .flat_map(|(label, _, values)| values.iter().map(move |value| (label, value)))
        .collect();
    let by_look: BTreeMap<_, _> =
        wanted.iter().map(|(label, value)| ((*label, folded(value)), value)).collect();
    let mut seen = wanted.clone();
    let labels = fleet
        .devices()
        .flat_map(|device| device.labels.iter().map(move |(label, value)| (device, (label.as_str(), value))));
    let misses = labels.filter(|(_, label)| seen.insert(*label)).filter_map(|(device, (label, value))| {
        let other = by_look.get(&(label, folded(value)))?;
        Some(device.at.problem(format!(
            "{label} is \"{value}\", which does not match \"{other}\", since its case, spaces or accents are written differently: copy that spelling"
        )))
    });
    misses.collect()
}

/// What to do about a `match` that selects nothing. A fleet that has no devices yet needs no advice.
fn mismatch(fleet: &Fleet, selector: &Match) -> Option<String> {
    if fleet.devices().len() == 0 || fleet.devices().any(|device| selector.selects(&device.labels)) {
        return None;
    }
    let slip = selector.0.iter().find_map(|(label, values)| {
        let known = || fleet.devices().filter_map(|device| device.labels.get(label));
        let unknown = values.iter().filter(|value| !known().any(|known| known == *value));
        let other = unknown.filter_map(|value| closest(value, known().map(String::as_str))).next()?;
        Some(format!("did you mean {label} = \"{other}\"?"))
    });
    Some(slip.unwrap_or_else(|| "check its `match`, or give a device those labels".into()))
}

fn unused_vars(fleet: &Fleet) -> Vec<Problem> {
    let inputs =
        |role: &Role| Inputs::of_vars(role.declarations.iter().chain(&role.broken).map(|own| &own.inputs));
    let of_roles: Vec<_> = fleet.roles.iter().map(inputs).collect();
    let unused = |name: &str, node: &Node, whom: &str| {
        node.at.problem(format!("{whom} uses the var `{name}`: check its spelling, or remove it"))
    };
    let mut problems = Vec::new();
    for (role, inputs) in fleet.roles.iter().zip(&of_roles) {
        let own =
            role.vars.table("vars").into_iter().flatten().filter(|(name, _)| !inputs.may_read_var(name));
        problems.extend(own.map(|(name, node)| unused(name, node, "nothing in this role")));
    }
    let groups = fleet.groups.iter().map(|group| &group.layer);
    let layers =
        [&fleet.file.layer].into_iter().chain(groups).chain(fleet.devices().map(|device| &device.layer));
    let mut first = BTreeMap::new();
    for (name, node) in layers.flat_map(|layer| layer.vars.table("vars").into_iter().flatten()) {
        first.entry(name).or_insert(node);
    }
    let of_all = Inputs::of_vars(of_roles.iter());
    first.retain(|name, _| !fleet.lacks_role && !of_all.may_read_var(name));
    problems.extend(first.into_iter().map(|(name, node)| unused(name, node, "no role")));
    problems
}
