//! `wifi`: having NetworkManager read and use the profiles, whose files are resources of their own.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::Spec,
};

use crate::{
    engine::{Action, Effect, Job, Kind, Outcome, Pass, Plan, Unobserved, Verb, wrong_spec},
    host::{child, explain, task::Applied, uptime},
};

const TIMEOUT: Duration = Duration::from_secs(100);
/// Where `nmcli connection modify --temporary` puts a copy, which then hides the profile.
const TEMPORARY: &str = "/run/NetworkManager/system-connections/";
/// The time between two rounds of trying each password.
const RETRY: Duration = Duration::from_secs(300);

pub struct Wifi {
    /// Of its profiles, the one to prefer first.
    uuids: Vec<String>,
    is_pruned: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Details {
    #[default]
    Nothing,
    Profiles(Vec<String>),
}

pub enum Observed {
    /// Under a `root`, whose files are all that there is of its system.
    Nothing,
    NoManager,
    Listed {
        known: usize,
        is_outdated: bool,
        copies: Vec<String>,
    },
}

#[derive(PartialEq)]
pub struct Reload;

impl Action for Reload {
    fn verb(&self) -> Verb {
        Verb::slow("reload", Effect::Refresh)
    }
}

/// The uptime of the last round.
#[derive(Default)]
struct Retried(Option<Duration>);

async fn nmcli(arguments: &[&str]) -> Result<String, String> {
    child::tool("nmcli", arguments, TIMEOUT).await
}

/// Once a password has failed, NetworkManager waits for a person to type another, and never tries it again by itself.
/// An interface that is connected, or on its way, is left alone.
async fn retry(uuids: Vec<String>) {
    for uuid in uuids {
        let devices = nmcli(&["--get-values", "TYPE,STATE", "device"]).await.unwrap_or_default();
        if devices.lines().any(|line| line == "wifi:disconnected") {
            let _ = nmcli(&["--wait", "90", "connection", "up", "uuid", &uuid]).await;
        }
    }
}

impl Kind for Wifi {
    type Observed = Observed;
    type Action = Reload;

    fn declared(_: &Pass, resource: &Resource, spec: &Spec) -> Result<Self, String> {
        let Spec::Wifi(want) = spec else { return wrong_spec() };
        Ok(Self {
            uuids: want.profiles(&resource.id).into_iter().map(|profile| profile.uuid).collect(),
            is_pruned: false,
        })
    }

    fn undeclared(pass: &Pass, id: &ResourceId) -> Result<Option<Self>, String> {
        Ok(if let Details::Profiles(uuids) = pass.records.details(id)? {
            Some(Self { uuids, is_pruned: true })
        } else {
            None
        })
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Observed, Unobserved> {
        if pass.host.root.prefix().is_some() {
            return Ok(Observed::Nothing);
        }
        let listed = pass.look(job, async {
            Ok(match child::is_installed("nmcli") {
                true => nmcli(&["--get-values", "UUID,FILENAME", "connection", "show"]).await,
                false => Err(String::new()),
            })
        })?;
        let is_outdated = pass.due(job.id).is_some();
        Ok(match listed {
            Ok(listed) => {
                let rows = listed.lines().filter_map(|row| row.split_once(':'));
                let files: Vec<_> = rows
                    .filter(|(uuid, _)| self.uuids.iter().any(|own| own == uuid))
                    .map(|(_, file)| file)
                    .collect();
                let copies = files
                    .iter()
                    .filter(|file| file.starts_with(TEMPORARY))
                    .map(ToString::to_string)
                    .collect();
                Observed::Listed { known: files.len(), is_outdated, copies }
            }
            Err(_) if pass.forecast.provides => {
                Observed::Listed { known: 0, is_outdated, copies: Vec::new() }
            }
            // One that does not run reads the files when it starts.
            Err(_) if self.is_pruned => Observed::Nothing,
            Err(error) if error.is_empty() => Observed::NoManager,
            Err(error) => return Err(error.into()),
        })
    }

    fn plan(&self, observed: &Observed) -> Plan<Reload> {
        const WANT: &str = "known to NetworkManager";
        match *observed {
            Observed::Nothing => Plan::default(),
            Observed::NoManager => Plan::blocked(
                WANT,
                "no NetworkManager",
                "the device has no nmcli: declare the package network-manager, or manage wpa_supplicant's own file",
            ),
            Observed::Listed { ref copies, .. } if !copies.is_empty() => {
                Plan::closing("its own profile", "a temporary copy in its place", [Reload])
            }
            Observed::Listed { known: 1.., .. } if self.is_pruned => {
                Plan::closing("absent", "a profile", [Reload])
            }
            Observed::Listed { .. } if self.is_pruned => Plan::default(),
            Observed::Listed { known, .. } if known < self.uuids.len() => {
                Plan::closing(WANT, "a profile that it has not taken", [Reload])
            }
            Observed::Listed { is_outdated: true, .. } => {
                Plan::closing(WANT, "a change that it has not read", [Reload])
            }
            Observed::Listed { .. } => Plan::default(),
        }
    }

    fn apply(
        &self,
        pass: &mut Pass,
        job: &mut Job,
        observed: &Observed,
        _: &Reload,
    ) -> Result<Applied, String> {
        pass.records.put_details(job.id, &Details::Profiles(self.uuids.clone()))?;
        if let Observed::Listed { copies, .. } = observed {
            copies
                .iter()
                .try_for_each(|copy| std::fs::remove_file(copy).map_err(|error| explain(copy, &error)))?;
        }
        Ok(pass.host.executor.act(async { nmcli(&["connection", "reload"]).await.map(drop) }))
    }

    fn maintain(&self, pass: &mut Pass, job: &mut Job, outcome: &Outcome<Observed>) {
        if self.is_pruned || !outcome.is_in_sync || !matches!(outcome.observed, Some(Observed::Listed { .. }))
        {
            return;
        }
        pass.records.note_details(job.id, &Details::Profiles(self.uuids.clone()));
        let is_needed = !pass.conditions.has_link && pass.conditions.pause(Some(job.id)).is_none();
        let Retried(last) = job.memory();
        if is_needed && last.is_none_or(|last| uptime() >= last + RETRY) {
            *last = Some(uptime());
            pass.host.executor.spawn(retry(self.uuids.clone())).detach();
        }
    }
}
