//! The vars that each role of one device sees.
//!
//! The layers of the fleet and the groups are merged once, so that a role costs only as much as its own defaults.

use std::{cell::OnceCell, collections::BTreeMap};

use minijinja::{
    Value as Jinja,
    value::{Serde, merge_maps},
};

use crate::{
    Place, Problem,
    document::{Node, Table, Value},
    vars::overlay,
};

/// What several layers of TOML do to a value that they are laid over, one after the other.
enum Effect<'a> {
    Set(&'a Node),
    Table {
        at: &'a Place,
        /// A weaker layer has set something that is no table, so nothing of the value remains.
        replaces: bool,
        entries: BTreeMap<&'a str, Effect<'a>>,
    },
}

impl<'a> Effect<'a> {
    fn of(node: &'a Node, replaces: bool) -> Self {
        let Value::Table(table) = &node.value else { return Self::Set(node) };
        let entries = table.iter().map(|(key, node)| (key.as_str(), Self::of(node, false))).collect();
        Self::Table { at: &node.at, replaces, entries }
    }

    fn add(&mut self, stronger: &'a Node) {
        let (Self::Table { entries, .. }, Value::Table(table)) = (&mut *self, &stronger.value) else {
            *self = Self::of(stronger, true);
            return;
        };
        for (key, node) in table {
            entries.entry(key).and_modify(|effect| effect.add(node)).or_insert_with(|| Self::of(node, false));
        }
    }

    fn get(&self, key: &str) -> Option<&Self> {
        if let Self::Table { entries, .. } = self { entries.get(key) } else { None }
    }

    fn on(&self, base: Option<&Node>) -> Node {
        let (at, replaces, entries) = match self {
            Self::Set(node) => return (*node).clone(),
            Self::Table { at, replaces, entries } => (*at, *replaces, entries),
        };
        let (at, mut table) = match base {
            Some(Node { at, value: Value::Table(table) }) if !replaces => (at, table.clone()),
            _ => (at, Table::new()),
        };
        for (key, effect) in entries {
            let node = effect.on(table.get(*key));
            table.insert((*key).into(), node);
        }
        Node { at: at.clone(), value: Value::Table(table) }
    }
}

/// What is the same for all roles of a device.
pub struct SharedVars<'a> {
    effect: Effect<'a>,
    /// The vars of the fleet and the groups.
    merged: Node,
    for_templates: OnceCell<Jinja>,
    /// Its cells take their type from what lies below them, so it is laid over each role's vars anew.
    device: &'a Node,
    /// The names in `merged` that the device may override.
    overridden: Vec<String>,
}

impl<'a> SharedVars<'a> {
    /// `layers` are those of the fleet and the groups, weakest first.
    pub fn new(layers: impl Iterator<Item = &'a Node>, device: &'a Node) -> Self {
        let mut effect = Effect::Table { at: &device.at, replaces: false, entries: BTreeMap::new() };
        layers.for_each(|layer| effect.add(layer));
        let merged = effect.on(None);
        let mut own: Vec<_> = entries(device).map(|(name, _)| name.to_ascii_lowercase()).collect();
        own.sort_unstable();
        let is_overridden = |name: &&String| own.binary_search(&name.to_ascii_lowercase()).is_ok();
        let overridden = entries(&merged).map(|(name, _)| name).filter(is_overridden).cloned().collect();
        Self { effect, merged, for_templates: OnceCell::new(), device, overridden }
    }

    pub fn over(&'a self, defaults: &Node) -> Result<Vars<'a>, Problem> {
        let mut table = Table::new();
        for (name, default) in entries(defaults) {
            let node =
                self.effect.get(name).map_or_else(|| default.clone(), |effect| effect.on(Some(default)));
            table.insert(name.clone(), node);
        }
        for (name, node) in self.overridden.iter().filter_map(|name| Some((name, self.merged.get(name)?))) {
            table.entry(name.clone()).or_insert_with(|| node.clone());
        }
        let mut own = Node { at: defaults.at.clone(), value: Value::Table(table) };
        overlay(&mut own, self.device, "vars")?;
        Ok(Vars { own, shared: self })
    }

    /// The device's vars without any role's defaults.
    pub fn whole(&self) -> Result<Node, Problem> {
        let mut whole = self.merged.clone();
        overlay(&mut whole, self.device, "vars").map(|()| whole)
    }
}

/// One role's vars on one device.
pub struct Vars<'a> {
    /// Those for which the role has a default, or the device a value. They hide the shared ones.
    own: Node,
    shared: &'a SharedVars<'a>,
}

impl Vars<'_> {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.own.get(name).or_else(|| self.shared.merged.get(name))
    }

    pub fn all(&self) -> BTreeMap<&String, &Node> {
        let mut all: BTreeMap<_, _> = entries(&self.shared.merged).collect();
        all.extend(entries(&self.own));
        all
    }

    pub fn into_own(self) -> Node {
        self.own
    }

    pub fn for_templates(&self) -> Jinja {
        let shared = self.shared.for_templates.get_or_init(|| Jinja::from(Serde(&self.shared.merged)));
        merge_maps([shared.clone(), Jinja::from(Serde(&self.own))])
    }
}

fn entries(node: &Node) -> impl Iterator<Item = (&String, &Node)> {
    node.table("vars").into_iter().flatten()
}
