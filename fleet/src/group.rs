//! `groups/NAME.toml`: vars and agent settings for the devices that match.

use crate::{
    Place, Problem, Problems, Tree, document,
    matching::{Labels, Match},
    settings::Layer,
    tree::is_aside,
    vars::{disagreement, overlay},
};

#[derive(Clone, Debug)]
pub struct Group {
    pub file: String,
    pub selector: Match,
    priority: i64,
    pub layer: Layer,
}

/// Every group, weakest first.
pub fn read_all(tree: &Tree, problems: &mut Problems) -> Vec<Group> {
    let files = tree.under("groups").filter(|(path, ..)| !is_aside(path));
    let mut groups: Vec<_> =
        files.filter_map(|(path, name, file)| problems.keep(read(path, name, file.bytes()))).collect();
    groups.sort_by_key(|group| group.priority);
    groups
}

fn read(path: &str, name: &str, bytes: &[u8]) -> Result<Group, Problems> {
    if name.contains('/') || !name.ends_with(".toml") {
        return Err(Place::file(path)
            .problem("this is not a group file: name it groups/NAME.toml, or move it")
            .into());
    }
    let mut document = document::parse_all(path, bytes)?;
    let keys = Problems::both(
        document.check_keys(&["match", "priority", "vars", "agent"]),
        Match::take_from(&mut document),
    );
    let priority = document.get("priority").map_or(Ok(0), |node| node.decode("priority"));
    let (((), selector), (priority, layer)) =
        Problems::both(keys, Problems::both(priority, Layer::take_from(&mut document)))?;
    Ok(Group { file: path.into(), selector, priority, layer })
}

/// The layers of the groups that match, weakest first.
pub fn layers<'a>(groups: &'a [Group], labels: &Labels) -> Result<Vec<&'a Layer>, Problem> {
    let matching: Vec<_> = groups.iter().filter(|group| group.selector.selects(labels)).collect();
    for peers in matching.chunk_by(|a, b| a.priority == b.priority).filter(|peers| peers.len() > 1) {
        // What agrees with all earlier groups together agrees with each.
        let mut earlier = peers[0].layer.clone();
        for Group { layer, .. } in &peers[1..] {
            let vars = disagreement(&layer.vars, &earlier.vars, "vars");
            if let Some((name, here, there)) =
                vars.or_else(|| disagreement(&layer.agent, &earlier.agent, "agent"))
            {
                let there = &there.at;
                return Err(here.at.problem(format!(
                    "{name} has another value at {there}, and both groups match one device: give one group a higher `priority`"
                )));
            }
            overlay(&mut earlier.vars, &layer.vars, "vars")?;
            overlay(&mut earlier.agent, &layer.agent, "agent")?;
        }
    }
    Ok(matching.into_iter().map(|group| &group.layer).collect())
}
