//! Reading the fleet: which causes it shows, and who is known to be over one.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_fleet::rollout::Hearing;
use trimtab_protocol::{
    api::Cause,
    gap::{Gap, MOST_GAPS},
    status::{Health, Status, Sync},
    text::{counted, short_commit},
};

use super::key::{AlertKey, Event};
use crate::{
    devices::{Cohort, Cohorts, cause},
    gaps::ranked,
    state::FleetSnapshot,
    store,
};

/// Devices with one cause show it within a heartbeat of each other. An alert waits that long for them, up to this.
const GATHERING: u32 = 60;

/// A cause that the fleet shows now.
#[derive(Clone)]
pub struct Alert {
    /// In the server's own words.
    pub summary: String,
    /// It may hold a device's words.
    pub reason: String,
    /// Devices, or a commit.
    pub subjects: BTreeSet<String>,
    /// In seconds.
    pub gathering: i64,
}

/// What has become of a device or a commit that no longer shows a cause.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Recovered,
    /// It is retired, or out of the inventory.
    Departed,
    /// Nothing shows that it has recovered.
    Unknown,
}

impl Alert {
    fn of_devices(what: &str, reason: String, cohorts: &[&Cohort]) -> Self {
        let heartbeat =
            cohorts.iter().filter_map(|cohort| cohort.report()).map(|report| report.heartbeat_seconds).max();
        let subjects: BTreeSet<_> = cohorts.iter().flat_map(|it| it.ids()).map(|(_, id)| id.into()).collect();
        Self {
            summary: format!("{} {what}", counted(subjects.len(), "device")),
            reason,
            subjects,
            gathering: i64::from(heartbeat.unwrap_or(0).min(GATHERING)) + 1,
        }
    }
}

pub fn current(snapshot: &FleetSnapshot, all: &Cohorts, now: i64) -> BTreeMap<AlertKey, Alert> {
    let mut alerts = BTreeMap::new();
    if let Some(damage) = store::damage() {
        let (summary, subjects) = ("the server needs a person".into(), ["database".into()].into());
        let alert = Alert { summary, reason: damage.into(), subjects, gathering: 0 };
        alerts.insert(AlertKey { event: Event::Database, detail: None }, alert);
    }
    for stage in snapshot.rollout.iter().flat_map(|rollout| rollout.stages()).filter(|stage| stage.halted) {
        let commit = short_commit(stage.commit.as_deref().unwrap_or_default());
        let alert = Alert {
            summary: format!("commit {commit} is halted in wave {}", stage.name),
            reason: stage.reason.unwrap_or_default(),
            subjects: [commit.into()].into(),
            gathering: 0,
        };
        alerts.insert(AlertKey::halt(&stage.name, commit), alert);
    }
    for group in
        cause::grouped(all).into_iter().filter(|group| group.kind == cause::Kind::Sync(Sync::Escalated))
    {
        let key = AlertKey { event: Event::Escalated, detail: Some(group.cause.id) };
        alerts.insert(key, Alert::of_devices("escalated", group.cause.sentence, &group.cohorts));
    }
    for gap in ranked(all, now).iter().filter(|gap| is_vital(gap.representative.gap)) {
        let devices: Vec<_> = gap.cohorts().collect();
        let alert =
            Alert::of_devices("with a vital to look at", gap.representative.gap.reason.clone(), &devices);
        alerts.insert(AlertKey { event: Event::Limit, detail: Some(gap.id.into()) }, alert);
    }
    let is_silent = |view: &&Cohort| {
        view.liveness.hearing == Hearing::Silent && view.report().is_some() && !view.entry.retired
    };
    let silent: Vec<_> = all.iter().filter(is_silent).collect();
    if !silent.is_empty() {
        let reason = "no report for 5 heartbeats: check power and network".into();
        alerts.insert(
            AlertKey { event: Event::Silent, detail: None },
            Alert::of_devices("went silent", reason, &silent),
        );
    }
    alerts
}

/// Of a subject that [`current`] no longer has under `key`. `reason` is the alert's.
pub fn fate(snapshot: &FleetSnapshot, all: &Cohorts, key: &AlertKey, reason: &str, id: &str) -> Fate {
    if key.event == Event::Database {
        return Fate::Recovered;
    }
    let Some(rollout) = &snapshot.rollout else { return Fate::Unknown };
    if key.event == Event::Halted {
        // A server that has just started has yet to hear the devices that the wave is judged by.
        let is_unjudged =
            rollout.is_rebuilding() || all.iter().any(|view| view.liveness.hearing == Hearing::Awaited);
        return if is_unjudged { Fate::Unknown } else { Fate::Recovered };
    }
    let Some(view) = all.views(all.inventory().position(id)).pop() else {
        // A new leader's inventory may be behind the rollout, which all servers share.
        return if rollout.tip().devices.contains_key(id) { Fate::Unknown } else { Fate::Departed };
    };
    // Only a device that is heard can be over its trouble.
    match view.report().filter(|_| view.liveness.hearing == Hearing::Online) {
        Some(report) if is_over(key.event, reason, &report.status) => Fate::Recovered,
        None if view.entry.retired => Fate::Departed,
        _ => Fate::Unknown,
    }
}

/// Other words for the same trouble make another cause, and are no recovery from this one.
fn is_over(event: Event, reason: &str, status: &Status) -> bool {
    // A full list may have left the gap out.
    let may_have_gap = status.gaps.len() >= MOST_GAPS
        || status.gaps.iter().any(|gap| Cause::is_about(reason, &gap.resource));
    match event {
        Event::Escalated => {
            status.sync != Sync::Escalated && status.health != Health::Progressing && !may_have_gap
        }
        // An old row has no reason to tell the vital by.
        Event::Limit if reason.is_empty() => !may_have_gap && !status.gaps.iter().any(is_vital),
        Event::Limit => !may_have_gap,
        Event::Database | Event::Halted | Event::Silent | Event::Test => true,
    }
}

fn is_vital(gap: &Gap) -> bool {
    gap.resource.starts_with("vital:")
}
