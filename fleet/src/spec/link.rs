//! `[link."/PATH"]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Kind, Spec, is_absent, keys, path};
use crate::{Problem, document::Node, resource::ResourceId};

pub(super) const KEYS: &[&str] = &["target", "state"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// Written into the link as it stands.
    pub target: String,
}

pub(super) fn read(id: &ResourceId, body: &Node) -> Result<Spec, Problem> {
    if is_absent(body)? {
        return Ok(Spec::Absent);
    }
    let link: Link = keys(Kind::Link, body)?;
    let (target, at) = (&link.target, body.place_of("target"));
    if target.is_empty() || target.len() > 1024 || target.contains(char::is_control) {
        return Err(at.problem("target is not a path: write what the link should point to"));
    }
    let folder = if target.starts_with('/') { "" } else { path::ancestors(id.name()).next().unwrap_or("") };
    match path::follow(folder, target) {
        None => Err(at.problem(format!("target `{target}` leaves the device's `root`: remove a `..`"))),
        Some(reached) if reached == id.name()[1..] => {
            Err(at.problem("this link points to itself: change its target"))
        }
        Some(_) => Ok(Spec::Link(link)),
    }
}
