//! `[runbook.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Argv, Kind,
    command::{Context, default_timeout},
    keys,
};
use crate::{Problem, document::Node, duration::Span};

pub(super) const KEYS: &[&str] = &["step", "done", "holds", "dir", "user", "env"];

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
pub(crate) struct Keys {
    #[serde(default)]
    step: Vec<Step>,
    done: Option<Argv>,
}

pub(super) fn read(body: &Node) -> Result<Runbook, Problem> {
    let Keys { step: steps, done } = keys(Kind::Runbook, body)?;
    let Some(last) = steps.last() else {
        return Err(body.at.problem("this runbook has no step: add one as [[runbook.NAME.step]]"));
    };
    Ok(Runbook {
        done: done.unwrap_or_else(|| last.done.clone()),
        steps,
        context: keys(Kind::Runbook, body)?,
    })
}
