//! Reading the pauses and the maintenance window, which say when the device may be changed.

use std::time::Duration;

use jiff::Timestamp;
use trimtab_fleet::{resource::ResourceId, settings::AgentSettings, window::Disturbance};

use crate::{
    config::Config,
    engine::Findings,
    host::uptime,
    state::{
        pauses::{Pause, Requests},
        records::unrecorded,
    },
};

/// A device that does not learn the time must still be able to change.
const WAIT_FOR_TIME: Duration = Duration::from_secs(86_400);

/// Brings `pauses` up to date. While they cannot be read, those that were read last run on.
pub fn read_pauses(config: &Config, now: Option<Timestamp>, pauses: &mut Vec<Pause>, notes: &mut Findings) {
    match Requests::read(&config.state_dir, now) {
        Ok(requests) => *pauses = requests.pauses,
        Err(error) => {
            pauses.retain(|pause| uptime() < pause.until());
            notes.warnings.push(format!("the pauses cannot be read, since {}", unrecorded(&error)));
        }
    }
    notes.interests.paths.push(Requests::file(&config.state_dir));
    for pause in pauses {
        let what = pause.resource.as_ref().map_or("the agent".into(), ToString::to_string);
        notes.warnings.push(format!("{what} is {}", pause.describe()));
        notes.wake_at(pause.until().min(uptime() + Duration::from_secs(300)));
    }
}

/// Returns what `trimtab-agent resume` has named, with `None` for everything. Stores how far the pauses have run down.
pub fn take_resets(config: &Config, now: Option<Timestamp>, notes: &mut Findings) -> Vec<Option<ResourceId>> {
    if !Requests::file(&config.state_dir).exists() {
        return Vec::new();
    }
    let resets = Requests::change(&config.state_dir, now, |stored| std::mem::take(&mut stored.resets));
    resets.inspect_err(|error| notes.warnings.push(unrecorded(error))).unwrap_or_default()
}

/// What the window holds just now, and why. `began` is the uptime at which this agent started.
pub fn closed(
    settings: &AgentSettings,
    now: Option<Timestamp>,
    began: Duration,
    notes: &mut Findings,
) -> Vec<(Disturbance, String)> {
    let Some(window) = &settings.window else { return Vec::new() };
    let reason = match now {
        Some(now) if window.is_open(now) => return Vec::new(),
        Some(_) => format!("waits for the window {window}"),
        None if uptime() >= began + WAIT_FOR_TIME => return Vec::new(),
        None => format!(
            "waits for the window {window}, and the time is unknown: synchronise the clock, or it goes ahead after 24 h"
        ),
    };
    if let Some(now) = now.filter(|_| settings.interval.get() > Duration::from_secs(45)) {
        notes.wake_at(uptime() + Duration::from_secs(60 - now.as_second().unsigned_abs() % 60));
    }
    let all = [Disturbance::Update, Disturbance::Restart, Disturbance::Reboot];
    all.into_iter().filter(|kind| window.covers(*kind)).map(|kind| (kind, reason.clone())).collect()
}
