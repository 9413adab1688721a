//! A device as the API shows it: its inventory entry, its last report, and whether that is recent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    matching::Labels,
    status::{Action, Drift, Health, Link, Source, Sync},
};

use crate::{database::LastReport, follow::Listed};

/// In missed heartbeats.
const LATE: i64 = 2;
const OFFLINE: i64 = 5;
/// Seconds on top, for a slow link.
const SLACK: i64 = 2;
const LONGEST_HEARTBEAT: u32 = 7 * 86_400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    pub labels: Labels,
    pub retired: bool,
    /// Whether `commit` is the newest that the server has.
    pub at_tip: bool,
    /// Unix seconds.
    pub last_seen: Option<i64>,
    /// The agent's version.
    pub agent: Option<String>,
    /// The rendered digest of its state.
    pub digest: Option<Digest>,
}

/// A device at a glance. Ordered by how soon a person should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Failing,
    Silent,
    Changing,
    Well,
    Retired,
}

impl Device {
    pub(crate) fn new(
        id: &str,
        listed: &Listed,
        last: Option<LastReport>,
        tip: Option<&str>,
        now: i64,
    ) -> Self {
        let known = Self {
            device: id.into(),
            labels: listed.labels.clone(),
            retired: listed.retired,
            link: Link::NeverSeen,
            ..Self::default()
        };
        let Some(LastReport { received, report }) = last else {
            let reason = match listed.key {
                Some(_) => "it has never reported: check that its agent runs and has `server` set",
                None => "the inventory has no `key` for it: add the lines from `trimtab-agent identity`",
            };
            return Self { reasons: [("link".into(), reason.into())].into(), ..known };
        };
        let (silent, heartbeat) =
            (now - received, i64::from(report.heartbeat_seconds.min(LONGEST_HEARTBEAT)));
        let link = match silent - SLACK {
            overdue if overdue > OFFLINE * heartbeat => Link::Offline,
            overdue if overdue > LATE * heartbeat => Link::Late,
            _ => Link::Online,
        };
        let mut status = report.status;
        status.reasons.remove("link");
        if link != Link::Online {
            status.reasons.insert(
                "link".into(),
                format!("it has not reported for {}: check its power and network", span(silent)),
            );
        }
        Self {
            at_tip: tip.is_some() && status.commit.as_deref() == tip,
            commit: status.commit,
            source: Some(status.source),
            sync: Some(status.sync),
            health: Some(status.health).filter(|_| link == Link::Online),
            link,
            reasons: status.reasons,
            drift: status.drift,
            actions: status.actions,
            versions: status.versions,
            warnings: status.warnings,
            last_seen: Some(received),
            agent: Some(report.agent),
            digest: report.digest,
            ..known
        }
    }

    pub fn standing(&self) -> Standing {
        match (self.source, self.sync, self.health) {
            _ if self.retired && (self.link != Link::Online || self.sync == Some(Sync::Synced)) => {
                Standing::Retired
            }
            _ if self.link != Link::Online => Standing::Silent,
            (Some(Source::Current), Some(Sync::Synced), Some(Health::Healthy))
                if self.warnings.is_empty() =>
            {
                if self.at_tip {
                    Standing::Well
                } else {
                    Standing::Changing
                }
            }
            (Some(Source::Current), Some(Sync::Synced | Sync::Waiting), Some(Health::Progressing)) => {
                Standing::Changing
            }
            _ => Standing::Failing,
        }
    }

    /// The sentence that a person should read first.
    pub fn headline(&self) -> Option<&str> {
        let unwell = self.health == Some(Health::Degraded) && self.sync < Some(Sync::Drifted);
        let order =
            if unwell { ["link", "source", "health", "sync"] } else { ["link", "source", "sync", "health"] };
        order.iter().find_map(|axis| self.reasons.get(*axis)).or(self.warnings.first()).map(String::as_str)
    }

    /// Each axis by name, with its value if that is known.
    pub fn axes(&self) -> [(&'static str, Option<&'static str>); 4] {
        [
            ("link", Some(self.link.as_str())),
            ("source", self.source.map(Source::as_str)),
            ("sync", self.sync.map(Sync::as_str)),
            ("health", self.health.map(Health::as_str)),
        ]
    }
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
