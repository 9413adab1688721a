//! `[compose.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    command::Env,
    container::{Engine, State},
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{Problem, json_schema::of, path::Absolute};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Compose {
    /// On the device.
    pub file: Absolute,
    /// For `${NAME}` in the file.
    #[serde(default)]
    pub env: Env,
    pub engine: Option<Engine>,
    #[serde(default)]
    pub state: State,
}

impl Format for Compose {
    const PROPERTIES: Properties = Properties {
        keys: &["file", "env", "engine", "state", "restart_on"],
        may_hold_secret: |key| key == "env",
        ..Properties::WORKLOAD
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        input.keys().map(Spec::Compose)
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    /// Compose's own rule for the name of a project.
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        if crate::text::is_plain_name(name) && !name.contains(|c: char| c == '.' || c.is_ascii_uppercase()) {
            return Ok(name.into());
        }
        Err(format!("`{name}` cannot name a compose project: use small letters, digits, `-` and `_`"))
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, providers::of_path(graph, &self.file));
    }

    fn effect(&self, change: &Change) -> Effect {
        match change.old {
            _ if self.state != State::Running => Effect::Nothing,
            Some(Spec::Compose(old)) if old.state == State::Running => {
                let has_new_file = old.file != self.file || change.written.contains(&&*self.file);
                change.of_running(Some(has_new_file || old.env != self.env))
            }
            _ => change.of_running(None),
        }
    }
}
