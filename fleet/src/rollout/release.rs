//! What the rules need to know of one commit.

use std::{cmp::Ordering, collections::BTreeMap};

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

    /// Finds the placements of ids that are asked for in rising order, from `first` on, without a search for each.
    pub fn in_order<'a>(&'a self, first: &str) -> impl FnMut(&str) -> Option<&'a Placement> + use<'a> {
        let mut rest = self.devices.range(first.to_owned()..).peekable();
        move |id| loop {
            match rest.peek()?.0.as_str().cmp(id) {
                Ordering::Less => drop(rest.next()),
                Ordering::Equal => return rest.next().map(|(_, placement)| placement),
                Ordering::Greater => return None,
            }
        }
    }
}
