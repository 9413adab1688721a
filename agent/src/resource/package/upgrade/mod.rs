//! `upgrade`: once for each marker, and once in each period of a schedule.

mod history;

use std::time::SystemTime;

use trimtab_fleet::{
    Desired,
    resource::{Resource, ResourceId},
    spec::{Spec, upgrade::Upgrade as Wanted},
    status::{Cause, Health},
    text::counted,
    window::Disturbance,
};

use self::history::{Details, History};
use super::{transaction, way_back};
use crate::{
    engine::{
        Blocker, Ended, Job, Kind, Outcome, Pass, Plan, Readiness, Traits, Trigger, Unobserved, wrong_spec,
    },
    host::{
        packages::{Goal, Manager},
        task::Applied,
    },
    state::records::Records,
};

const NAMED: usize = 5;

pub struct Upgrade(Wanted);

#[derive(Default)]
struct Memory {
    lists: Lists,
    /// What it would change, and how the package manager's files were then.
    upgradable: Option<(Vec<String>, [Option<SystemTime>; 2])>,
    /// The last try to upgrade has.
    has_failed: bool,
}

/// Whether the lists of packages have been fetched for the upgrade that is due.
#[derive(Clone, Copy, Default, PartialEq)]
enum Lists {
    #[default]
    Old,
    /// A source has failed. The others' updates are installed, but the upgrade is not complete without it.
    Partial,
    Fresh,
}

pub enum Observed {
    Unsupported,
    NotDue,
    Due {
        /// `None` until there are lists to go by. Empty once nothing is left.
        upgradable: Option<Vec<String>>,
        flaw: Option<String>,
        wait: Option<String>,
    },
}

impl Upgrade {
    /// A way back has just undone an upgrade, and must not begin it again. A schedule holds up no commit: it waits unseen.
    fn is_due(&self, pass: &Pass, history: &History, has_begun: bool) -> bool {
        let is_new = self.0.marker.as_ref().is_some_and(|marker| !history.markers.contains(marker));
        let is_time = self.0.schedule.is_some_and(|period| history.age(pass) >= period.0.get());
        let is_free = || {
            let is_shut = |disturbance| pass.conditions.window(disturbance).is_some();
            !is_shut(Disturbance::Update) && !is_shut(Disturbance::Restart) && !pass.host.is_locked()
        };
        !pass.is_going_back() && (is_new || (is_time && (has_begun || is_free())))
    }

    /// A package that it has left half there, with how.
    fn flaw(&self, pass: &Pass, id: &ResourceId) -> Option<String> {
        let (history, inventory) =
            (History::read(pass, id).ok()?, pass.host.packages.as_ref()?.inventory().ok()?);
        let mut own = history.changing.iter().filter(|name| !self.0.excludes(name));
        own.find_map(|name| Some(format!("{name} {}", inventory.packages.get(name)?.flaw.as_ref()?)))
    }

    /// apt is asked once for each state of its files.
    fn upgradable(&self, pass: &Pass, job: &mut Job, manager: &Manager) -> Result<Vec<String>, Unobserved> {
        let stamps = manager.stamps();
        if job.memory::<Memory>().upgradable.as_ref().is_none_or(|(_, old)| *old != stamps) {
            let question =
                manager.upgradable(pass.host.machine.clone(), transaction::empty(pass), self.0.clone());
            let answer = pass.look(job, async move { Ok((question.await?, stamps)) })?;
            job.memory::<Memory>().upgradable = Some(answer);
        }
        Ok(job.memory::<Memory>().upgradable.clone().unwrap_or_default().0)
    }
}

