//! What goes into a statement, and what comes out of it.

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// A parameter.
#[derive(Clone, Debug)]
pub enum Cell {
    Flag(bool),
    Integer(i64),
    Text(String),
}

impl From<bool> for Cell {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<u32> for Cell {
    fn from(number: u32) -> Self {
        Self::Integer(number.into())
    }
}

impl From<String> for Cell {
    /// PostgreSQL's text cannot hold a NUL.
    fn from(text: String) -> Self {
        Self::Text(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text })
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

pub struct Output {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
    /// How many rows the statement has changed.
    pub changed: u64,
}

/// A column of text that holds JSON.
pub struct Json<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Json<T> {
    fn deserialize<D: Deserializer<'de>>(column: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(column)?).map(Self).map_err(serde::de::Error::custom)
    }
}

/// [`Json`], for `#[serde(deserialize_with)]`.
pub fn json<'de, D: Deserializer<'de>, T: DeserializeOwned>(column: D) -> Result<T, D::Error> {
    Json::deserialize(column).map(|Json(value)| value)
}
