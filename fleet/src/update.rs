//! Finding `[agent.update]`, the agent that a device should run, in a commit that may be invalid.

pub use crate::settings::Update;
use crate::{
    Place, Tree,
    document::{self, Node},
    inventory,
    matching::{Labels, Match},
    vars::overlay,
};

impl Update {
    /// Reads only what it takes to find the table, so that an agent can upgrade itself out of a format that is too new for it.
    pub fn wanted(tree: &Tree, device: &str) -> Option<Self> {
        let parse = |path: &str| document::parse(path, tree.get(path)?.bytes()).ok();
        let own = inventory::own_file(tree, device).and_then(parse);
        let labels: Labels = match &own {
            Some(own) => {
                own.get("labels").and_then(|labels| labels.decode("labels").ok()).unwrap_or_default()
            }
            None => inventory::find(tree, device)?.labels.as_ref().clone(),
        };
        let mut groups: Vec<_> = tree
            .under("groups")
            .filter(|(path, ..)| path.ends_with(".toml") && !crate::tree::is_aside(path))
            .filter_map(|(path, ..)| parse(path))
            .collect();
        groups.retain_mut(|group| Match::take_from(group).is_ok_and(|selector| selector.selects(&labels)));
        groups.sort_by_key(|group| {
            group.get("priority").and_then(|node| node.decode::<i64>("priority").ok()).unwrap_or(0)
        });

        let mut merged = Node::empty_table(Place::file("fleet.toml"));
        for layer in parse("fleet.toml").iter().chain(&groups).chain(&own) {
            if let Some(table) = layer.get("agent").and_then(|agent| agent.get("update")) {
                overlay(&mut merged, table, "update").ok()?;
            }
        }
        // A later format may describe its patches in another way, and the whole file does without them.
        Self::read(&merged).ok().or_else(|| merged.take("download").and_then(|_| Self::read(&merged).ok()))
    }
}
