//! How far each wave has come.

use trimtab_fleet::rollout::Rollout;
use trimtab_protocol::api::Wave;

use crate::devices::Cohorts;

pub fn waves(rollout: &Rollout, all: &Cohorts) -> Vec<Wave> {
    let mut waves: Vec<_> =
        rollout.stages().into_iter().map(|stage| Wave { stage, devices: 0, up_to_date: 0 }).collect();
    for view in all.iter().filter(|view| !view.entry.retired && view.entry.pin.is_none()) {
        if let Some(wave) = waves.get_mut(view.wave) {
            wave.devices += view.count();
            wave.up_to_date += if view.has_caught_up() { view.count() } else { 0 };
        }
    }
    waves
}
