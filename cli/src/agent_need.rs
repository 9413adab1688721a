//! Telling an operator that a commit is too new for some agents.

use serde_json::{Value, json};
use trimtab_fleet::version::AgentNeed;

const CONSEQUENCE: &str = "An older agent finds the whole commit invalid, even if that file is not for its device, and keeps its state until `[agent.update]` upgrades it.";

pub fn sentence(need: &AgentNeed) -> String {
    format!("Every device needs {need}. {CONSEQUENCE}")
}

/// A file's name is text from the repo, so it stands inside code that it cannot end.
pub fn markdown(AgentNeed { version, feature, at }: &AgentNeed) -> String {
    let at = at.to_string().replace('`', "'");
    format!("Every device needs **agent {version} or newer**, for {feature} at `{at}`. {CONSEQUENCE}")
}

pub fn json(AgentNeed { version, feature, at }: &AgentNeed) -> Value {
    json!({"version": version, "for": feature, "at": at.to_string()})
}
