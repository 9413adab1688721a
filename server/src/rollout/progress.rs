//! How far each wave has come.

use trimtab_fleet::rollout::Rollout;
use trimtab_protocol::api::Wave;

use crate::devices::DeviceView;

pub fn waves(rollout: &Rollout, all: &[DeviceView]) -> Vec<Wave> {
    let mut waves: Vec<_> =
        rollout.stages().into_iter().map(|stage| Wave { stage, devices: 0, up_to_date: 0 }).collect();
    for view in all.iter().filter(|view| !view.entry.retired && view.entry.pin.is_none()) {
        if let Some(wave) = waves.get_mut(view.wave) {
            wave.devices += 1;
            wave.up_to_date += usize::from(view.is_up_to_date);
        }
    }
    waves
}
