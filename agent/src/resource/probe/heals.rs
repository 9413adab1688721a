//! The ladder that a failing probe climbs. Its place is on disk, since a rung may be a reboot.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Digest,
    duration::roughly,
    resource::{Refresh, Resource, ResourceId},
    spec::Kind,
    status::{Cause, Health, Sync},
};

use crate::{
    engine::{Pass, Readiness, Trigger},
    host::{random::jittered, uptime},
    state::ownership::OwnershipRecord,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Details {
    #[default]
    Nothing,
    /// How many tries of its `heals` it has used.
    Ladder { spec: Digest, climbed: usize },
}

#[derive(Debug, Default)]
pub struct Ladder {
    /// When the last try will have had its time to work.
    pub next: Option<Duration>,
    well_since: Option<Duration>,
}

/// Each rung as often as it is tried.
pub fn steps<'r>(pass: &Pass, rungs: &'r [ResourceId]) -> Vec<&'r ResourceId> {
    let heals = pass.desired.settings.budget.heals.get().min(1000) as usize;
    let tries = |rung: &ResourceId| if rung.kind() == Kind::Reboot { 1 } else { heals };
    let rungs = rungs.iter().filter(|rung| pass.declared.contains_key(rung));
    rungs.flat_map(|rung| std::iter::repeat_n(rung, tries(rung))).collect()
}

pub fn climbed(pass: &Pass, probe: &Resource) -> Result<usize, String> {
    Ok(match pass.records.details(&probe.id)? {
        Details::Ladder { spec, climbed } if spec == probe.digest => climbed,
        _ => 0,
    })
}

impl Ladder {
    /// `read_at` is when the check began that `health` surely rests on.
    pub fn heal(
        &mut self,
        pass: &mut Pass,
        probe: &Resource,
        rungs: &[ResourceId],
        health: Health,
        read_at: Option<Duration>,
    ) {
        let (id, now, settings, steps) = (&probe.id, uptime(), &pass.desired.settings, steps(pass, rungs));
        let Some((&first, climbed)) =
            steps.first().and_then(|first| Some((first, climbed(pass, probe).ok()?)))
        else {
            return;
        };
        self.well_since = (health == Health::Healthy).then(|| self.well_since.unwrap_or(now));
        if climbed > 0 && self.well_since.is_some_and(|since| now >= since + settings.budget.per.get()) {
            self.next = None;
            return pass.records.remove::<OwnershipRecord>(&id.to_string());
        }
        // Rolling back is the cure for what a commit has broken.
        if health != Health::Degraded
            || pass.conditions.on_trial
            || pass.conditions.explanation(probe, true).is_some()
        {
            return;
        }

        // What has only just booted, or was healed by the agent before this one, has its time to settle.
        let next = self
            .next
            .get_or_insert(settings.settle.get() + if climbed > 0 { pass.began() } else { Duration::ZERO });
        let pending =
            climbed.checked_sub(1).and_then(|last| pass.last_readiness(steps.get(last).unwrap_or(&first)));
        if matches!(pending, Some(Readiness::Underway | Readiness::Held)) {
            *next = (now + settings.settle.get()).max(*next);
        }
        let rung = steps.get(climbed).copied();
        if rung.is_none() && (climbed > steps.len() || read_at >= Some(*next)) {
            let reason = format!(
                "{id} still fails after all of its `heals`, so {first} is tried only every {}, or on `trimtab-agent resume`",
                roughly(settings.budget.rarely())
            );
            pass.findings.fault(id, Sync::Escalated, reason);
        } else {
            pass.findings.busy |= climbed > 0 && pending != Some(Readiness::Held);
        }
        if read_at < Some(*next) || pass.is_being_remedied(id) {
            return pass.findings.wake_at((now + Duration::from_secs(1)).max(*next));
        }
        *next = now + jittered(if rung.is_some() { settings.settle.get() } else { settings.budget.rarely() });
        pass.records.note_details(
            id,
            &Details::Ladder { spec: probe.digest, climbed: (climbed + 1).min(steps.len() + 1) },
        );
        // A reboot is never tried again without a person.
        let again = Some(first).filter(|first| climbed > steps.len() && first.kind() != Kind::Reboot);
        if let Some(rung) = rung.or(again) {
            let result =
                pass.trigger(rung, Refresh::Restart, Trigger { because: id.clone(), cause: Cause::Local });
            pass.findings.action("heal", rung, result);
            pass.look_again(Duration::ZERO);
        }
    }
}
