//! `package`

mod plan;
mod transaction;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, package::Package as Wanted},
};

use crate::{
    engine::{Blocker, Ended, Job, Kind, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{
        packages::{Found, Goal, is_source},
        task::Applied,
    },
};

/// `None` while it is being pruned.
pub struct Package(Option<Wanted>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// It was absent, and the agent installed it.
    Package,
}

pub enum Observed {
    UnderRoot,
    NoManager,
    /// It is being pruned, and is not the agent's to remove.
    NotOurs,
    Listed {
        found: Option<Found>,
        /// Why no transaction can begin, as the rest of a sentence.
        wait: Option<String>,
        /// It speaks for a transaction that was cut off, since no other package has a reason to finish that.
        must_recover: bool,
    },
}

fn is_package(id: &ResourceId) -> bool {
    id.kind() == spec::Kind::Package
}

impl Kind for Package {
    type Observed = Observed;
    type Action = Goal;
    const TRAITS: Traits = Traits { provides: true, prefetches: true, ..Traits::PLAIN };

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Package(want) = spec { Ok(Self(Some(want.clone()))) } else { wrong_spec() }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok((pass.records.details::<Details>(id)? == Details::Package).then_some(Self(None)))
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let Some(manager) = &pass.host.packages else {
            return Ok(if pass.host.root.prefix().is_some() {
                Observed::UnderRoot
            } else {
                Observed::NoManager
            });
        };
        if self.0.is_none() && !pass.records.has_details(job.id) {
            return Ok(Observed::NotOurs);
        }
        let inventory = manager.inventory()?;
        let found = inventory.packages.get(job.id.name()).cloned();
        job.version = found.as_ref().filter(|_| self.0.is_some()).map(|found| found.version.clone());
        // Asking who holds the lock takes system calls, which a device that is in sync need not pay for.
        if !inventory.unfinished && plan::plan(self.0.as_ref(), found.as_ref()).actions.is_empty() {
            return Ok(Observed::Listed { found, wait: None, must_recover: false });
        }
        let requested = transaction::requested(pass).len();
        let wait = match pass.in_background().filter(|id| is_package(id)).count() > requested {
            true => Some("waits for other packages".into()),
            false => manager.occupant().map(|occupant| format!("waits, since {occupant}")),
        };
        let is_last = pass
            .desired
            .resources
            .iter()
            .rfind(|other| is_package(&other.id))
            .is_some_and(|last| last.id == *job.id);
        let others_act = requested > 0 || pass.provider_underway().is_some() || pass.forecast.provides;
        Ok(Observed::Listed {
            found,
            must_recover: inventory.unfinished && wait.is_none() && is_last && !others_act,
            wait,
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Goal> {
        match observed {
            Observed::UnderRoot => Plan::unsupported("a package", "packages"),
            Observed::NoManager => Plan::blocked(
                "a package",
                "unsupported",
                "packages are unsupported without dpkg: leave this out with `when`",
            ),
            Observed::NotOurs => Plan::default(),
            Observed::Listed { found, wait, must_recover } => {
                let mut plan = plan::plan(self.0.as_ref(), found.as_ref());
                if plan.actions.is_empty() && *must_recover {
                    plan.close("a finished transaction", "one that was cut off", [Goal::Recover]);
                }
                Plan { wait: wait.clone(), ..plan }
            }
        }
    }

    fn note(&self, pass: &mut Pass, _: &mut Job, _: &Observed, _: &Plan<Goal>) {
        pass.findings
            .interests
            .paths
            .extend(pass.host.packages.as_ref().map(|manager| manager.database().into()));
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        goal: &Goal,
    ) -> Result<Applied, String> {
        if let (Observed::Listed { found: None, .. }, Goal::Install(_)) = (observed, goal) {
            pass.records.put_details(job.id, &Details::Package)?;
        }
        Ok(transaction::request(pass, job.id.name(), goal))
    }

    /// If it is still there after a removal, another package needs it.
    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Goal>) {
        if let (Goal::Prune | Goal::Remove, Ok(())) = (ended.action, ended.result) {
            pass.records.note_details(job.id, &Details::Nothing);
        }
    }

    fn begin_pass(pass: &mut Pass) {
        transaction::note_refresh(pass);
    }

    fn end_pass(pass: &mut Pass) {
        transaction::begin(pass);
    }

    fn path_changing(pass: &mut Pass, path: &str, _: &ResourceId, _: bool) {
        if is_source(path) {
            transaction::source_changing(pass);
        }
    }

    /// One that is in the same transaction does not count: the old package may have to make room for it.
    fn awaited_replacement(pass: &Pass, _: &ResourceId) -> Option<ResourceId> {
        let requested = transaction::requested(pass);
        let is_awaited = |id: &&ResourceId| {
            is_package(id)
                && !pass.is_established(id)
                && !requested.iter().any(|name| name == id.name())
                && pass.readiness(id) >= Some(Readiness::Held)
        };
        pass.declared.keys().copied().find(is_awaited).cloned()
    }

    fn has_usable_old_form(_: &Pass, need: &Blocker, _: &Job, is_revival: bool) -> bool {
        is_revival && need.readiness != Readiness::Underway
    }
}
