//! How a workload's containers are doing.

use std::collections::BTreeMap;

use trimtab_fleet::status::Health;

use super::state::unit;
use crate::{
    engine::{Job, Pass, Readiness},
    host::containers::Instance,
    resource::service::exits::ExitCounter,
};

pub struct Member {
    /// What follows the resource's id in messages: nothing, or `/SERVICE`.
    pub suffix: String,
    pub instance: Instance,
    /// Whether it should stay up, and is not done once it exits with 0.
    pub lasting: bool,
}

/// By container.
pub type Exits = BTreeMap<String, ExitCounter>;

pub fn count_exits(job: &mut Job, members: &[Member]) {
    job.memory::<Exits>().retain(|id, _| members.iter().any(|member| member.instance.id == *id));
    for Member { suffix, instance, lasting } in members {
        let exits = job.memory::<Exits>().entry(instance.id.clone()).or_default();
        if let Some(fault) = exits.observed(&unit(instance, *lasting)).then(|| exits.fault()) {
            job.count_failure(format!("{} {fault}", suffix.strip_prefix('/').unwrap_or("it")));
        }
    }
    let is_looping = job.memory::<Exits>().values().any(ExitCounter::is_looping);
    let has_crashed = job.memory::<Exits>().values().any(|exits| exits.has_crashed(true));
    job.set_unstable(is_looping);
    job.set_crashed(has_crashed);
}

/// For a workload that should be running. `sync` is how its job has ended.
pub fn judge(pass: &mut Pass, job: &mut Job, members: &[Member], sync: Readiness) -> Health {
    let (id, settle, all) = (job.id, pass.desired.settings.settle.get(), job.memory::<Exits>());
    let judge = |Member { suffix, instance, lasting }: &Member| {
        let exits = all.get(&instance.id).cloned().unwrap_or_default();
        let (health, how) = match exits.health(&unit(instance, *lasting), settle) {
            (Health::Healthy, _) if instance.unhealthy => {
                (Health::Degraded, "fails its image's health check".into())
            }
            (Health::Degraded, _) if sync == Readiness::Underway && !exits.is_looping() => {
                (Health::Progressing, "is starting".into())
            }
            (Health::Degraded, how) => {
                (Health::Degraded, format!("{how}: see the logs of the container {}", instance.name))
            }
            judged => judged,
        };
        (health, format!("{id}{suffix} {how}"))
    };
    // After a rollback, this sentence is all that is left to say why.
    let fault = pass.findings.faults.get(id).and_then(|fault| fault.sentence.strip_prefix(&id.to_string()));
    let cause = fault.filter(|cause| cause.starts_with(':')).map(String::from);
    let (health, how) = members.iter().map(judge).max_by_key(|(health, _)| *health).unwrap_or_else(|| {
        match all.values().find(|exits| exits.is_looping()) {
            Some(exits) => (Health::Degraded, format!("{id} {}", exits.fault())),
            None if sync == Readiness::Underway => (Health::Progressing, format!("{id} is starting")),
            None => (Health::Degraded, format!("{id} is not running{}", cause.unwrap_or_default())),
        }
    });
    if sync == Readiness::Ready && !members.is_empty() && health == Health::Progressing {
        pass.findings.busy = true;
        pass.look_soon(job);
    }
    pass.findings.judge(id, health, how);
    health
}
