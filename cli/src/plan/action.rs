//! The words of a plan for what happens to a resource.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    /// No longer managed, and left as it is.
    Release,
    Restart,
    Reload,
    Run,
    Reboot,
    Prune,
}

impl Action {
    pub fn word(self) -> &'static str {
        ["add", "change", "release", "restart", "reload", "run", "reboot", "prune"][self as usize]
    }
}
