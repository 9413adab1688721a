//! `sysctl`: a parameter of the kernel, set at once and at every boot.

mod kernel;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{Spec, service::MANAGED},
};

use self::kernel::Live;
use super::path::{Path, Want};
use crate::{
    engine::{
        Action, Blocker, Effect, Job, Kind, Outcome, Pace, Pass, Plan, Readiness, Unobserved, Verb,
        wrong_spec,
    },
    host::task::Applied,
};

pub struct Sysctl {
    value: String,
    is_pruned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    /// The value that the agent first found.
    Original(String),
}

#[derive(PartialEq)]
pub struct Set;

impl Action for Set {
    fn verb(&self) -> Verb {
        let futile =
            Some("the kernel rounds the value, or shows it in another form: declare the value that it shows");
        Verb { futile, ..Verb::new("set", Effect::Change, Pace::Instant) }
    }
}

/// Its name sorts after the system's own files and after 99-sysctl.conf, since the last value wins at boot.
fn boot_file(id: &ResourceId) -> String {
    format!("/etc/sysctl.d/99-trimtab-{}.conf", id.name().replace('/', "+"))
}

fn record_original(pass: &mut Pass, id: &ResourceId, live: &Live) -> Result<(), String> {
    match live {
        Live::Value(value) if !pass.records.has_details(id) => {
            pass.records.put_details(id, &Details::Original(value.clone()))
        }
        _ => Ok(()),
    }
}

impl Kind for Sysctl {
    type Observed = Live;
    type Action = Set;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::Sysctl(want) = spec {
            Ok(Self { value: want.value.clone(), is_pruned: false })
        } else {
            wrong_spec()
        }
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::Original(value) = pass.records.details(id)? {
            Some(Self { value, is_pruned: true })
        } else {
            None
        })
    }

    /// The file follows the live value, so that no boot gets a value that the kernel refuses.
    fn converge(self, pass: &mut Pass, resource: &Resource, blocker: Option<Blocker>) -> Readiness {
        let (id, readiness) = (&resource.id, pass.converge_owned(resource, blocker.clone(), &self));
        if readiness != Readiness::Ready {
            return readiness;
        }
        let text = format!("{MANAGED}{} = {}\n", id.name(), self.value);
        Path::new(resource, &boot_file(id), Want::text(text), &[]).converge(pass, resource, blocker)
    }

    fn paths(_: &Pass, resource: &Resource) -> Result<Vec<(String, bool)>, String> {
        Ok(vec![(boot_file(&resource.id), false)])
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Live, Unobserved> {
        Ok(kernel::read(&pass.host.root, job.id.name())?)
    }

    fn plan(&self, live: &Live) -> Plan<Set> {
        // The kernel puts tabs between the numbers of a list.
        let shown = |value: &str| format!("\"{}\"", value.split_whitespace().collect::<Vec<_>>().join(" "));
        match live {
            Live::Value(value) if shown(value) == shown(&self.value) => Plan::default(),
            Live::Value(value) => Plan::closing(shown(&self.value), shown(value), [Set]),
            // Its module or its interface has gone, and the value with it.
            Live::Unknown(_) | Live::Unsupported if self.is_pruned => Plan::default(),
            Live::Unknown(similar) => {
                let fix = match similar {
                    Some(similar) => format!("did you mean {similar}?"),
                    None => "check its name with `sysctl -a`, or load the module that has it".into(),
                };
                Plan::blocked(
                    shown(&self.value),
                    "no such key",
                    format!("this kernel has no such key: {fix}"),
                )
            }
            Live::Unsupported => Plan::unsupported(&shown(&self.value), "kernel parameters"),
        }
    }

    fn apply(&self, pass: &mut Pass, job: &mut Job, live: &Live, _: &Set) -> Result<Applied, String> {
        record_original(pass, job.id, live)?;
        kernel::write(&pass.host.root, job.id.name(), &self.value).map(|()| Applied::Done)
    }

    /// A value that was right from the start is the original too. Later drift must not be taken for it.
    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Live>) {
        if let Some(live) = outcome.observed.filter(|_| outcome.is_in_sync) {
            let _ = record_original(pass, job.id, live);
        }
    }
}
