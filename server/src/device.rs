//! A device as the API shows it: its inventory entry, its last report, and whether that is recent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    matching::Labels,
    report::Facts,
    status::{Action, Drift, Health, Link, Source, Status, Sync},
};

pub use crate::cause::Cause;
use crate::{
    app::{Board, now},
    cause, gap,
    glance::Glance,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Device {
    pub device: String,
    pub commit: Option<String>,
    /// As last reported. `None` if it has never reported.
    pub source: Option<Source>,
    pub sync: Option<Sync>,
    /// `None` unless it is online: a silent device never counts as healthy.
    pub health: Option<Health>,
    pub link: Link,
    pub reasons: BTreeMap<String, String>,
    pub drift: Vec<Drift>,
    pub actions: Vec<Action>,
    pub versions: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    pub logs: BTreeMap<String, Vec<String>>,
    pub gaps: Vec<gap::Own>,
    pub labels: Labels,
    pub retired: bool,
    pub pin: Option<String>,
    /// `None` in a fleet without waves.
    pub wave: Option<String>,
    /// Whether `commit` is the newest that the server has.
    pub at_tip: bool,
    /// Unix seconds.
    pub last_seen: Option<i64>,
    /// The agent's version.
    pub agent: Option<String>,
    /// The rendered digest of its state.
    pub digest: Option<Digest>,
    pub facts: Facts,
    pub standing: Standing,
    pub cause: Option<Cause>,
    /// Another machine that reports under this identity.
    pub duplicate: Option<Duplicate>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Duplicate {
    #[serde(flatten)]
    pub status: Status,
    pub last_seen: i64,
    pub facts: Facts,
}

/// A device at a glance. Ordered by how soon a person should look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Failing,
    #[default]
    Silent,
    Changing,
    Well,
    Retired,
}

impl Standing {
    pub const ALL: [Self; 5] = [Self::Failing, Self::Silent, Self::Changing, Self::Well, Self::Retired];

    pub fn as_str(self) -> &'static str {
        ["failing", "silent", "changing", "well", "retired"][self as usize]
    }
}

impl Device {
    pub(crate) fn new(glance: &Glance, board: &Board) -> Self {
        let Glance { id, listed, seen, link, standing, at_tip, wave, .. } = glance;
        let known = Self {
            device: (*id).into(),
            labels: Labels::clone(&listed.labels),
            retired: listed.retired,
            pin: listed.pin.as_ref().map(|pin| pin.as_str().into()),
            wave: board
                .rollout
                .as_ref()
                .filter(|rollout| rollout.has_waves())
                .map(|rollout| rollout.name_of(*wave).into()),
            link: *link,
            at_tip: *at_tip,
            standing: *standing,
            cause: Cause::of(glance),
            ..Self::default()
        };
        let Some(last) = &seen.last else {
            let reason = if listed.key.is_some() { cause::UNHEARD } else { cause::KEYLESS };
            return Self { reasons: [("link".into(), reason.into())].into(), ..known };
        };
        let mut status = last.report.status.clone();
        status.reasons.remove("link");
        if *link != Link::Online {
            let silent = span(now() - last.received);
            status.reasons.insert(
                "link".into(),
                format!("it has not reported for {silent}: check its power and network"),
            );
        }
        status.warnings.splice(..0, seen.twin.iter().map(|_| cause::DUPLICATE.into()));
        Self {
            commit: status.commit,
            source: Some(status.source),
            sync: Some(status.sync),
            health: glance.health(),
            reasons: status.reasons,
            drift: status.drift,
            actions: status.actions,
            versions: status.versions,
            warnings: status.warnings,
            logs: status.logs,
            gaps: gap::of_device(last, now()),
            last_seen: Some(last.received),
            agent: Some(last.report.agent.clone()),
            digest: last.report.digest,
            facts: last.report.facts.clone(),
            duplicate: seen.twin.as_ref().map(|twin| Duplicate {
                status: twin.report.status.clone(),
                last_seen: twin.received,
                facts: twin.report.facts.clone(),
            }),
            ..known
        }
    }

    /// The sentence that a person should read first.
    pub fn headline(&self) -> Option<&str> {
        let cause = self.cause.as_ref().map(|cause| &cause.sentence);
        let other = || ["sync", "health"].iter().find_map(|axis| self.reasons.get(*axis));
        self.reasons.get("link").or(cause).or_else(other).map(String::as_str)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        axes(self.link, self.source, self.sync, self.health)
    }
}

pub(crate) fn axes(
    link: Link,
    source: Option<Source>,
    sync: Option<Sync>,
    health: Option<Health>,
) -> [(&'static str, Option<&'static str>); 4] {
    [
        ("link", Some(link.as_str())),
        ("source", source.map(Source::as_str)),
        ("sync", sync.map(Sync::as_str)),
        ("health", health.map(Health::as_str)),
    ]
}

/// "40 s", "12 min", "5 h", "3 days"
pub fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
