//! `[container.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Spec,
    command::Env,
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{Problem, json_schema::of};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Container {
    pub definition: Definition,
    pub engine: Option<Engine>,
    pub state: State,
}

/// What a container is created from. Any change to it takes a new one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Definition {
    pub image: String,
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    pub env: Env,
    #[serde(default)]
    pub ports: Vec<String>,
    #[serde(default)]
    pub volumes: Vec<String>,
    #[serde(default)]
    pub devices: Vec<String>,
    /// Empty for the engine's default, as is `user`.
    #[serde(default)]
    pub network: String,
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub restart: Restart,
    /// Further flags for the engine's `create`.
    #[serde(default)]
    pub options: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Podman,
    Docker,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    Stopped,
}

/// With any but `Always`, a container that exits with 0 has done its work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Restart {
    #[default]
    Always,
    OnFailure,
    No,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    engine: Option<Engine>,
    #[serde(default)]
    state: State,
}

impl Format for Container {
    const PROPERTIES: Properties = Properties {
        keys: &[
            "image",
            "command",
            "env",
            "ports",
            "volumes",
            "devices",
            "network",
            "user",
            "restart",
            "options",
            "engine",
            "state",
            "restart_on",
        ],
        may_hold_secret: |key| matches!(key, "command" | "env"),
        ..Properties::WORKLOAD
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, .. } = *input;
        let (definition, Keys { engine, state }): (Definition, _) = (input.keys()?, input.keys()?);
        let image = &definition.image;
        if !image.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !image.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
        {
            let message =
                format!("image `{image}` is not a name: write \"HOST/NAME:TAG\" or \"HOST/NAME@sha256:…\"");
            return Err(body.place_of("image").problem(message));
        }
        let is_ours = |option: &str| ["--name", "--rm", "--restart", "--replace"].contains(&option);
        let misfit =
            |option: &&String| !option.starts_with("--") || option.split('=').next().is_some_and(is_ours);
        if let Some(option) = definition.options.iter().find(misfit) {
            return Err(body.place_of("options").problem(format!(
            "options cannot have `{option}`: write each as \"--NAME=VALUE\", and leave the name, restarts and removal to the agent"
        )));
        }
        Ok(Spec::Container(Container { definition, engine, state }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Definition>(), of::<Keys>()]
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let sources = self.definition.volumes.iter().filter_map(|volume| volume.split(':').next());
        let paths = sources.filter(|source| source.starts_with('/'));
        graph.prefer_after(index, paths.flat_map(|path| providers::of_path(graph, path)).collect());
    }

    fn effect(&self, change: &Change) -> Effect {
        match change.old {
            _ if self.state != State::Running => Effect::Nothing,
            Some(Spec::Container(old)) if old.state == State::Running => {
                change.of_running(Some(old.definition != self.definition))
            }
            _ => change.of_running(None),
        }
    }
}
