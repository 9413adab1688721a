//! `[run.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Argv, Kind,
    command::{Context, default_timeout},
    keys,
};
use crate::{Problem, document::Node, duration::Span};

pub(super) const KEYS: &[&str] = &["command", "unless", "run_on", "dir", "user", "env", "timeout"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub command: Argv,
    /// Exits with 0 if there is nothing to do.
    pub unless: Option<Argv>,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(skip_deserializing)]
    pub context: Context,
    /// It runs only when `run_on`, a probe's `heals` or an approved remedy calls for it. Rendering sets this.
    #[serde(skip_deserializing)]
    pub on_call: bool,
}

pub(super) fn read(body: &Node) -> Result<Run, Problem> {
    Ok(Run { context: keys(Kind::Run, body)?, ..keys(Kind::Run, body)? })
}
