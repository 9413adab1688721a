//! Paths on a device and in the repo, as text.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A [`canonical`] path, or `/`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Absolute(String);

impl TryFrom<String> for Absolute {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path == "/" { Ok(Self(path)) } else { canonical(&path).map(Self) }
    }
}

impl std::ops::Deref for Absolute {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// An absolute path without `.`, `..` or doubled slashes.
pub fn canonical(path: &str) -> Result<String, String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if !path.starts_with('/') {
        Err(format!("`{path}` is not an absolute path: start it with `/`"))
    } else if parts.contains(&"..") {
        Err(format!("`{path}` has `..`, which could leave the device's `root`: write the path without it"))
    } else if parts.is_empty() {
        Err("`/` itself cannot be managed: name a path below it".into())
    } else if path.contains(char::is_control) {
        Err(format!("{path:?} has a control character: remove it"))
    } else if path.len() > 1024 || parts.iter().any(|part| part.len() > 255) {
        Err("this path is too long: keep it to 1024 bytes, and each part to 255".into())
    } else {
        Ok(format!("/{}", parts.join("/")))
    }
}

/// The directories above a canonical path, nearest first, without `/`.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(index, _)| &path[..index]).filter(|parent| !parent.is_empty())
}

pub fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
}

/// Follows `relative` from `folder`, by name alone. `None` if it climbs above the top.
pub fn follow(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
