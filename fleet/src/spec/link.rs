//! `[link."/PATH"]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    absent::{is_absent, presence},
    format::{Format, Input, Properties},
};
use crate::{Problem, json_schema::of, path};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    /// Written into the link as it stands.
    pub target: String,
}

impl Format for Link {
    const PROPERTIES: Properties = Properties { keys: &["target", "state"], ..Properties::PATH };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { id, body, .. } = *input;
        if is_absent(body)? {
            return Ok(Spec::Absent);
        }
        let link: Link = input.keys()?;
        let (target, at) = (&link.target, body.place_of("target"));
        if target.is_empty() || target.len() > 1024 || target.contains(char::is_control) {
            return Err(at.problem("target is not a path: write what the link should point to"));
        }
        let folder =
            if target.starts_with('/') { "" } else { path::ancestors(id.name()).next().unwrap_or("") };
        match path::follow(folder, target) {
            None => Err(at.problem(format!("target `{target}` leaves the device's `root`: remove a `..`"))),
            Some(reached) if reached == id.name()[1..] => {
                Err(at.problem("this link points to itself: change its target"))
            }
            Some(_) => Ok(Spec::Link(link)),
        }
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>(), presence()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        path::canonical(name)
    }
}
