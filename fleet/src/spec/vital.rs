//! `[vital.NAME]`: limits for a vital, or a number of the fleet's own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Kind, Spec,
    command::Context,
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{
    Problem,
    duration::Span,
    json_schema::of,
    path::Absolute,
    text::{PLAIN_NAME, closest, is_plain_name},
    vitals::{BUILTIN, Builtin, MOST_CUSTOM, Number},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Vital {
    pub min: Option<Number>,
    pub max: Option<Number>,
    /// Prints one number. A vital that the agent knows has none.
    pub command: Option<Argv>,
    #[serde(default = "default_period")]
    pub every: Span,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(skip_deserializing)]
    pub context: Context,
}

const fn default_period() -> Span {
    Span::seconds(300)
}

const fn default_timeout() -> Span {
    Span::seconds(10)
}

impl Format for Vital {
    const PROPERTIES: Properties = Properties {
        keys: &["min", "max", "command", "every", "timeout", "dir", "user", "env", "remedies"],
        may_hold_secret: |key| matches!(key, "command" | "env"),
        most: MOST_CUSTOM,
        ..Properties::PASSIVE
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let (vital, name) = (Self { context: input.keys()?, ..input.keys()? }, input.id.name());
        let of_command = ["command", "every", "timeout", "dir", "user", "env"];
        let of_command = of_command.iter().find(|key| input.body.get(key).is_some());
        let message = match (Builtin::named(name), vital.min, vital.max) {
            (_, Some(min), Some(max)) if min > max => "`min` is above `max`: swap them".into(),
            (Some(_), ..) if let Some(key) = of_command => {
                format!("the agent measures `{name}` itself: remove `{key}`, or choose another name")
            }
            (Some(_), None, None) => format!("`{name}` is reported anyway: give it a `max` or a `min`"),
            (Some(Builtin { unit: "%", .. }), _, Some(max)) if !(1.0..100.0).contains(&max.get()) => {
                format!("`{name}` is in percent: give it a `max` from 1 to 99")
            }
            (Some(Builtin { name: "wifi", .. }), Some(min), _) if min.get() >= 0.0 => {
                "`wifi` is in dBm, which are below zero: write `min = -80`".into()
            }
            (None, ..) if vital.command.is_none() => {
                match closest(name, BUILTIN.iter().map(|builtin| builtin.name)) {
                    Some(other) => format!("the agent does not measure `{name}`: did you mean `{other}`?"),
                    None => format!(
                        "the agent does not measure `{name}`: give it a `command` that prints a number"
                    ),
                }
            }
            _ => return Ok(Spec::Vital(vital)),
        };
        Err(input.body.at.problem(message))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>(), of::<Context>()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        match name.strip_prefix("disk:") {
            Some("/") => Ok(name.into()),
            Some(mount) => Ok(format!("disk:{}", &*Absolute::try_from(mount.to_owned())?)),
            None if is_plain_name(name) => Ok(name.into()),
            None => Err(format!("`{name}` cannot name a vital: {PLAIN_NAME}, or write \"disk:/MOUNT\"")),
        }
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let programs: Vec<_> = self.command.iter().collect();
        graph.prefer_after(index, providers::of_programs(graph, &programs, &self.context));
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
