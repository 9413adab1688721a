//! Which of its crate's modules a module uses, and the cycles among siblings.

use std::collections::{BTreeMap, BTreeSet};

use crate::source::{Module, Path};

/// Where each path of `module` leads, from the crate's root. Paths into other crates are left out.
///
/// A name that a parent only passes on with `use` counts for the module that it comes from.
pub fn targets(module: &Module, all: &[Module]) -> impl Iterator<Item = Path> {
    module.paths.iter().filter_map(|path| resolve(&module.name, path, all))
}

fn resolve(from: &[String], path: &[String], all: &[Module]) -> Option<Path> {
    let is_module = |name: &[String]| all.iter().any(|module| module.name == name);
    let (first, rest) = path.split_first()?;
    let (mut at, rest) = match first.as_str() {
        "crate" => (Vec::new(), rest),
        "self" => (from.to_vec(), rest),
        "super" => return resolve(from.split_last()?.1, &[&["self".into()], rest].concat(), all),
        _ => (Some([from, &path[..1]].concat()).filter(|child| is_module(child))?, rest),
    };
    for (index, name) in rest.iter().enumerate() {
        if name == "super" {
            at.pop();
        } else if is_module(&[&at, &rest[index..=index]].concat()) {
            at.push(name.clone());
        } else {
            // What a sibling passes on from elsewhere is still a use of that sibling.
            let parents = all.iter().filter(|module| module.name == at && from.starts_with(&at));
            let import = parents.flat_map(|module| &module.imports).find(|(bound, _)| bound == name);
            return import.map_or(Some(at.clone()), |(_, source)| resolve(&at, source, all));
        }
    }
    Some(at)
}

/// Each use of a sibling that is part of a cycle. A module and its parent may know each other.
pub fn cycles(all: &[Module]) -> Vec<String> {
    let mut edges = BTreeMap::new();
    for module in all {
        for target in targets(module, all) {
            if let Some(level) = module.name.iter().zip(&target).position(|(own, other)| own != other) {
                edges.insert((module.name[..=level].join("::"), target[..=level].join("::")), &module.file);
            }
        }
    }
    let reaches = |start: &String, goal: &String| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(next) = pending.pop() {
            pending
                .extend(edges.keys().filter(|(from, to)| from == next && seen.insert(to)).map(|(_, to)| to));
        }
        seen.contains(goal)
    };
    let in_cycles = edges.iter().filter(|((from, to), _)| reaches(to, from));
    in_cycles.map(|((from, to), file)| format!("{file}: {from} uses {to}, which leads back to it")).collect()
}
