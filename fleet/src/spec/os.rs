//! `[os.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Spec,
    artifact::{self, Artifacts},
    effect::{Change, Effect},
    format::{Format, Input, Properties},
};
use crate::{Problem, json_schema::of, text::is_plain_name};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Os {
    pub version: String,
    pub artifacts: Artifacts,
    /// `None` for RAUC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updater: Option<Commands>,
}

/// How to drive another updater than RAUC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    pub status: Argv,
    pub install: Argv,
    pub activate: Argv,
    pub mark_good: Argv,
    pub mark_bad: Argv,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    version: String,
    updater: Option<Commands>,
}

impl Os {
    /// Whether a device of some architecture gets another image than with `old`.
    pub fn replaces(&self, old: &Self) -> bool {
        let mut all = self.artifacts.by_arch();
        all.any(|(arch, new)| !old.artifacts.for_arch(arch).is_ok_and(|old| old.sha256 == new.sha256))
    }
}

impl Format for Os {
    const PROPERTIES: Properties = Properties {
        keys: &["version", "url", "sha256", "download", "updater"],
        may_hold_secret: |key| key == "url",
        most: 1,
        ..Properties::PASSIVE
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let (Keys { version, updater }, body) = (input.keys()?, input.body);
        if !is_plain_name(&version.replace(['+', '~'], "-")) {
            let message = format!("`{version}` is no version: write it as in \"2026.03.1\"");
            return Err(body.place_of("version").problem(message));
        }
        if input.scope.used_facts() {
            let message =
                "an OS image cannot use `facts`: for a file by architecture, write url.aarch64 = \"…\"";
            return Err(body.place_of("url").problem(message));
        }
        Ok(Spec::Os(Self { version, artifacts: Artifacts::read(body)?, updater }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), artifact::schema()]
    }

    fn artifacts(&self) -> Option<&Artifacts> {
        Some(&self.artifacts)
    }

    fn is_pruned(&self) -> bool {
        false
    }

    fn effect(&self, change: &Change) -> Effect {
        match change.old {
            Some(Spec::Os(old)) if !self.replaces(old) => Effect::Nothing,
            _ => Effect::Reboot,
        }
    }
}
