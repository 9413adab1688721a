//! Which files of a commit one device has to fetch and read.
//!
//! It takes two rounds. The outline is what decides the device's labels, roles and scopes. The whole share adds the
//! files of those. Both follow from the signed commit alone, so no host has a say in what is left out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    Tree, document,
    inventory::{self, shard},
    matching::Match,
    secrets,
    template::SHARED,
    tree::is_aside,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    device: String,
    /// Folders of roles and scopes, and single values of other scopes.
    own: BTreeSet<String>,
    recipient: Option<String>,
}

/// What a folder of a commit lists.
pub struct Entry {
    pub name: String,
    pub is_folder: bool,
}

type Choice<'a> = Box<dyn Fn(&Entry) -> bool + 'a>;

impl Share {
    pub fn outline(device: &str) -> Self {
        Self { device: device.into(), own: BTreeSet::new(), recipient: None }
    }

    pub fn device(&self) -> &str {
        &self.device
    }

    /// The whole share. `tree` is the outline's files, and `left_out` what it has left out of each role and scope.
    pub fn widen(&self, tree: &Tree, left_out: &[String]) -> Self {
        let mut share = self.clone();
        // The commit is then invalid for this device, whatever else it has.
        let Some(device) = inventory::find(tree, &self.device) else {
            return share;
        };
        share.recipient = device.recipient.as_ref().map(|recipient| recipient.as_str().into());
        share.own.insert(SHARED.into());
        for (root, name) in [("roles", "role.toml"), ("secrets", "scope.toml")] {
            for (path, inside, file) in tree.under(root) {
                let Some((folder, _)) = inside.split_once('/').filter(|(_, rest)| *rest == name) else {
                    continue;
                };
                let selector = document::parse(path, file.bytes()).ok();
                let selector = selector.and_then(|mut document| Match::take_from(&mut document).ok());
                // In doubt it is taken, since a role without its files would prune them.
                if selector.is_none_or(|selector| selector.selects(&device.labels)) {
                    share.own.insert(format!("{root}/{folder}"));
                }
            }
        }
        // A name that only other scopes have must stay defined, and one of its values does that.
        let values = left_out.iter().filter(|path| path.starts_with("secrets/") && path.ends_with(".age"));
        let (own, others): (Vec<_>, Vec<_>) = values
            .filter_map(|path| path.rsplit_once('/'))
            .partition(|(scope, _)| share.own.contains(*scope));
        let mut names: BTreeSet<_> = own.into_iter().map(|(_, name)| name).collect();
        let firsts = others.into_iter().filter(|(_, name)| names.insert(name));
        share.own.extend(firsts.map(|(scope, name)| format!("{scope}/{name}")));
        share
    }

    /// Tells of each of the `entries` of `folder` whether it belongs to the share.
    pub fn choose<'a>(&'a self, folder: &'a str, entries: &'a [Entry]) -> Choice<'a> {
        let has = |name: &str| entries.iter().any(|entry| entry.name == name && !entry.is_folder);
        let is_own = self.own.contains(folder);
        let is_own_file = |entry: &Entry| entry.name.strip_suffix(".toml") == Some(&self.device);
        match *folder.split('/').collect::<Vec<_>>() {
            ["devices"] => Box::new(move |entry| {
                is_own_file(entry) || !(entry.name.ends_with(".toml") || is_aside(&entry.name))
            }),
            ["devices", _] if folder == shard::FOLDER => {
                let own = shard::range_of(&self.device, entries.iter().filter_map(Entry::folder));
                Box::new(move |entry| Some(entry.name.as_str()) == own)
            }
            ["devices", _, _] if folder.starts_with(shard::FOLDER) => {
                let own = shard::range_of(&self.device, entries.iter().filter_map(Entry::sheet));
                Box::new(move |entry| is_own_file(entry) || (own.is_some() && entry.sheet() == own))
            }
            // A folder that lacks its role.toml is read, so that the commit is found invalid.
            ["roles", _] if !is_own && (has("role.toml") || folder == SHARED) => {
                Box::new(|entry| entry.name == "role.toml")
            }
            ["secrets", _] if !is_own && has("scope.toml") => Box::new(move |entry| {
                entry.name == "scope.toml" || self.own.contains(&format!("{folder}/{}", entry.name))
            }),
            ["secrets", _, "keys", ref inside @ ..] => {
                let Some(recipient) = &self.recipient else { return Box::new(|_| false) };
                let next = secrets::key_folder(recipient).split('/').nth(inside.len()).map(String::from);
                Box::new(move |entry| match entry.is_folder {
                    true => Some(&entry.name) == next.as_ref(),
                    false => entry.name.split('.').next() == Some(recipient),
                })
            }
            _ => Box::new(|_| true),
        }
    }
}

impl Entry {
    fn folder(&self) -> Option<&str> {
        self.is_folder.then_some(&self.name)
    }

    /// The name of a CSV file, without its ending.
    fn sheet(&self) -> Option<&str> {
        shard::sheet_stem(&self.name).filter(|_| !self.is_folder)
    }
}
