//! `module`: loading and unloading. The files that do the same at boot are resources of their own.

use std::{fs, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{
        Spec,
        module::{Module as Wanted, State},
    },
};

use crate::{
    engine::{self, Effect, Job, Kind, Outcome, Pass, Plan, Readiness, Unobserved, Verb, wrong_spec},
    host::{child, task::Applied},
};

/// `None` while it is being pruned.
pub struct Module(Option<Wanted>);

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// Whether it was loaded before the agent first changed that.
    WasLoaded(bool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Live {
    /// Under a `root`, which must not change the machine's own kernel.
    Unknown,
    Absent,
    BuiltIn,
    Loaded {
        is_in_use: bool,
    },
}

pub struct Observed {
    live: Live,
    was_loaded: Option<bool>,
}

#[derive(PartialEq)]
pub enum Action {
    Load,
    Unload,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        Verb::slow(if *self == Self::Load { "load" } else { "unload" }, Effect::Change)
    }
}

fn attribute(module: &str, name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/sys/module/{module}/{name}")).ok()?.trim().into())
}

fn live(name: &str) -> Live {
    // What is built in shows in /sys only if it has parameters.
    let is_listed = || {
        let list =
            format!("/lib/modules/{}/modules.builtin", rustix::system::uname().release().to_string_lossy());
        let file = format!("/{name}.ko");
        fs::read_to_string(list)
            .is_ok_and(|list| list.lines().any(|line| line.replace('-', "_").ends_with(&file)))
    };
    match attribute(name, "initstate") {
        Some(_) => Live::Loaded { is_in_use: attribute(name, "refcnt").is_none_or(|users| users != "0") },
        None if fs::exists(format!("/sys/module/{name}")).unwrap_or(false) || is_listed() => Live::BuiltIn,
        None => Live::Absent,
    }
}

/// An option that the running module shows with another value.
fn stale_option<'a>(name: &str, want: &'a Wanted) -> Option<&'a str> {
    let plain = |value: &str| match value.to_uppercase().as_str() {
        "Y" => "1".into(),
        "N" => "0".into(),
        hex if let Some(Ok(number)) =
            hex.strip_prefix("0X").map(|digits| u64::from_str_radix(digits, 16)) =>
        {
            number.to_string()
        }
        _ => value.to_owned(),
    };
    want.options.split_whitespace().find(|option| {
        let shown =
            |(key, value)| Some(plain(&attribute(name, &format!("parameters/{key}"))?) != plain(value));
        !option.contains(['"', '/']) && option.split_once('=').and_then(shown).unwrap_or(false)
    })
}

impl Kind for Module {
    type Observed = Observed;
    type Action = Action;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Module(want) = spec { Ok(Self(Some(want.clone()))) } else { wrong_spec() }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(pass.records.has_details(id).then_some(Self(None)))
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        let was_loaded =
            if let Details::WasLoaded(was) = pass.records.details(job.id)? { Some(was) } else { None };
        Ok(Observed {
            live: if pass.host.root.prefix().is_some() { Live::Unknown } else { live(job.id.name()) },
            was_loaded,
        })
    }

    fn plan(&self, &Observed { live, was_loaded }: &Observed) -> Plan<Action> {
        match (self.0.as_ref().map(|want| want.state == State::Loaded).or(was_loaded), live) {
            (Some(true), Live::Absent) => Plan::closing("loaded", "not loaded", [Action::Load]),
            (Some(false), Live::Loaded { is_in_use: false }) => {
                Plan::closing("not loaded", "loaded", [Action::Unload])
            }
            (Some(false), Live::BuiltIn) if self.0.is_some() => Plan::blocked(
                "not loaded",
                "built in",
                "it is built into this kernel, and cannot be unloaded: remove the resource",
            ),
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
        if !child::is_installed("modprobe") {
            return Err("the device has no modprobe: declare the package kmod".into());
        }
        if observed.was_loaded.is_none() {
            pass.records.put_details(job.id, &Details::WasLoaded(*action == Action::Unload))?;
        }
        let (name, remove) = (job.id.name().to_owned(), (*action == Action::Unload).then_some("--remove"));
        Ok(pass.host.executor.act(async move {
            let arguments: Vec<_> = remove.into_iter().chain([name.as_str()]).collect();
            child::tool("modprobe", &arguments, Duration::from_secs(120)).await.map(drop)
        }))
    }

    /// Taking a module away from its users could cut the link, so what only a boot can change is said, and not forced.
    fn health(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) -> Readiness {
        let (id, live) =
            (job.id, outcome.observed.filter(|_| outcome.is_in_sync).map(|observed| observed.live));
        let lack = match (&self.0, live) {
            (Some(want), Some(Live::Loaded { .. })) if want.state == State::Absent => {
                Some("is in use, and stays loaded".into())
            }
            (Some(want), Some(Live::Loaded { .. })) => {
                stale_option(id.name(), want).map(|option| format!("runs without {option}"))
            }
            _ => None,
        };
        pass.findings
            .warnings
            .extend(lack.map(|lack| format!("{id} {lack} until the next boot: list it in a reboot's `on`")));
        if let Some(option) = self
            .0
            .as_ref()
            .filter(|_| live == Some(Live::BuiltIn))
            .and_then(|want| stale_option(id.name(), want))
        {
            pass.findings.warnings.push(format!(
                "{id} is built in, and runs without {option}: put {}.{option} on the kernel's command line",
                id.name()
            ));
        }
        outcome.readiness
    }

    /// One that was as wanted from the start stays so. Later drift must not be taken for its original state.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        if let Some(Observed { live, was_loaded: None }) = outcome.observed.filter(|_| outcome.is_in_sync) {
            pass.records.note_details(job.id, &Details::WasLoaded(*live != Live::Absent));
        }
    }
}
