//! What a device remembers of its upgrades.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, resource::ResourceId};

use crate::{engine::Pass, host::uptime};

/// A revert to one of these markers starts no upgrade.
const REMEMBERED: usize = 16;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Details {
    #[default]
    Nothing,
    Upgrade(History),
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Those that the device has upgraded for, oldest first.
    pub markers: Vec<String>,
    /// The packages of an upgrade that has begun, and is not complete.
    pub changing: Vec<String>,
    pub trial: Option<Trial>,
    last: Option<Completion>,
}

/// What a way back to the state `good` has to undo.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub good: Digest,
    /// The last of the markers came after that state.
    pub has_marker: bool,
    pub has_packages: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Completion {
    /// In Unix seconds, if the time was known.
    time: Option<i64>,
    boot: String,
    uptime: Duration,
}

impl History {
    pub fn read(pass: &Pass, id: &ResourceId) -> Result<Self, String> {
        Ok(if let Details::Upgrade(history) = pass.records.details(id)? { history } else { Self::default() })
    }

    /// Since the last complete upgrade. Without a clock, the time before this boot counts as none.
    pub fn age(&self, pass: &Pass) -> Duration {
        let Some(last) = &self.last else { return Duration::MAX };
        match last.time.zip(pass.conditions.now) {
            _ if last.boot == pass.host.boot => uptime().saturating_sub(last.uptime),
            Some((then, now)) => Duration::from_secs(now.as_second().abs_diff(then)),
            None if pass.conditions.now.is_some() => Duration::MAX,
            None => uptime(),
        }
    }

    /// `None` unless the state in force may yet be rolled back.
    fn present_trial(&mut self, pass: &Pass) -> Option<&mut Trial> {
        let good = pass.rollback_target()?.digest;
        self.trial.take_if(|trial| trial.good != good);
        Some(self.trial.get_or_insert(Trial { good, has_marker: false, has_packages: false }))
    }

    pub fn begin(&mut self, pass: &Pass, names: &[String]) {
        self.changing.retain(|name| !names.contains(name));
        self.changing.extend_from_slice(names);
        self.present_trial(pass).into_iter().for_each(|trial| trial.has_packages = true);
    }

    pub fn complete(&mut self, pass: &Pass, marker: Option<&String>) {
        if let Some(marker) = marker.filter(|marker| !self.markers.contains(marker)) {
            self.markers.push(marker.clone());
            self.markers.drain(..self.markers.len().saturating_sub(REMEMBERED));
            self.present_trial(pass).into_iter().for_each(|trial| trial.has_marker = true);
        }
        let time = pass.conditions.now.map(|now| now.as_second());
        self.last = Some(Completion { time, boot: pass.host.boot.clone(), uptime: uptime() });
        self.changing.clear();
    }
}
