//! `[service.NAME]`

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Argv, Kind, access::Account, keys, path};
use crate::{Problem, document::Node, resource::ResourceId};

pub(super) const KEYS: &[&str] =
    &["command", "dir", "user", "env", "state", "enabled", "restart_on", "reload_on"];

/// Where systemd looks for the units and drop-ins that a fleet might manage.
pub const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const UNIT_TYPES: [&str; 9] =
    ["service", "timer", "socket", "path", "mount", "automount", "swap", "target", "slice"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Service {
    /// Set when the agent defines the service; unset for a unit that exists already.
    pub definition: Option<Definition>,
    pub state: State,
    /// Whether it starts at boot.
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub command: Argv,
    pub dir: Option<String>,
    pub user: Option<Account>,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    Stopped,
    Masked,
}

#[derive(Deserialize)]
struct Keys {
    command: Option<Argv>,
    dir: Option<String>,
    user: Option<Account>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    state: State,
    enabled: Option<bool>,
}

/// `nginx` and `nginx.service` are one resource.
pub(super) fn canonical_name(name: &str) -> Result<String, String> {
    let short = name.strip_suffix(".service").filter(|short| !has_type(short)).unwrap_or(name);
    let allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
    if short.is_empty()
        || short.len() > 200
        || short.starts_with(['-', '.', '@'])
        || !short.chars().all(allowed)
    {
        return Err(format!("`{name}` cannot name a service: use letters, digits, `-`, `_`, `.` and `@`"));
    }
    if unit_name(short).contains("@.") {
        return Err(format!("`{name}` is a template: name one instance, as in \"getty@tty1\""));
    }
    Ok(short.into())
}

fn has_type(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| UNIT_TYPES.contains(&ending))
}

/// The name with its type, as systemd knows it.
pub fn unit_name(name: &str) -> String {
    if has_type(name) { name.into() } else { format!("{name}.service") }
}

/// The files that could define a service: its own, and for an instance its template.
pub fn unit_file_names(name: &str) -> Vec<String> {
    let unit = unit_name(name);
    let template =
        unit.split_once('@').and_then(|(stem, rest)| Some(format!("{stem}@.{}", rest.rsplit_once('.')?.1)));
    [unit].into_iter().chain(template).collect()
}

/// The unit that the file at `path` defines or adds to, if systemd reads that file.
pub fn unit_of_file(path: &str) -> Option<&str> {
    let inside = UNIT_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'))?;
    let first = inside.split('/').next()?;
    Some(first.strip_suffix(".d").unwrap_or(first))
}

pub(super) fn read(id: &ResourceId, body: &Node) -> Result<Service, Problem> {
    let Keys { command, dir, user, env, state, enabled } = keys(Kind::Service, body)?;
    let refuse = |key: &str, message: &str| Err(body.place_of(key).problem(message));
    if state == State::Masked && enabled == Some(true) {
        return refuse("enabled", "a masked unit cannot be enabled: remove `enabled`");
    }
    let enabled = enabled.unwrap_or(state == State::Running);
    let Some(command) = command else {
        return match ["dir", "user", "env"].into_iter().find(|key| body.get(key).is_some()) {
            Some(key) => {
                refuse(key, &format!("`{key}` needs `command`: for an existing unit, manage a drop-in file"))
            }
            None => Ok(Service { definition: None, state, enabled }),
        };
    };
    if state == State::Masked {
        return refuse("state", "a service with `command` cannot be masked: write state = \"stopped\"");
    }
    if !unit_name(id.name()).ends_with(".service") {
        return refuse(
            "command",
            "only a plain service can have `command`: remove the unit type from its name",
        );
    }
    if command.program.contains('/') && !command.program.starts_with('/') && dir.is_none() {
        return refuse("command", "a relative program needs `dir`: add it, or write an absolute path");
    }
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some((name, _)) = env.iter().find(|(name, value)| !is_name(name) || value.contains('\0')) {
        return refuse(
            "env",
            &format!(
                "env `{name}` cannot be passed on: name it with letters, digits and `_`, and use no NUL"
            ),
        );
    }
    let dir = dir.filter(|dir| dir != "/").map(|dir| path::canonical(&dir)).transpose();
    let dir = dir.map_err(|message| body.place_of("dir").problem(message))?;
    Ok(Service { definition: Some(Definition { command, dir, user, env }), state, enabled })
}