/// The packages go back by themselves. The marker then counts as new again, and what has followed the upgrade follows them.
fn follow_way_back(pass: &mut Pass, job: &Job, history: &mut History) {
    let Some(trial) = history.trial.as_mut().filter(|trial| Some(trial.good) == pass.returning_to()) else {
        return;
    };
    if pass.conditions.undoing && std::mem::take(&mut trial.has_marker) {
        history.markers.pop();
    }
    if trial.has_packages && way_back::is_complete(pass) {
        let trigger = Trigger { because: job.id.clone(), cause: Cause::Commit };
        let mut watchers = job.watchers.iter();
        trial.has_packages =
            watchers.try_for_each(|own| pass.trigger(&own.id, own.refresh, trigger.clone())).is_err();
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
        let (history, lists) = (History::read(pass, job.id)?, job.memory::<Memory>().lists);
        job.version = history.markers.last().cloned();
        if !self.is_due(pass, &history, lists != Lists::Old) {
            return Ok(Observed::NotDue);
        }
        // Without dpkg's database, no flaw would show.
        manager.inventory()?;
        let (flaw, wait) = (self.flaw(pass, job.id), transaction::obstacle(pass, manager));
        let upgradable = match lists {
            _ if wait.is_some() => None,
            Lists::Old => None,
            Lists::Partial => Some(self.upgradable(pass, job, manager)?).filter(|names| !names.is_empty()),
            Lists::Fresh => Some(self.upgradable(pass, job, manager)?),
        };
        Ok(Observed::Due { upgradable, flaw, wait })
    }

    fn plan(&self, observed: &Observed) -> Plan<Goal> {
        const WANT: &str = "upgraded packages";
        let upgrade = Goal::Upgrade(self.0.clone());
        let (upgradable, flaw, wait) = match observed {
            Observed::Unsupported => {
                let reason =
                    "upgrades are unsupported under a `root` or without dpkg: leave this out with `when`";
                return Plan::blocked(WANT, "unsupported", reason);
            }
            Observed::NotDue => return Plan::default(),
            Observed::Due { upgradable, flaw, wait } => (upgradable.as_deref(), flaw, wait.clone()),
        };
        let plan = match (upgradable, flaw) {
            (None, _) => Plan::closing(WANT, "an upgrade that is due", [Goal::Refresh, upgrade]),
            (_, Some(flaw)) => Plan::closing(WANT, flaw, [upgrade]),
            (Some([]), None) => return Plan::default(),
            (Some(names), None) => {
                let (count, named) = (counted(names.len(), "old package"), &names[..names.len().min(NAMED)]);
                let more = if names.len() > NAMED { ", …" } else { "" };
                Plan::closing(WANT, format!("{count} ({}{more})", named.join(", ")), [upgrade])
            }
        };
        Plan { wait, ..plan }
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, observed: &Observed, plan: &Plan<Goal>) {
        let Ok(before) = History::read(pass, job.id) else { return };
        let mut history = before.clone();
        if matches!(observed, Observed::Due { .. }) && plan.actions.is_empty() {
            history.complete(pass, self.0.marker.as_ref());
            *job.memory() = Memory::default();
        }
        // After a revert, that state is in force with the new packages.
        history.trial.take_if(|trial| trial.good == pass.desired.digest && !pass.is_going_back());
        follow_way_back(pass, job, &mut history);
        job.version = history.markers.last().cloned();
        if history != before {
            pass.records.note_details(job.id, &Details::Upgrade(history));
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        goal: &Goal,
    ) -> Result<Applied, String> {
        if let Observed::Due { upgradable: Some(names), .. } = observed {
            let mut history = History::read(pass, job.id)?;
            history.begin(pass, names);
            pass.records.put_details(job.id, &Details::Upgrade(history))?;
        }
        Ok(transaction::request(pass, &job.id.to_string(), goal))
    }

    /// A retry starts from new lists, which may have the version that mends a failure.
    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Goal>) {
        // The trial must hear of a change, even of one that has failed half way.
        let is_half_done =
            ended.result.is_err() && *ended.action != Goal::Refresh && self.flaw(pass, job.id).is_some();
        pass.findings.evidence.changed |= is_half_done && job.cause == Cause::Commit;
        let memory = job.memory::<Memory>();
        memory.upgradable = None;
        match (ended.action, ended.result) {
            (Goal::Refresh, Ok(())) => memory.lists = Lists::Fresh,
            (Goal::Refresh, Err(_)) => memory.lists = Lists::Partial,
            (_, Ok(())) => memory.has_failed = false,
            (_, Err(_)) => (memory.lists, memory.has_failed) = (Lists::Old, true),
        }
    }

    /// A download that fails says nothing about the commit. A package that cannot be set up does.
    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) -> Readiness {
        let has_failed = job.memory::<Memory>().has_failed;
        if let Some(flaw) = has_failed.then(|| self.flaw(pass, job.id)).flatten() {
            pass.findings.evidence.stalled.remove(job.id);
            pass.findings.judge(job.id, Health::Degraded, format!("{} has left {flaw}", job.id));
        }
        outcome.readiness
    }

    fn has_usable_old_form(_: &Pass, need: &Blocker, _: &Job, is_revival: bool) -> bool {
        is_revival && need.readiness != Readiness::Underway
    }

    /// What has followed it on the way there must follow the packages back.
    fn on_the_way_back(_: &Records, resource: &Resource, _: &Desired, _: &Desired) -> Option<Resource> {
        Some(resource.clone())
    }
}
