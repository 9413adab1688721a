//! What a device's commit lets the server ask for. The device checks each request itself, whatever it has said here.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{clipped, is_plain_name};

pub const MOST_TASKS: usize = 64;
/// Of one task, and the most choices for one of them.
pub const MOST_PARAMETERS: usize = 8;
pub const MOST_CHOICES: usize = 32;
pub const LONGEST_CHOICE: usize = 100;
pub const MOST_LOGS: usize = 256;
pub const MOST_TUNNELS: usize = 16;

/// Each parameter of a task with the value that was chosen.
pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Offers {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<TaskOffer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<String>,
    /// By name, the port.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tunnels: BTreeMap<String, u16>,
    /// agent.toml has turned tunnels off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub refuses_tunnels: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct TaskOffer {
    pub name: String,
    /// As the rest of a sentence. Secrets appear as stand-ins.
    pub does: String,
    /// Each with its choices.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, Vec<String>>,
}

impl TaskOffer {
    /// Each parameter must have one of its choices, and there may be no other.
    pub fn check(&self, given: &Parameters) -> Result<(), String> {
        if let Some(other) = given.keys().find(|name| !self.parameters.contains_key(*name)) {
            return Err(format!("the task {} has no parameter `{}`", self.name, clipped(other, 64)));
        }
        let is_unmet = |(name, choices): &(&String, &Vec<String>)| {
            given.get(*name).is_none_or(|value| !choices.contains(value))
        };
        self.parameters.iter().find(is_unmet).map_or(Ok(()), |(name, choices)| {
            Err(format!("the task {} needs `{name}` to be one of {}", self.name, choices.join(", ")))
        })
    }
}

impl Offers {
    pub fn task(&self, name: &str) -> Option<&TaskOffer> {
        self.tasks.iter().find(|task| task.name == name)
    }

    /// Bounds what a device says, before it reaches a page or a terminal.
    pub fn bound(&mut self) {
        let is_sound = |(name, choices): (&String, &Vec<String>)| {
            name.len() <= 64
                && choices.len() <= MOST_CHOICES
                && choices.iter().all(|choice| choice.len() <= LONGEST_CHOICE)
        };
        self.tasks.retain(|TaskOffer { name, parameters, .. }| {
            is_plain_name(name) && parameters.len() <= MOST_PARAMETERS && parameters.iter().all(is_sound)
        });
        self.tasks.truncate(MOST_TASKS);
        self.tasks.iter_mut().for_each(|task| task.does = clipped(&task.does, 200));
        self.logs.retain(|source| source.len() <= 300);
        self.logs.truncate(MOST_LOGS);
        self.tunnels.retain(|name, _| is_plain_name(name));
        while self.tunnels.len() > MOST_TUNNELS {
            self.tunnels.pop_last();
        }
    }
}
