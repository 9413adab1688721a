//! `[task.NAME]`

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, ResourceId, Spec,
    command::{Context, Env},
    format::{Format, Input, Properties},
};
use crate::{
    Problem,
    duration::Span,
    json_schema::of,
    report::{LONGEST_CHOICE, MOST_CHOICES, MOST_PARAMETERS, MOST_TASKS, Parameters},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    /// Restarts a workload, runs a `run`, or reboots.
    Does(ResourceId),
    #[serde(untagged)]
    Command(TaskCommand),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TaskCommand {
    pub command: Argv,
    /// Each with its choices.
    pub parameters: BTreeMap<String, Vec<String>>,
    pub timeout: Span,
    pub context: Context,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    command: Option<Argv>,
    #[schemars(with = "Option<String>")]
    does: Option<ResourceId>,
    #[serde(default)]
    parameters: BTreeMap<String, Vec<String>>,
    timeout: Option<Span>,
}

impl TaskCommand {
    /// Each parameter becomes a variable, and takes the place of any argument that is just `$NAME`.
    pub fn with(&self, chosen: &Parameters) -> Result<(Argv, Context), String> {
        let mut argv = self.command.clone();
        for word in &mut argv.arguments {
            if let Some(value) = word.strip_prefix('$').and_then(|name| chosen.get(name)) {
                word.clone_from(value);
            }
        }
        let env = self.context.env.iter().chain(chosen).map(|(name, value)| (name.clone(), value.clone()));
        let env = Env::try_from(env.collect::<BTreeMap<_, _>>())?;
        Ok((argv, Context { env, ..self.context.clone() }))
    }
}

fn check_parameters(parameters: &BTreeMap<String, Vec<String>>) -> Result<(), String> {
    if parameters.len() > MOST_PARAMETERS {
        return Err(format!("a task may have {MOST_PARAMETERS} parameters: list fewer"));
    }
    for (name, choices) in parameters {
        Env::try_from(BTreeMap::from([(name.clone(), String::new())]))?;
        let is_odd = |choice: &String| choice.len() > LONGEST_CHOICE || choice.contains(char::is_control);
        if name.len() > 64 || !(1..=MOST_CHOICES).contains(&choices.len()) || choices.iter().any(is_odd) {
            return Err(format!(
                "the parameter `{name}` needs a name of up to 64 characters, and 1 to {MOST_CHOICES} choices of one line and up to {LONGEST_CHOICE} bytes"
            ));
        }
    }
    Ok(())
}

impl Format for Task {
    const PROPERTIES: Properties = Properties {
        keys: &["command", "does", "parameters", "dir", "user", "env", "timeout"],
        may_hold_secret: |key| matches!(key, "command" | "env"),
        calls: Some("does"),
        most: MOST_TASKS,
        ..Properties::PASSIVE
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let (Keys { command, does, parameters, timeout }, body) = (input.keys()?, input.body);
        let of_command = ["parameters", "dir", "user", "env", "timeout"];
        match (command, does) {
            (Some(command), None) => {
                check_parameters(&parameters)
                    .map_err(|message| body.place_of("parameters").problem(message))?;
                let (timeout, context) = (timeout.unwrap_or(Span::seconds(300)), input.keys()?);
                Ok(Spec::Task(Self::Command(TaskCommand { command, parameters, timeout, context })))
            }
            (None, Some(_)) if let Some(key) = of_command.iter().find(|key| body.get(key).is_some()) => {
                Err(body.place_of(key).problem(format!("`{key}` is for a task with a `command`: remove it")))
            }
            (None, Some(target)) if target.kind().can_mend() => Ok(Spec::Task(Self::Does(target))),
            (None, Some(target)) => Err(body.place_of("does").problem(format!(
                "a task cannot do {target}: name a service, container, compose, run or reboot"
            ))),
            _ => Err(body.at.problem("a task does one thing: give it exactly one of `command` and `does`")),
        }
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), of::<Context>()]
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
