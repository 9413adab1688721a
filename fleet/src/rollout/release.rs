//! What the rules need to know of one commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    Digest, Fleet, Renderer,
    wave::{self, Rule},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub commit: String,
    pub subject: String,
    pub waves: Vec<Rule>,
    pub devices: BTreeMap<String, Placement>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// An index into the waves, or their number.
    pub wave: usize,
    /// `None` if its state does not render.
    pub digest: Option<Digest>,
    pub heartbeat_seconds: u32,
    pub pinned: bool,
    pub retired: bool,
}

impl Release {
    /// Renders every device.
    pub fn of(commit: &str, subject: &str, id: Digest, fleet: &Fleet) -> Self {
        let mut renderer = Renderer::new(fleet);
        let devices = fleet.devices().map(|device| {
            let desired = renderer.render(&device.id).ok();
            let placement = Placement {
                wave: wave::position(fleet.waves(), id, device),
                digest: desired.as_ref().map(|desired| desired.digest),
                heartbeat_seconds: desired
                    .map(|desired| desired.settings)
                    .unwrap_or_default()
                    .heartbeat
                    .whole_seconds(),
                pinned: device.pin.is_some(),
                retired: device.retired,
            };
            (device.id.clone(), placement)
        });
        Self {
            commit: commit.into(),
            subject: subject.into(),
            waves: fleet.waves().iter().map(|wave| wave.rule.clone()).collect(),
            devices: devices.collect(),
        }
    }
}
