//! Which `remedies` a resource has on one device, and whether `auto_approve` means any of them.

use super::{draft::Draft, expand::Expansion};
use crate::{
    Place, Problem,
    gap::MOST_REMEDIES,
    resource::{Resource, ResourceId},
    spec::{Spec, reference::Relation},
    text::closest,
};

/// Without what `when` left out, and without what would have nothing to do.
pub fn of(draft: &Draft, found: &Expansion) -> Result<Vec<ResourceId>, Problem> {
    let mut remedies = Vec::new();
    for reference in draft.references.iter().filter(|reference| reference.relation == Relation::Remedy) {
        let target = found.index.get(&reference.target).map(|&index| &found.drafts[index].resource.spec);
        if target.is_some_and(Spec::is_useful_as_remedy) && !remedies.contains(&reference.target) {
            remedies.push(reference.target.clone());
        }
        if remedies.len() > MOST_REMEDIES {
            return Err(reference
                .at
                .problem(format!("there are more than {MOST_REMEDIES} remedies: list fewer")));
        }
    }
    Ok(remedies)
}

/// An id that is like nothing on this device may be meant for others, so it is no cause for a warning.
pub fn auto_approve_warnings(approved: &[ResourceId], resources: &[Resource], at: &Place) -> Vec<Problem> {
    let warning = |id: &ResourceId| {
        let remedies: Vec<_> =
            resources.iter().flat_map(|resource| &resource.remedies).map(ToString::to_string).collect();
        let fix = match closest(&id.to_string(), remedies.iter().map(String::as_str)) {
            _ if remedies.contains(&id.to_string()) => return None,
            _ if resources.iter().any(|resource| resource.id == *id) => {
                "list it in `remedies`, or remove it here".into()
            }
            other => format!("did you mean \"{}\"?", other?),
        };
        Some(at.problem(format!("`auto_approve` names {id}, which is no remedy: {fix}")))
    };
    approved.iter().filter_map(warning).collect()
}
