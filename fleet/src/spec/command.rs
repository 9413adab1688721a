//! Programs that a fleet has a device run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::Account;
use crate::{duration::Span, path::Absolute};

/// A program and its arguments. They never pass through a shell.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Argv {
    pub program: String,
    pub arguments: Vec<String>,
}

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(mut words: Vec<String>) -> Result<Self, Self::Error> {
        if words.first().is_none_or(String::is_empty) {
            return Err("names no program: write [\"PROGRAM\", \"ARGUMENT\", …]");
        }
        if words.iter().any(|word| word.contains('\0')) {
            return Err("holds a NUL character, which no program can receive: remove it");
        }
        if !words[0].contains('/') && words[0].contains(' ') {
            return Err(
                "does not pass through a shell: give the program and each argument a string of its own",
            );
        }
        Ok(Self { program: words.remove(0), arguments: words })
    }
}

impl From<Argv> for Vec<String> {
    fn from(argv: Argv) -> Self {
        [argv.program].into_iter().chain(argv.arguments).collect()
    }
}

/// Environment variables that any program can receive.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "BTreeMap<String, String>")]
pub struct Env(BTreeMap<String, String>);

impl Env {
    pub fn iter(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<BTreeMap<String, String>> for Env {
    type Error = String;

    fn try_from(env: BTreeMap<String, String>) -> Result<Self, String> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        match env.iter().find(|(name, value)| !is_name(name) || value.contains('\0')) {
            Some((name, _)) => Err(format!(
                "`{name}` cannot be passed on: name it with letters, digits and `_`, and use no NUL"
            )),
            None => Ok(Self(env)),
        }
    }
}

/// Where, as whom and with what a program runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub dir: Option<Absolute>,
    pub user: Option<Account>,
    #[serde(default)]
    pub env: Env,
}

pub(super) const fn default_timeout() -> Span {
    Span::seconds(600)
}
