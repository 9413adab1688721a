//! Telling an operator that a commit is too new for some agents.

use serde_json::{Value, json};
use trimtab_fleet::{inventory::shard, version::AgentNeed};

const CONSEQUENCE: &str = "An older agent finds the whole commit invalid, even if that file is not for its device, and keeps its state until `[agent.update]` upgrades it.";

/// Who needs it, and what an older agent does.
fn scope(need: &AgentNeed) -> (&'static str, &'static str) {
    match need.is_of_resource {
        true => (
            "Some devices need",
            "An older agent that gets this resource refuses the commit or renders it otherwise, so upgrade those first, with `[agent.update]`.",
        ),
        false if need.feature == shard::FEATURE => (
            "Every device needs",
            "An older agent finds neither its entry nor `[agent.update]` in such a commit, so upgrade every device in an earlier one.",
        ),
        false => ("Every device needs", CONSEQUENCE),
    }
}

pub fn sentence(need: &AgentNeed) -> String {
    let (who, consequence) = scope(need);
    format!("{who} {need}. {consequence}")
}

/// A file's name is text from the repo, so it stands inside code that it cannot end.
pub fn markdown(need @ AgentNeed { version, feature, at, .. }: &AgentNeed) -> String {
    let (who, consequence) = scope(need);
    let at = at.to_string().replace('`', "'");
    format!("{who} **agent {version} or newer**, for {feature} at `{at}`. {consequence}")
}

pub fn json(AgentNeed { version, feature, at, .. }: &AgentNeed) -> Value {
    json!({"version": version, "for": feature, "at": at.to_string()})
}
