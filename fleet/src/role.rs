//! `roles/NAME/role.toml`: resources, not yet rendered, for the devices that match.

use std::{collections::BTreeSet, iter::successors};

use crate::{
    Place, Problems, Tree,
    document::{self, Node},
    matching::Match,
    spec::{Kind, format::SECOND, kind_file::Kinds, reference::SHARED_KEYS},
    template::{Inputs, folders},
    tree::is_aside,
    version::AgentNeed,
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
    /// Those with a wrong key. They are not rendered, and a reference to one is no further problem.
    pub broken: Vec<Declaration>,
    /// It has a table of no known kind, whose resources may be referred to.
    pub is_partial: bool,
    /// What an agent must know to read its file.
    pub agent_need: Option<AgentNeed>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub kind: Kind,
    /// A template.
    pub name: String,
    pub body: Node,
    pub inputs: Inputs,
}

/// `None` stands for a role that cannot be read at all.
pub fn read_all(tree: &Tree, kinds: &Kinds, problems: &mut Problems) -> Vec<Option<Role>> {
    let mut names = BTreeSet::new();
    for (path, inside, _) in tree.under("roles").filter(|(path, ..)| !is_aside(path)) {
        match inside.split_once('/') {
            Some((name, _)) => drop(names.insert(name)),
            None => problems
                .push(Place::file(path).problem("a role is a folder: move this to roles/NAME/role.toml")),
        }
    }
    names.retain(|name| folders(tree, "").all(|shared| shared != format!("roles/{name}")));
    let read = |name| {
        let role = read(tree, kinds, format!("roles/{name}"), problems);
        problems.keep(role)
    };
    names.into_iter().map(read).collect()
}

fn read(tree: &Tree, kinds: &Kinds, folder: String, problems: &mut Problems) -> Result<Role, Problems> {
    let path = format!("{folder}/role.toml");
    // Read as "no role", a misnamed file would prune everything that the role had declared.
    let missing = || {
        Place::file(&path)
            .problem("this file is missing, but its folder has others: add it, or remove the folder")
    };
    let mut document = document::parse_all(&path, tree.get(&path).ok_or_else(missing)?.bytes())?;
    let known = [["match", "vars"].as_slice(), &Kind::ALL.map(Kind::name)].concat();
    let is_partial = problems.keep(document.check_keys(&known)).is_none();
    let selector = Match::take_from(&mut document)?;
    let vars = document.take_table("vars")?;
    // Even an empty table of a kind is an unknown key to an agent that does not have the kind.
    let of_kinds = AgentNeed::greatest(Kind::ALL.into_iter().filter_map(|kind| {
        let (version, at) = (kind.properties().since?, document.get(kind.name())?.at.clone());
        Some(AgentNeed { version, feature: format!("the kind `{}`", kind.name()), at, is_of_resource: false })
    }));

    let (mut declarations, mut broken, folder_inputs) = (Vec::new(), Vec::new(), std::cell::OnceCell::new());
    for kind in Kind::ALL {
        let all = document.take_table(kind.name())?;
        // A table of resources, with the start of their names and their keys.
        let mut tables = Vec::new();
        if kind == Kind::Custom {
            for (own, table) in all.into_table("custom")? {
                let at = table.at.clone();
                tables.push((table.into_table(&own)?, format!("{own}."), kinds.get(&own, &at)?.keys()));
            }
        } else {
            tables.push((all.into_table(kind.name())?, String::new(), kind.properties().keys.to_vec()));
        }
        for (table, start, keys) in tables {
            declarations.reserve(table.len());
            for (name, body) in table {
                let is_sound =
                    problems.keep(check_keys(&format!("{}.{start}", kind.name()), &keys, &name, &body));
                let inputs = Inputs::of(&name, &body, tree, &folder, &folder_inputs);
                let declaration = Declaration { kind, name: format!("{start}{name}"), body, inputs };
                if is_sound.is_some() { &mut declarations } else { &mut broken }.push(declaration);
            }
        }
    }
    declarations.sort_by_key(|declaration| declaration.body.at.line);
    let of_keys = declarations.iter().filter_map(|declaration| {
        let mut newer = ["ends_agent"].iter().chain(declaration.kind.properties().newer_keys);
        let (key, node) = newer.find_map(|key| Some((key, declaration.body.get(key)?)))?;
        Some(AgentNeed {
            version: SECOND,
            feature: format!("the key `{key}`"),
            at: node.at.clone(),
            is_of_resource: false,
        })
    });
    let agent_need = AgentNeed::greatest(of_keys.chain(of_kinds));
    Ok(Role { folder, selector, vars, declarations, broken, is_partial, agent_need })
}

/// Done here and not in rendering, so that a typo shows even where no device matches yet.
fn check_keys(kind: &str, keys: &[&str], name: &str, body: &Node) -> Result<(), Problems> {
    let word = kind.trim_end_matches('.');
    if body.table(name).is_err() {
        return Err(body
            .at
            .problem(format!("this {word} has no name: put `{name}` under [{word}.\"NAME\"]"))
            .into());
    }
    let known = [keys, &SHARED_KEYS].concat();
    // `[service.backup.timer]` is a table `timer` inside the service `backup`.
    let parts: Vec<_> =
        successors(stray_table(body, &known), |(_, node)| stray_table(node, &known)).collect();
    if let Some((key, node)) = parts.first() {
        let rest: String = parts.iter().flat_map(|(part, _)| [".", part]).collect();
        let message =
            format!("unknown key `{key}`: a name with a dot needs quotes, as in [{word}.\"{name}{rest}\"]");
        return Err(node.at.problem(message).into());
    }
    body.check_keys(&known)
}

/// The first entry of a table that holds nothing but tables under unknown keys.
fn stray_table<'a>(node: &'a Node, known: &[&str]) -> Option<(&'a String, &'a Node)> {
    let table = node.table("").ok()?;
    let is_stray = |(key, node): (&String, &Node)| !known.contains(&key.as_str()) && node.table(key).is_ok();
    table.first_key_value().filter(|_| table.iter().all(is_stray))
}
