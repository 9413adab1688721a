//! Changing keys of agent.toml, with its other lines kept.

use serde_json::Value;
use trimtab_fleet::{Problem, document};

#[derive(Clone, PartialEq, Eq)]
pub struct Settings(Vec<String>);

fn sets(line: &str, key: &str) -> bool {
    line.split_once('=').is_some_and(|(name, _)| name.trim().trim_matches(['"', '\'']) == key)
}

impl Settings {
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Problem> {
        document::parse(name, bytes)?;
        Ok(Self(document::text_of(name, bytes)?.lines().map(String::from).collect()))
    }

    pub fn text(&self) -> String {
        self.0.iter().map(|line| format!("{line}\n")).collect()
    }

    /// Of a string.
    pub fn get(&self, key: &str) -> Option<String> {
        document::parse("", self.text().as_bytes()).ok()?.get(key)?.decode(key).ok()
    }

    /// A string or a number, which JSON and TOML write alike.
    pub fn set(&mut self, key: &str, value: Value) {
        if value.is_string() && self.get(key).as_deref() == value.as_str() {
            return;
        }
        let line = format!("{key} = {value}");
        match self.0.iter_mut().find(|line| sets(line, key)) {
            Some(old) => *old = line,
            None => self.0.push(line),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|line| !sets(line, key));
    }
}
