//! Actions that the agent did not outlive for long. One that keeps ending it, or rebooting the device, is stopped.
//!
//! An action is on disk before it begins. If the agent then ends, the next one counts that against the action.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{duration::roughly, window::Disturbance};

use super::{
    Pass,
    conclude::End,
    job::Job,
    plan::{Effect, Pace, Verb},
};
use crate::host::uptime;

/// How long the agent must outlive an action at least, whatever `settle` is. A shutdown takes a while to reach it.
const AFTERMATH: Duration = Duration::from_secs(30);

/// By the key of their job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exposures(BTreeMap<String, Exposure>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Exposure {
    /// How often in a row the agent has ended in the action, or soon after it.
    ends: u32,
    stage: Stage,
    /// Whether the agent that stored this has tried the action.
    is_tried: bool,
    /// It only downloads. That takes long and reboots nothing, so it is not blamed for a power cut.
    #[serde(default)]
    is_download: bool,
    /// When this agent last saw it running.
    #[serde(skip)]
    seen: Duration,
}

/// How far its last try has come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    Open,
    /// It has brought its resource into sync.
    Done,
}

/// How the agent that stored the exposures has ended.
#[derive(Clone, Copy)]
pub struct Ending {
    pub is_other_boot: bool,
    pub is_unclean: bool,
    /// It was `once`, and ended by itself.
    pub is_voluntary: bool,
}

impl Exposure {
    /// What has worked each time gets more tries, since it may only be a bystander.
    fn limit(&self) -> u32 {
        if self.stage == Stage::Done { 5 } else { 3 }
    }
}

impl Exposures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As the next agent sees them.
    pub fn after(mut self, Ending { is_other_boot, is_unclean, is_voluntary }: Ending) -> Self {
        for exposure in self.0.values_mut().filter(|exposure| exposure.is_tried) {
            let is_blamed = match exposure.stage {
                _ if is_other_boot => !exposure.is_download,
                Stage::Done => is_unclean,
                Stage::Open => !is_voluntary,
            };
            exposure.ends = if is_blamed { exposure.ends.saturating_add(1) } else { 0 };
            exposure.is_tried = false;
        }
        self.0.retain(|_, exposure| exposure.ends > 0);
        self
    }

    /// For an agent that ends by itself: what has worked has not ended it. Returns whether it has tried anything.
    pub fn close(&mut self) -> bool {
        let has_tried = self.0.values().any(|exposure| exposure.is_tried);
        self.0.retain(|_, exposure| !(exposure.is_tried && exposure.stage == Stage::Done));
        has_tried
    }

    /// Returns whether there was anything to forget.
    pub fn forget(&mut self, is_meant: impl Fn(&str) -> bool) -> bool {
        self.0.extract_if(.., |key, _| is_meant(key)).count() > 0
    }
}

impl Pass<'_> {
    /// Call it before the action. What is over in an instant is covered by the count of the agent's own starts,
    /// and a declared reboot has a count of its own.
    pub(super) fn expose(&mut self, job: &Job, verb: &Verb) {
        if verb.disturbs == Some(Disturbance::Reboot) {
            // Nor are the job's earlier actions to blame for it.
            if self.memory.exposures.forget(|key| key == job.key) {
                self.memory.store_counts(self.host, self.desired, self.conditions);
            }
            return;
        }
        if verb.pace == Pace::Instant {
            return;
        }
        let all = &mut self.memory.exposures.0;
        let ends = all.get(&job.key).map_or(0, |earlier| earlier.ends);
        let is_download = verb.effect == Effect::Download;
        let exposure = Exposure { ends, stage: Stage::Open, is_tried: true, is_download, seen: uptime() };
        let earlier = all.insert(job.key.clone(), exposure);
        if earlier.map(|own| (own.is_tried, own.stage, own.is_download))
            != Some((true, Stage::Open, is_download))
        {
            self.memory.store_counts(self.host, self.desired, self.conditions);
        }
    }

    /// Why the job's action is not tried again yet.
    pub(super) fn suspected(&mut self, job: &Job, Verb { name: verb, revives, .. }: &Verb) -> Option<End> {
        let exposure = self.memory.exposures.0.get(&job.key).filter(|exposure| !exposure.is_tried)?;
        // A service that has started well each time may be the very link that a fix needs.
        if *revives && exposure.stage == Stage::Done && !self.conditions.has_link {
            return None;
        }
        let Some(excess) = exposure.ends.checked_sub(exposure.limit()) else {
            let is_doubtful = exposure.stage == Stage::Open || exposure.ends > 1;
            return (is_doubtful && self.conditions.is_asking_repo).then(|| {
                End::Delayed(format!("waits for the repo, since the agent ended in its last `{verb}`"))
            });
        };
        let wait = self.desired.settings.budget.rarely().saturating_mul(2u32.pow(excess.min(10)));
        let until = self.began().saturating_add(wait);
        if uptime() >= until {
            return None;
        }
        let fault = format!(
            "the agent has ended or the device has rebooted after each of its last {} tries",
            exposure.ends
        );
        self.findings.evidence.fatal.insert(job.id.clone(), format!("{}: {fault}", job.id));
        self.findings.wake_at(until);
        Some(End::Escalated(format!(
            "{fault}, so the next waits for {}: push a fix, or run `trimtab-agent resume`",
            roughly(wait)
        )))
    }

    /// Notes how the job has ended in this pass.
    pub(super) fn follow_exposure(&mut self, job: &Job, end: &End) {
        let (began, aftermath) = (self.began(), self.desired.settings.settle.get().max(AFTERMATH));
        let Some(exposure) = self.memory.exposures.0.get_mut(&job.key) else { return };
        let is_in_sync = matches!(end, End::InSync);
        if exposure.is_tried && is_in_sync && exposure.stage == Stage::Open {
            (exposure.stage, self.memory.has_new_counts) = (Stage::Done, true);
        }
        if self.memory.background.0.contains_key(&job.key) {
            exposure.seen = uptime();
        } else if exposure.ends > 0 && (exposure.is_tried || is_in_sync) {
            let outlived_at = exposure.seen.max(began) + aftermath;
            if uptime() < outlived_at {
                return self.findings.wake_at(outlived_at);
            }
            self.memory.exposures.0.remove(&job.key);
            self.memory.has_new_counts = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_is_blamed_for_the_end_of_the_agent_and_not_for_a_power_cut() {
        let is_blamed = |(is_download, is_other_boot)| {
            let exposure =
                Exposure { ends: 2, stage: Stage::Open, is_tried: true, is_download, seen: Duration::ZERO };
            let ending = Ending { is_other_boot, is_unclean: true, is_voluntary: false };
            !Exposures([("app:a".into(), exposure)].into()).after(ending).is_empty()
        };
        assert_eq!([(true, true), (true, false), (false, true)].map(is_blamed), [false, true, true]);
    }
}
