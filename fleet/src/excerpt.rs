//! The share of a repo that one device keeps.

use std::collections::BTreeSet;

use crate::{
    Desired, Fleet, Tree,
    spec::{Kind, custom},
    template::folders,
};

impl Fleet {
    /// The part of the repo from which `desired` renders again: a small fleet of that one device.
    pub fn excerpt(&self, desired: &Desired) -> Tree {
        let mut tree = Tree::default();
        let Some(device) = self.find(&desired.device) else { return tree };
        tree.insert(&*device.at.file, device.excerpt.clone());
        let groups = self.groups.iter().filter(|group| group.selector.selects(&device.labels));
        let mut paths = vec!["fleet.toml".to_owned()];
        paths.extend(groups.map(|group| group.file.clone()));
        paths.extend(self.vault.files_for(device));
        // Whole roles: a template may include a file only for some values of a secret.
        let mut whole = BTreeSet::new();
        for role in self.roles.iter().filter(|role| role.selector.selects(&device.labels)) {
            let own = role.declarations.iter().filter(|declaration| declaration.kind == Kind::Custom);
            let kinds = own.map(|declaration| custom::folder(&declaration.name));
            whole.extend(kinds.chain(folders(&self.tree, &role.folder).map(String::from)));
        }
        paths.extend(
            whole.iter().flat_map(|folder| self.tree.under(folder)).map(|(path, ..)| path.to_owned()),
        );
        for path in paths {
            if let Some(file) = self.tree.get(&path) {
                tree.insert(path, file.clone());
            }
        }
        tree
    }
}
