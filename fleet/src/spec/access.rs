//! Who may read and write a file or directory.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::merge::{Conflict, either};

/// What is unset stays as the device has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Access {
    pub mode: Option<Mode>,
    pub owner: Option<Account>,
    pub group: Option<Account>,
}

impl Access {
    pub(super) fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        Ok(Self {
            mode: either("mode", &self.mode, &other.mode)?,
            owner: either("owner", &self.owner, &other.owner)?,
            group: either("group", &self.group, &other.group)?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Mode(pub u32);

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = (3..=4).contains(&text.len()) && !text.starts_with('+');
        let bits = u32::from_str_radix(&text, 8).ok().filter(|_| plain);
        bits.map(Self).ok_or_else(|| {
            format!("`{text}` is not three or four octal digits: write mode = \"0644\", for example")
        })
    }
}

impl From<Mode> for String {
    fn from(mode: Mode) -> Self {
        mode.to_string()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

/// A user or group, by name or by number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Account(String);

impl Account {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For a user or group that may have to be created, as `noun` says.
    pub(super) fn check_name(name: &str, noun: &str) -> Result<String, String> {
        let fits = name.len() <= 32 && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
        Self::try_from(name.to_owned()).ok().filter(|_| fits).map(|_| name.into()).ok_or_else(|| {
            format!("`{name}` cannot name a {noun}: use up to 32 letters, digits, `-` and `_`, starting with a letter")
        })
    }
}

impl TryFrom<String> for Account {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !name.is_empty() && !name.starts_with('-') && name.chars().all(allowed) {
            return Ok(Self(name));
        }
        Err(format!("`{name}` is not a user or group: write one name or number, as in \"www-data\""))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}
