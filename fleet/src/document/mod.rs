//! TOML files as trees that remember their lines, so that any later error can name one.

mod decode;
mod encoding;
mod parse;

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{encoding::spreadsheet_text, parse::parse_value};
pub use self::{
    encoding::text_of,
    parse::{parse, parse_all},
};
use crate::{Place, Problem, Problems};

#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Node {
    #[serde(skip)]
    pub at: Place,
    pub value: Value,
}

pub type Table = BTreeMap<String, Node>;

#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Value {
    String(String),
    /// A CSV cell or a template's output: text that takes the type that its reader expects.
    Loose(String),
    /// A template that is one expression and gives a list or a table: as text, and as that, for a reader that wants it.
    Printed(String, Box<Value>),
    Integer(Integer),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Table),
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(transparent)]
pub struct Integer {
    pub value: i64,
    /// Written as `0o755`, which a message about it should repeat.
    #[serde(skip)]
    pub octal: bool,
}

impl Node {
    pub fn empty_table(at: Place) -> Self {
        Self { at, value: Value::Table(Table::new()) }
    }

    /// Reads this node as a `T`. Errors call it `key`.
    pub fn decode<T: DeserializeOwned>(&self, key: &str) -> Result<T, Problem> {
        decode::decode(self, key, &[])
    }

    /// Like [`Node::decode`], for a table from which the keys in `taken` were removed beforehand.
    pub fn decode_rest<T: DeserializeOwned>(&self, key: &str, taken: &[&str]) -> Result<T, Problem> {
        decode::decode(self, key, taken)
    }

    pub fn table(&self, key: &str) -> Result<&Table, Problem> {
        match &self.value {
            Value::Table(table) => Ok(table),
            other => Err(self
                .at
                .problem(format!("{key} must be a table, not {}: write [{key}] or {{ … }}", other.kind()))),
        }
    }

    pub(crate) fn into_table(self, key: &str) -> Result<Table, Problem> {
        match self.value {
            Value::Table(table) => Ok(table),
            _ => self.table(key).cloned(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Table(table) => table.get(key),
            _ => None,
        }
    }

    pub fn take(&mut self, key: &str) -> Option<Node> {
        match &mut self.value {
            Value::Table(table) => table.remove(key),
            _ => None,
        }
    }

    /// Removes the table under `key`, or makes an empty one.
    pub fn take_table(&mut self, key: &str) -> Result<Node, Problem> {
        let node = self.take(key).unwrap_or_else(|| Node::empty_table(self.at.clone()));
        node.table(key)?;
        Ok(node)
    }

    /// Where `key` is set, or else where this table begins.
    pub fn place_of(&self, key: &str) -> &Place {
        &self.get(key).unwrap_or(self).at
    }

    /// Refuses the first key that is not in `known`.
    pub fn only_keys(&self, known: &[&str]) -> Result<(), Problem> {
        self.unknown_keys(known).next().map_or(Ok(()), Err)
    }

    /// Refuses every key that is not in `known`.
    pub fn check_keys(&self, known: &[&str]) -> Result<(), Problems> {
        self.unknown_keys(known).collect::<Problems>().or(())
    }

    fn unknown_keys(&self, known: &[&str]) -> impl Iterator<Item = Problem> {
        let unknown = self.table("").into_iter().flatten().filter(|(key, _)| !known.contains(&key.as_str()));
        unknown.map(|(key, node)| node.at.problem(decode::unknown_key(key, known)))
    }

    /// Every value that is no table, with its dotted name.
    pub fn leaves(&self, name: &str) -> Vec<(String, &Node)> {
        match &self.value {
            Value::Table(table) => {
                table.iter().flat_map(|(key, node)| node.leaves(&format!("{name}.{key}"))).collect()
            }
            _ => vec![(name.into(), self)],
        }
    }
}

impl Value {
    /// As a reader sees it who takes a list or a table.
    pub fn structure(&self) -> &Self {
        if let Self::Printed(_, structure) = self { structure } else { self }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::String(_) | Self::Loose(_) => "a string",
            Self::Printed(_, structure) => structure.kind(),
            Self::Integer(_) => "a whole number",
            Self::Float(_) => "a number",
            Self::Bool(_) => "true or false",
            Self::List(_) => "a list",
            Self::Table(_) => "a table",
        }
    }
}
