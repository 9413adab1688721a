//! `upgrade`: once for each marker, and once in each period of a schedule.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    resource::Resource,
    spec::{Spec, upgrade::Upgrade as Wanted},
    text::counted,
    window::Disturbance,
};

use super::transaction;
use crate::{
    engine::{Ended, Job, Kind, Pass, Plan, Traits, Unobserved, wrong_spec},
    host::{packages::Goal, task::Applied, uptime},
};

/// A revert to one of these starts no upgrade.
const REMEMBERED: usize = 16;
const NAMED: usize = 5;

pub struct Upgrade(Wanted);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    Upgrade(History),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct History {
    /// Those that the device has upgraded for, oldest first.
    markers: Vec<String>,
    /// The good state that the last of those has followed.
    after: Option<Digest>,
    last: Option<Completion>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Completion {
    /// In Unix seconds, if the time was known.
    time: Option<i64>,
    boot: String,
    uptime: Duration,
}

#[derive(Default)]
struct Memory {
    /// The lists have been fetched for the upgrade that is due.
    is_refreshed: bool,
    /// What it would change, and how the package manager's files were then.
    upgradable: Option<(Vec<String>, [Option<SystemTime>; 2])>,
}

pub enum Observed {
    Unsupported,
    NotDue,
    Due { stage: Stage, wait: Option<String> },
}

pub enum Stage {
    OldLists,
    /// A package is half there.
    Unfinished(String),
    /// Empty once it is complete.
    Upgradable(Vec<String>),
}

fn history_of(pass: &Pass, job: &Job) -> Result<History, String> {
    Ok(if let Details::Upgrade(history) = pass.records.details(job.id)? {
        history
    } else {
        History::default()
    })
}

impl Completion {
    /// Without a clock, the time before this boot counts as none.
    fn age(&self, pass: &Pass) -> Duration {
        match self.time.zip(pass.conditions.now) {
            _ if self.boot == pass.host.boot => uptime().saturating_sub(self.uptime),
            Some((then, now)) => Duration::from_secs(now.as_second().abs_diff(then)),
            None if pass.conditions.now.is_some() => Duration::MAX,
            None => uptime(),
        }
    }
}

impl Upgrade {
    /// A way back has just undone an upgrade, and must not begin it again. A schedule holds up no commit: it waits unseen.
    fn is_due(&self, pass: &Pass, history: &History, has_begun: bool) -> bool {
        let is_new = self.0.marker.as_ref().is_some_and(|marker| !history.markers.contains(marker));
        let is_time = self
            .0
            .schedule
            .is_some_and(|period| history.last.as_ref().is_none_or(|last| last.age(pass) >= period.0.get()));
        let is_free = || {
            let is_shut = |disturbance| pass.conditions.window(disturbance).is_some();
            !is_shut(Disturbance::Update) && !is_shut(Disturbance::Restart) && !pass.host.is_locked()
        };
        !pass.is_going_back() && (is_new || (is_time && (has_begun || is_free())))
    }
}

impl Kind for Upgrade {
    type Observed = Observed;
    type Action = Goal;
    const TRAITS: Traits = Traits { provides: true, ..Traits::PLAIN };

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Upgrade(want) = spec { Ok(Self(want.clone())) } else { wrong_spec() }
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let Some(manager) = &pass.host.packages else { return Ok(Observed::Unsupported) };
        let history = history_of(pass, job)?;
        job.version = history.markers.last().cloned();
        let is_refreshed = job.memory::<Memory>().is_refreshed;
        if !self.is_due(pass, &history, is_refreshed) {
            return Ok(Observed::NotDue);
        }
        let (inventory, stamps) = (manager.inventory()?, manager.stamps());
        let wait = transaction::obstacle(pass, manager);
        let flawed = inventory
            .packages
            .iter()
            .find_map(|(name, found)| Some(format!("{name} {}", found.flaw.as_ref()?)));
        let stage = match flawed.or(inventory.unfinished.then(|| "a transaction that was cut off".into())) {
            _ if !is_refreshed || wait.is_some() => Stage::OldLists,
            Some(flaw) => Stage::Unfinished(flaw),
            None => {
                if job.memory::<Memory>().upgradable.as_ref().is_none_or(|(_, old)| *old != stamps) {
                    let question = manager.upgradable(
                        pass.host.machine.clone(),
                        transaction::empty(pass),
                        self.0.clone(),
                    );
                    let answer = pass.look(job, async move { Ok((question.await?, stamps)) })?;
                    job.memory::<Memory>().upgradable = Some(answer);
                }
                Stage::Upgradable(job.memory::<Memory>().upgradable.clone().unwrap_or_default().0)
            }
        };
        Ok(Observed::Due { stage, wait })
    }

    fn plan(&self, observed: &Observed) -> Plan<Goal> {
        const WANT: &str = "upgraded packages";
        let upgrade = Goal::Upgrade(self.0.clone());
        let (stage, wait) = match observed {
            Observed::Unsupported => {
                let reason =
                    "upgrades are unsupported under a `root` or without dpkg: leave this out with `when`";
                return Plan::blocked(WANT, "unsupported", reason);
            }
            Observed::NotDue => return Plan::default(),
            Observed::Due { stage, wait } => (stage, wait.clone()),
        };
        let plan = match stage {
            Stage::OldLists => Plan::closing(WANT, "an upgrade that is due", [Goal::Refresh, upgrade]),
            Stage::Unfinished(flaw) => Plan::closing(WANT, flaw, [upgrade]),
            Stage::Upgradable(names) if names.is_empty() => return Plan::default(),
            Stage::Upgradable(names) => {
                let (count, named) = (counted(names.len(), "old package"), &names[..names.len().min(NAMED)]);
                let more = if names.len() > NAMED { ", …" } else { "" };
                Plan::closing(WANT, format!("{count} ({}{more})", named.join(", ")), [upgrade])
            }
        };
        Plan { wait, ..plan }
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Observed, _: &Plan<Goal>) {
        let Ok(before) = history_of(pass, job) else { return };
        let (mut history, own) = (before.clone(), self.0.marker.as_ref());
        match observed {
            Observed::Due { stage: Stage::Upgradable(names), .. } if names.is_empty() => {
                if let Some(marker) = own.filter(|marker| !before.markers.contains(marker)) {
                    history.markers.push(marker.clone());
                    history.after = pass.rollback_target().map(|good| good.digest);
                }
                history.markers.drain(..history.markers.len().saturating_sub(REMEMBERED));
                let time = pass.conditions.now.map(|now| now.as_second());
                history.last = Some(Completion { time, boot: pass.host.boot.clone(), uptime: uptime() });
                *job.memory() = Memory::default();
                job.version = history.markers.last().cloned();
            }
            // The upgrade of the state that was rolled back is undone, so its marker counts as new again.
            _ if pass.conditions.undoing
                && history.after.is_some()
                && history.after == pass.returning_to() =>
            {
                history.markers.pop();
                history.after = None;
            }
            _ => {}
        }
        if history != before {
            pass.records.note_details(job.id, &Details::Upgrade(history));
        }
    }

    fn apply(&self, pass: &mut Pass, job: &mut Job, _: &Observed, goal: &Goal) -> Result<Applied, String> {
        Ok(transaction::request(pass, &job.id.to_string(), goal))
    }

    /// A retry starts from new lists, which may have the version that mends a failure.
    fn ended(&self, _: &mut Pass, job: &mut Job, ended: &Ended<Goal>) {
        let memory = job.memory::<Memory>();
        memory.is_refreshed = ended.result.is_ok();
        memory.upgradable = None;
    }
}
