//! `[runbook.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Spec,
    command::{Context, default_timeout},
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{Problem, duration::Span, json_schema::of};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Runbook {
    /// Never empty.
    pub steps: Vec<Step>,
    /// Whether all of it is done. Once this passes, no step's own check matters.
    pub done: Argv,
    pub context: Context,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub name: String,
    pub command: Argv,
    /// Exits with 0 once the step has had its effect.
    pub done: Argv,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// Whether the previous commit still works after it, so that the device may roll back.
    #[serde(default)]
    pub reversible: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    #[serde(default)]
    step: Vec<Step>,
    done: Option<Argv>,
}

impl Format for Runbook {
    const PROPERTIES: Properties = Properties {
        keys: &["step", "done", "holds", "dir", "user", "env"],
        may_hold_secret: |key| key == "env",
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, .. } = *input;
        let Keys { step: steps, done } = input.keys()?;
        let Some(last) = steps.last() else {
            return Err(body.at.problem("this runbook has no step: add one as [[runbook.NAME.step]]"));
        };
        Ok(Spec::Runbook(Runbook {
            done: done.unwrap_or_else(|| last.done.clone()),
            steps,
            context: input.keys()?,
        }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), of::<Context>()]
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let of_steps = self.steps.iter().flat_map(|step| [&step.command, &step.done]);
        let programs: Vec<_> = of_steps.chain([&self.done]).collect();
        graph.prefer_after(index, providers::of_programs(graph, &programs, &self.context));
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
