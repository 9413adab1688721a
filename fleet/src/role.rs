//! `roles/NAME/role.toml`: resources, not yet rendered, for the devices that match.

use std::collections::BTreeSet;

use crate::{
    Place, Problem, Problems, Tree,
    document::{self, Node},
    matching::Match,
    spec::{Kind, SHARED_KEYS},
    tree::is_aside,
};

#[derive(Clone, Debug)]
pub struct Role {
    /// `roles/NAME`
    pub folder: String,
    pub selector: Match,
    /// Defaults that only this role sees.
    pub vars: Node,
    /// In the order of the file.
    pub declarations: Vec<Declaration>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub kind: Kind,
    /// A template.
    pub name: String,
    pub body: Node,
}

pub fn read_all(tree: &Tree, problems: &mut Problems) -> Vec<Role> {
    let mut names = BTreeSet::new();
    for (path, inside, _) in tree.under("roles").filter(|(path, ..)| !is_aside(path)) {
        match inside.split_once('/') {
            Some((name, _)) => drop(names.insert(name)),
            None => problems
                .push(Place::file(path).problem("a role is a folder: move this to roles/NAME/role.toml")),
        }
    }
    names.into_iter().filter_map(|name| problems.keep(read(tree, format!("roles/{name}")))).collect()
}

fn read(tree: &Tree, folder: String) -> Result<Role, Problems> {
    let path = format!("{folder}/role.toml");
    // Read as "no role", a misnamed file would prune everything that the role had declared.
    let missing = || {
        Place::file(&path)
            .problem("this file is missing, but its folder has others: add it, or remove the folder")
    };
    let mut document = document::parse(&path, tree.get(&path).ok_or_else(missing)?.bytes())?;
    document.only_keys(&[["match", "vars"].as_slice(), &Kind::ALL.map(Kind::name)].concat())?;
    let selector = Match::take_from(&mut document)?;
    let vars = document.take_table("vars")?;

    let (mut declarations, mut problems) = (Vec::new(), Problems::default());
    for kind in Kind::ALL {
        for (name, body) in document.take_table(kind.name())?.table(kind.name())? {
            if problems.keep(check_keys(kind, name, body)).is_some() {
                declarations.push(Declaration { kind, name: name.clone(), body: body.clone() });
            }
        }
    }
    declarations.sort_by_key(|declaration| declaration.body.at.line);
    problems.or(Role { folder, selector, vars, declarations })
}

/// Done here and not in rendering, so that a typo shows even where no device matches yet.
fn check_keys(kind: Kind, name: &str, body: &Node) -> Result<(), Problem> {
    let word = kind.name();
    let Ok(table) = body.table(name) else {
        return Err(body
            .at
            .problem(format!("this {word} has no name: put `{name}` under [{word}.\"NAME\"]")));
    };
    let known = [kind.keys(), &SHARED_KEYS].concat();
    // `[service.backup.timer]` is a table `timer` inside the service `backup`.
    if let Some((key, node)) =
        table.iter().find(|(key, node)| !known.contains(&key.as_str()) && node.table(key).is_ok())
        && table.len() == 1
    {
        return Err(node.at.problem(format!(
            "unknown key `{key}`: a name with a dot needs quotes, as in [{word}.\"{name}.{key}\"]"
        )));
    }
    body.only_keys(&known)
}
