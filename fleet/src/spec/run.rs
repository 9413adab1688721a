//! `[run.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Spec,
    command::{Context, default_timeout},
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{Problem, duration::Span, json_schema::of};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub command: Argv,
    /// Exits with 0 if there is nothing to do.
    pub unless: Option<Argv>,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(skip_deserializing)]
    pub context: Context,
    /// It runs only when `run_on`, a probe's `heals` or an approved remedy calls for it.
    #[serde(skip_deserializing)]
    pub on_call: bool,
}

impl Format for Run {
    const PROPERTIES: Properties = Properties {
        keys: &["command", "unless", "run_on", "dir", "user", "env", "timeout"],
        may_hold_secret: |key| matches!(key, "command" | "unless" | "env"),
        can_mend: true,
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let (context, run): (_, Self) = (input.keys()?, input.keys()?);
        let on_call = input.declared.get("run_on").is_some() || run.unless.is_none();
        Ok(Spec::Run(Self { context, on_call, ..run }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>(), of::<Context>()]
    }

    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        if self.on_call { graph.check_is_called_on(index, "`run_on` or `unless`") } else { Ok(()) }
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let programs: Vec<_> = self.unless.iter().chain([&self.command]).collect();
        graph.prefer_after(index, providers::of_programs(graph, &programs, &self.context));
    }

    fn is_pruned(&self) -> bool {
        false
    }

    fn effect(&self, change: &Change) -> Effect {
        change.refresh.map_or(Effect::changed_if(change.old.is_none() && !self.on_call), |_| Effect::Run)
    }
}
