//! `[module.NAME]`: a module of the kernel.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec, file,
    format::{Format, Input, Members, Properties},
    graph::Graph,
    service::MANAGED,
};
use crate::{Problem, json_schema::of, text::clipped};

const AT_BOOT: &str = "/etc/modules-load.d";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Module {
    pub state: State,
    /// As modprobe takes them: `NAME=VALUE`, with spaces between.
    pub options: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    #[serde(alias = "present")]
    Loaded,
    Absent,
}

impl Format for Module {
    const PROPERTIES: Properties = Properties { keys: &["state", "options"], ..Properties::COMPOSITE };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let module: Self = input.keys()?;
        let refuse =
            |message: &str| Err(input.body.place_of("options").problem(format!("options {message}")));
        match module.options.trim() {
            "" => Ok(Spec::Module(module)),
            _ if module.state == State::Absent => {
                refuse("mean nothing with state = \"absent\": remove one of the two")
            }
            text if text.contains(char::is_control) || text.ends_with('\\') || text.len() > 1024 => {
                refuse("must be one line of at most 1,024 bytes: write them as in \"debug=1 mode=2\"")
            }
            text => Ok(Spec::Module(Self { options: text.into(), ..module })),
        }
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    /// The kernel takes `-` and `_` for the same, and shows `_`.
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let is_plain =
            name.len() <= 55 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        match is_plain && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            true => Ok(name.replace('-', "_")),
            false => Err(format!(
                "`{}` cannot name a module: write it as `lsmod` does, as in \"i2c_dev\"",
                clipped(name, 80)
            )),
        }
    }

    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
        let name = id.name();
        let file = |folder: &str, line: String| {
            file::generated(&format!("{folder}/trimtab-{name}.conf"), format!("{MANAGED}{line}\n"), None)
        };
        let setting = match self.state {
            State::Absent => Some(format!("blacklist {name}")),
            State::Loaded => (!self.options.is_empty()).then(|| format!("options {name} {}", self.options)),
        };
        let at_boot = (self.state == State::Loaded).then(|| file(AT_BOOT, name.into()));
        setting.map(|line| file("/etc/modprobe.d", line)).into_iter().chain(at_boot).collect()
    }

    /// It is loaded at each boot only once it has been loaded now, since a module can hang the kernel.
    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        graph.order_members(index, |member| !member.name().starts_with(AT_BOOT));
        Ok(())
    }
}
