//! `package`

mod plan;
mod transaction;
pub mod upgrade;
mod way_back;

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{self, Spec, package::Package as Wanted},
};

use crate::{
    engine::{Blocker, Ended, Job, Kind, Pass, Plan, Readiness, Traits, Unobserved, wrong_spec},
    host::{
        packages::{Former, Found, Goal, Manager, is_source},
        task::Applied,
    },
};

pub struct Package {
    id: ResourceId,
    /// `None` if it is not declared.
    want: Option<Wanted>,
    /// On a way back: how it was before the state that is being undone changed it.
    former: Option<Former>,
}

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
    /// It is virtual, and an installed package provides it.
    Provided,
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

/// What the indexes have said, and how they were then.
#[derive(Default)]
struct IsVirtual(Option<(bool, Option<SystemTime>)>);

/// A real package is not met by another that provides its name. The manager is asked once for each set of indexes.
fn is_virtual(pass: &Pass, job: &mut Job, manager: &Manager) -> Result<bool, Unobserved> {
    let (stamp, known) = (manager.index_stamp(), job.memory::<IsVirtual>().0);
    match known {
        _ if transaction::has_new_sources(pass) && !pass.is_established(job.id) => Ok(false),
        Some((answer, known)) if known == stamp => Ok(answer),
        _ => {
            let question = manager.is_virtual(job.id.name());
            let answer = pass.look(job, async move { Ok((question.await?, stamp)) })?;
            Ok(job.memory::<IsVirtual>().0.insert(answer).0)
        }
    }
}

/// Names a package that a failed transaction has left half there, and that no resource speaks for.
fn half_installed(pass: &Pass) -> Option<String> {
    let manager = pass.host.packages.as_ref().filter(|manager| manager.has_been_used(&pass.host.machine))?;
    let is_declared = |name: &str| {
        pass.declared.keys().any(|id| is_package(id) && id.name().split(':').next() == name.split(':').next())
    };
    let inventory = manager.inventory().ok()?;
    let (name, found) =
        inventory.packages.iter().find(|(name, found)| found.flaw.is_some() && !is_declared(name))?;
    let flaw = found
        .flaw
        .as_ref()
        .filter(|_| manager.occupant().is_none() && !pass.in_background().any(transaction::takes_part))?;
    Some(format!(
        "the package {name} {} is {flaw}: declare it, with a version that works or as absent",
        found.version
    ))
}

impl Package {
    fn new(pass: &Pass, id: &ResourceId, want: Option<Wanted>) -> Self {
        Self { id: id.clone(), want, former: way_back::former(pass, id) }
    }

    fn plan_for(&self, found: Option<&Found>) -> Plan<Goal> {
        plan::plan(
            self.want.as_ref(),
            self.former.as_ref().and_then(|former| former.version.as_deref()),
            found,
        )
    }
}

impl Kind for Package {
    type Observed = Observed;
    type Action = Goal;
    const TRAITS: Traits = Traits { provides: true, prefetches: true, ..Traits::PLAIN };

    fn declared(pass: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Package(want) = spec else { return wrong_spec() };
        Ok(Self::new(pass, &resource.id, Some(want.clone())))
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        let is_owned = pass.records.details::<Details>(id)? == Details::Package;
        Ok(Some(Self::new(pass, id, None)).filter(|this| is_owned && this.former.is_none()))
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let Some(manager) = &pass.host.packages else {
            return Ok(if pass.host.root.prefix().is_some() {
                Observed::UnderRoot
            } else {
                Observed::NoManager
            });
        };
        if self.want.is_none() && self.former.is_none() && !pass.records.has_details(job.id) {
            return Ok(Observed::NotOurs);
        }
        let inventory = manager.inventory()?;
        let found = inventory.packages.get(job.id.name()).cloned();
        job.version = found.as_ref().filter(|_| self.want.is_some()).map(|found| found.version.clone());
        if let (None, None, Some(Wanted::Present { version })) = (&found, &self.former, &self.want)
            && let Some(provider) = inventory.provider(job.id.name(), version.as_ref())
            && is_virtual(pass, job, manager)?
        {
            job.version = Some(format!("provided by {provider}"));
            return Ok(Observed::Provided);
        }
        // Asking who holds the lock takes system calls, which a device that is in sync need not pay for.
        if !inventory.unfinished && self.plan_for(found.as_ref()).actions.is_empty() {
            return Ok(Observed::Listed { found, wait: None, must_recover: false });
        }
        let requested = transaction::requested(pass).len();
        let wait = transaction::obstacle(pass, manager);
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
            Observed::NotOurs | Observed::Provided => Plan::default(),
            Observed::Listed { found, wait, must_recover } => {
                let mut plan = self.plan_for(found.as_ref());
                if plan.actions.is_empty() && *must_recover {
                    plan.close("a finished transaction", "one that was cut off", [Goal::Recover]);
                }
                Plan { wait: wait.clone(), ..plan }
            }
        }
    }

    fn note(&self, pass: &mut Pass, job: &mut Job, _: &Observed, _: &Plan<Goal>) {
        // Putting a package of the image back must not make it the agent's to prune.
        if let Some(is_owned) = self.former.as_ref().map(|former| former.is_owned && self.want.is_some())
            && is_owned != pass.records.has_details(job.id)
        {
            pass.records.note_details(job.id, if is_owned { &Details::Package } else { &Details::Nothing });
        }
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

    fn foresee(&self, pass: &mut Pass, observed: &Observed, _: &Goal) {
        if let Observed::Listed { found: Some(Found { version, flaw: None, .. }), .. } = observed
            && let Some(manager) = pass.host.packages.as_ref().filter(|_| pass.rollback_target().is_some())
            && let Some(doubt) = manager.doubt(&way_back::shelf(pass), self.id.name(), version)
        {
            pass.warn_of_way_back(&self.id, &doubt);
        }
    }

    /// If it is still there after a removal, another package needs it.
    fn ended(&self, pass: &mut Pass, job: &mut Job, ended: &Ended<Goal>) {
        if let (Goal::Prune | Goal::Remove, Ok(())) = (ended.action, ended.result) {
            pass.records.note_details(job.id, &Details::Nothing);
        }
    }

    fn begin_pass(pass: &mut Pass) {
        transaction::note_refresh(pass);
        way_back::warn(pass);
        way_back::note_changes(pass);
        pass.findings.warnings.extend(half_installed(pass));
        // Ahead of everything else, since the link and the state's own services may need them.
        for id in way_back::find_due(pass) {
            let this = Self::new(pass, &id, None);
            pass.converge(Job::pruning(&id, &[]), &this);
        }
    }

    fn tend_way_back(pass: &Pass) {
        way_back::tend(pass);
    }

    fn tidy(pass: &Pass) {
        way_back::tidy(pass);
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
