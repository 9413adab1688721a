//! `[compose.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    command::Env,
    container::{Engine, State},
    path::Absolute,
};

pub(super) const KEYS: &[&str] = &["file", "env", "engine", "state", "restart_on"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Compose {
    /// On the device.
    pub file: Absolute,
    /// For `${NAME}` in the file.
    #[serde(default)]
    pub env: Env,
    pub engine: Option<Engine>,
    #[serde(default)]
    pub state: State,
}

/// Compose's own rule for the name of a project.
pub(super) fn canonical_name(name: &str) -> Result<String, String> {
    if crate::text::is_plain_name(name) && !name.contains(|c: char| c == '.' || c.is_ascii_uppercase()) {
        return Ok(name.into());
    }
    Err(format!("`{name}` cannot name a compose project: use small letters, digits, `-` and `_`"))
}
