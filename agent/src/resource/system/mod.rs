//! `system`: what the host name, the time zone and the locale need beyond their files, which are resources of their own.

mod locale;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{
        Spec,
        system::{System as Setting, ZONES},
    },
};

use super::path::Path;
use crate::{
    engine::{
        self, Blocker, Effect, Job, Kind, Outcome, Pace, Pass, Plan, Readiness, Unobserved, Verb, wrong_spec,
    },
    host::{facts::host_name, fault_point, task::Applied},
};

pub enum System {
    Declared(Setting),
    /// While it is being pruned.
    Undoing(Details),
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Details {
    #[default]
    Nothing,
    /// The one that the agent first found.
    Hostname(String),
    /// The locales that the agent has generated.
    Generated(Vec<String>),
}

pub enum Observed {
    /// Under a `root`, whose files are all that there is of its system.
    Nothing,
    Hostname(String),
    HasZone(bool),
    Locales(Vec<String>),
}

#[derive(Clone, PartialEq)]
pub enum Action {
    SetHostname(String),
    Generate(String),
    Remove(Vec<String>),
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        match self {
            Self::SetHostname(_) => Verb::new("set", Effect::Change, Pace::Instant),
            Self::Generate(_) => Verb::slow("generate", Effect::Change),
            Self::Remove(_) => Verb::slow("remove", Effect::Change),
        }
    }
}

/// A name that was right from the start is the original too. Later drift must not be taken for it.
fn record_original(pass: &mut Pass, id: &ResourceId, observed: &Observed) -> Result<(), String> {
    match observed {
        Observed::Hostname(name) if !pass.records.has_details(id) => {
            pass.records.put_details(id, &Details::Hostname(name.clone()))
        }
        _ => Ok(()),
    }
}

impl Kind for System {
    type Observed = Observed;
    type Action = Action;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::System(want) = spec { Ok(Self::Declared(want.clone())) } else { wrong_spec() }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(Some(Self::Undoing(pass.records.details(id)?)))
    }

    /// No session gets a locale before that exists.
    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let readiness = pass.converge_owned(resource, blocker.clone(), &self);
        match &self {
            Self::Declared(Setting::Locale(name))
                if readiness == Readiness::Ready || pass.forecast.unapplied.contains(&resource.id) =>
            {
                match locale::defaults_file(&pass.host.root) {
                    Ok(path) => Path::new(resource, &path, locale::defaults(name), &resource.watchers)
                        .converge(pass, resource, blocker)
                        .max(readiness),
                    Err(reason) => pass.give_up(&resource.id, &reason),
                }
            }
            _ => readiness,
        }
    }

    fn paths(pass: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        let is_locale = matches!(resource.spec, Spec::System(Setting::Locale(_)));
        is_locale.then(|| Ok((locale::defaults_file(&pass.host.root)?, false))).into_iter().collect()
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        Ok(match self {
            _ if pass.host.root.prefix().is_some() => Observed::Nothing,
            Self::Undoing(Details::Nothing) => Observed::Nothing,
            Self::Declared(Setting::Hostname(_)) | Self::Undoing(Details::Hostname(_)) => {
                Observed::Hostname(host_name())
            }
            Self::Declared(Setting::Timezone(zone)) => {
                // The folder also has tables and lists, which are no zones.
                let is_zone =
                    std::fs::read(format!("{ZONES}/{zone}")).is_ok_and(|bytes| bytes.starts_with(b"TZif"));
                Observed::HasZone(is_zone || pass.forecast.provides)
            }
            Self::Declared(Setting::Locale(_)) | Self::Undoing(Details::Generated(_)) => {
                Observed::Locales(locale::available(pass, job)?)
            }
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Action> {
        match (self, observed) {
            (
                Self::Declared(Setting::Hostname(want)) | Self::Undoing(Details::Hostname(want)),
                Observed::Hostname(have),
            ) if want != have => {
                Plan::closing(format!("the host name {want}"), have, [Action::SetHostname(want.clone())])
            }
            (Self::Declared(Setting::Timezone(zone)), Observed::HasZone(false)) => Plan::blocked(
                zone,
                "no such zone",
                format!("the device has no zone {zone}: declare the package tzdata, or check the name"),
            ),
            (Self::Declared(Setting::Locale(name)), Observed::Locales(all))
                if !all.contains(&locale::as_listed(name)) =>
            {
                Plan::closing(name, "no such locale", [Action::Generate(name.clone())])
            }
            (Self::Undoing(Details::Generated(names)), Observed::Locales(all)) => {
                let left: Vec<_> = names
                    .iter()
                    .map(|name| locale::as_listed(name))
                    .filter(|name| all.contains(name))
                    .collect();
                if left.is_empty() {
                    Plan::default()
                } else {
                    Plan::closing("no such locale", left.join(", "), [Action::Remove(left)])
                }
            }
            _ => Plan::default(),
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        action: &Action,
    ) -> Result<Applied, String> {
        match action.clone() {
            Action::SetHostname(name) => {
                record_original(pass, job.id, observed)?;
                let set = fault_point().and_then(|()| Ok(rustix::system::sethostname(name.as_bytes())?));
                set.map(|()| Applied::Done)
                    .map_err(|error| format!("the kernel refuses it ({error}): run the agent as root"))
            }
            Action::Generate(name) => {
                let mut names = if let Details::Generated(names) = pass.records.details(job.id)? {
                    names
                } else {
                    Vec::new()
                };
                names.retain(|known| *known != name);
                pass.records
                    .put_details(job.id, &Details::Generated([names, vec![name.clone()]].concat()))?;
                Ok(pass.host.executor.act(locale::generate(name)))
            }
            Action::Remove(names) => Ok(pass.host.executor.act(locale::remove(names))),
        }
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        if let Some(observed) = outcome.observed.filter(|_| outcome.is_in_sync) {
            let _ = record_original(pass, job.id, observed);
        }
    }
}
