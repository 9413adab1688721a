//! `state = "absent"`, which several kinds take.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Spec,
    format::{Format, Input, Properties},
};
use crate::{Problem, document::Node, json_schema::whole};

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Presence {
    #[default]
    Present,
    Absent,
}

/// The schema of the key `state`.
pub fn presence() -> Value {
    json!({"state": whole::<Presence>()})
}

/// Whether the table says `state = "absent"`, beside which no other key means anything.
pub fn is_absent(body: &Node) -> Result<bool, Problem> {
    if body.get("state").map_or(Ok(Presence::Present), |node| node.decode("state"))? == Presence::Present {
        return Ok(false);
    }
    match body.table("resource")?.iter().find(|(key, _)| *key != "state") {
        Some((key, node)) => Err(node
            .at
            .problem(format!("`{key}` means nothing with state = \"absent\": remove one of the two"))),
        None => Ok(true),
    }
}

/// The format of [`Spec::Absent`], which all kinds of path share.
#[derive(Serialize)]
pub struct Absent;

impl Format for Absent {
    const PROPERTIES: Properties = Properties { keys: &["state"], ..Properties::PATH };

    fn read(_: &Input) -> Result<Spec, Problem> {
        Ok(Spec::Absent)
    }

    fn schema() -> Vec<Value> {
        vec![presence()]
    }

    fn attributes(&self) -> Value {
        json!({"state": "absent"})
    }
}
