//! `[group.NAME]`: a group of accounts on the device.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    access::Account,
    format::{Format, Input, Properties, SECOND},
    graph::Graph,
    merge::{Conflict, either},
};
use crate::{Problem, json_schema::of};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Group {
    pub gid: Option<u32>,
}

impl Format for Group {
    const PROPERTIES: Properties = Properties { keys: &["gid"], since: Some(SECOND), ..Properties::PLAIN };

    fn read(input: &Input) -> Result<Spec, Problem> {
        input.keys().map(Spec::Group)
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        Account::check_name(name, "group")
    }

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        Ok(Self { gid: either("gid", &self.gid, &other.gid)? })
    }

    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        let twin = graph.of_kind(Kind::Group).find(|&other| {
            other < index && self.gid.is_some() && *graph.vertex(other).spec == Spec::Group(self.clone())
        });
        twin.map(|twin| graph.vertex(twin)).map_or(Ok(()), |twin| {
            Err(graph
                .vertex(index)
                .at
                .problem(format!("{} at {} has the same gid: change one of the two", twin.id, twin.at)))
        })
    }
}
