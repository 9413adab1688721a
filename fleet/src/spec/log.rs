//! `[log.NAME]`: a file or a unit whose lines an operator may ask for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec,
    format::{Format, Input, Properties},
};
use crate::{Problem, json_schema::of, path::Absolute};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Log {
    File(Absolute),
    /// Named as a service is.
    Unit(String),
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    file: Option<Absolute>,
    unit: Option<String>,
}

impl Format for Log {
    const PROPERTIES: Properties = Properties { keys: &["file", "unit"], most: 64, ..Properties::PASSIVE };

    fn read(input: &Input) -> Result<Spec, Problem> {
        match input.keys()? {
            Keys { file: Some(file), unit: None } => Ok(Spec::Log(Self::File(file))),
            Keys { file: None, unit: Some(unit) } => match ResourceId::new(Kind::Service, &unit) {
                Ok(id) => Ok(Spec::Log(Self::Unit(id.name().into()))),
                Err(message) => Err(input.body.place_of("unit").problem(message)),
            },
            _ => Err(input.body.at.problem("a log has one source: give it exactly one of `file` and `unit`")),
        }
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>()]
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
