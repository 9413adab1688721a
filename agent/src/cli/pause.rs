//! `pause` and `resume`. They work with or without a running agent, which reads what they leave.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use trimtab_fleet::{
    resource::ResourceId,
    text::{clipped, closest},
};

use crate::{
    config::Config,
    deployment::Deployment,
    host::clock::time_of_day,
    identity::Identity,
    pull::Pulled,
    state::pauses::{Pause, Requests},
};

/// Returns the pauses that are then in force.
pub fn pause(
    config: &Config,
    resource: Option<&ResourceId>,
    length: Duration,
    reason: &str,
) -> Result<Vec<Pause>> {
    resource.map_or(Ok(()), |id| check_is_declared(config, id))?;
    let now = time_of_day(config.clock);
    change(config, |requests| {
        requests.pauses.retain(|pause| pause.resource.as_ref() != resource);
        requests.pauses.push(Pause::new(resource.cloned(), length, clipped(reason, 200), now));
    })
}

/// Ends a pause, or all of them, and gives what was escalated a new budget.
pub fn resume(config: &Config, resource: Option<&ResourceId>) -> Result<Vec<Pause>> {
    let paused = Requests::read(&config.state_dir, None).unwrap_or_default().pauses;
    if let Some(id) = resource.filter(|_| !paused.iter().any(|pause| pause.resource.as_ref() == resource)) {
        check_is_declared(config, id)?;
    }
    change(config, |requests| {
        requests.pauses.retain(|pause| resource.is_some() && pause.resource.as_ref() != resource);
        requests.resets.retain(|reset| reset.as_ref() != resource);
        requests.resets.push(resource.cloned());
    })
}

fn change(config: &Config, change: impl FnOnce(&mut Requests)) -> Result<Vec<Pause>> {
    let changed = Requests::change(&config.state_dir, time_of_day(config.clock), |requests| {
        change(requests);
        requests.pauses.clone()
    });
    changed.with_context(|| {
        format!("cannot write to {} (run as root, and check the disk)", config.state_dir.display())
    })
}

/// A pause on a mistyped id would leave the real resource to be repaired under someone's hands.
fn check_is_declared(config: &Config, id: &ResourceId) -> Result<()> {
    let identity = Identity::load_or_pretend(&config.state_dir)?.age;
    let (pulled, deployment) = (
        Pulled::load(&config.state_dir, &identity),
        Deployment::open(&config.state_dir, &identity, &config.device, None, &Default::default()),
    );
    let states = pulled.in_force.iter().chain(deployment.states());
    let ids: Vec<_> =
        states.flat_map(|state| &state.desired.resources).map(|resource| &resource.id).collect();
    let probe = Pause::new(Some(id.clone()), Duration::ZERO, String::new(), None);
    if ids.iter().any(|declared| probe.covers(Some(declared))) {
        return Ok(());
    }
    let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
    match closest(&id.to_string(), names.iter().map(String::as_str)) {
        Some(other) => bail!("this device has no {id}: did you mean {other}?"),
        None => bail!("this device has no {id}: name one of its resources, or none for all"),
    }
}
