//! `[[wave]]`: in which order devices get a commit.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Digest, Problem, Tree,
    document::{self, Node, Value},
    duration::Span,
    inventory::Device,
    matching::Match,
    text::{PLAIN_NAME, is_plain_name},
};

/// With the value `skip`, the commit passes every gate.
pub const TRAILER: &str = "Trimtab-Waves";
/// The name of the devices that are in no wave.
pub const REST: &str = "rest";
const MOST: usize = 32;

#[derive(Clone, Debug)]
pub struct Wave {
    pub rule: Rule,
    members: Members,
}

#[derive(Clone, Debug)]
enum Members {
    Matching(Match),
    /// Of the whole fleet, earlier waves included.
    Percent(f64),
}

/// What a wave must show before the next one opens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub soak: Span,
    /// In percent.
    pub healthy: f64,
    pub min_devices: NonZeroU32,
}

impl Rule {
    /// It keeps its own name.
    pub fn and(self, other: &Self) -> Self {
        Self {
            soak: self.soak.max(other.soak),
            healthy: self.healthy.max(other.healthy),
            min_devices: self.min_devices.max(other.min_devices),
            ..self
        }
    }

    /// How many of `counted` devices make up its share.
    pub fn share_of(&self, counted: usize) -> usize {
        (counted as f64 * self.healthy / 100.0 - 1e-9).ceil() as usize
    }
}

impl Wave {
    pub(crate) fn selector(&self) -> Option<&Match> {
        if let Members::Matching(selector) = &self.members { Some(selector) } else { None }
    }
}

impl std::fmt::Display for Wave {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Rule { name, soak, healthy, min_devices } = &self.rule;
        let members = match &self.members {
            Members::Matching(selector) => format!("match = {}", selector.written()),
            Members::Percent(percent) => format!("percent = {percent}"),
        };
        write!(f, "{name}: {members}, soak = {soak}, healthy = {healthy}, min_devices = {min_devices}")
    }
}

/// Whether `tree` has waves, even in a format that is too new for this build.
pub fn are_declared(tree: &Tree) -> bool {
    let document = tree.get("fleet.toml").and_then(|file| document::parse("fleet.toml", file.bytes()).ok());
    let is_empty = |node: &Node| matches!(&node.value, Value::List(list) if list.is_empty());
    document.is_some_and(|document| document.get("wave").is_some_and(|waves| !is_empty(waves)))
}

pub(crate) fn read_all(node: Option<Node>) -> Result<Vec<Wave>, Problem> {
    let Some(Node { at, value }) = node else { return Ok(Vec::new()) };
    let Value::List(tables) = value else {
        return Err(at.problem("waves are a list: start each with [[wave]], in double brackets"));
    };
    if tables.len() > MOST {
        return Err(at.problem(format!("a fleet may have {MOST} waves at most: join some")));
    }
    let mut waves = Vec::new();
    for table in tables {
        waves.push(read(table, &waves)?);
    }
    Ok(waves)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    name: String,
    percent: Option<f64>,
    soak: Option<Span>,
    healthy: Option<f64>,
    min_devices: Option<NonZeroU32>,
}

fn read(mut table: Node, earlier: &[Wave]) -> Result<Wave, Problem> {
    let selector = table.get("match").is_some().then(|| Match::take_from(&mut table)).transpose()?;
    let Keys { name, percent, soak, healthy, min_devices } = table.decode_rest("wave", &["match"])?;
    let refuse = |key: &str, message: String| Err(table.place_of(key).problem(message));
    if !is_plain_name(&name) {
        return refuse("name", format!("`{name}` cannot name a wave: {PLAIN_NAME}"));
    }
    if name == REST {
        return refuse(
            "name",
            format!("`{REST}` names the devices that are in no wave: choose another name"),
        );
    }
    if earlier.iter().any(|wave| wave.rule.name == name) {
        return refuse("name", format!("an earlier wave is called `{name}` too: rename one"));
    }
    let healthy = healthy.unwrap_or(95.0);
    if !(1.0..=100.0).contains(&healthy) {
        return refuse("healthy", format!("healthy is {healthy}: write a percentage from 1 to 100"));
    }
    let covered = earlier.iter().rev().find_map(|wave| match wave.members {
        Members::Percent(percent) => Some(percent),
        Members::Matching(_) => None,
    });
    let covered = covered.unwrap_or(0.0);
    let members = match (selector, percent) {
        (Some(selector), None) => Members::Matching(selector),
        (None, Some(percent)) if percent > covered && percent <= 100.0 => Members::Percent(percent),
        (None, Some(percent)) => {
            return refuse(
                "percent",
                format!(
                    "percent is {percent}: it counts the earlier waves too, so write more than {covered} and up to 100"
                ),
            );
        }
        _ => {
            return refuse(
                "name",
                format!("wave {name} needs its devices: give it one of `match` and `percent`"),
            );
        }
    };
    let (soak, min_devices) = (soak.unwrap_or(Span::seconds(600)), min_devices.unwrap_or(NonZeroU32::MIN));
    Ok(Wave { rule: Rule { name, soak, healthy, min_devices }, members })
}

/// The index of the first wave that has `device`, or else the number of waves.
pub fn position(waves: &[Wave], fleet: Digest, device: &Device) -> usize {
    let percentile = || {
        let hash = Digest::of(format!("{fleet} {}", device.id).as_bytes());
        let [a, b, c, d, ..] = *hash.as_bytes();
        f64::from(u32::from_be_bytes([a, b, c, d])) / 2f64.powi(32) * 100.0
    };
    let has_it = |wave: &Wave| match &wave.members {
        Members::Matching(selector) => selector.selects(&device.labels),
        Members::Percent(percent) => percentile() < *percent,
    };
    waves.iter().position(has_it).unwrap_or(waves.len())
}
