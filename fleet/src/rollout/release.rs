//! What the rules need to know of one commit.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashMap},
    ops::Range,
};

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

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placement {
    /// An index into the waves, or their number.
    pub wave: usize,
    /// `None` if its state does not render.
    pub digest: Option<Digest>,
    pub heartbeat_seconds: u32,
    pub pinned: bool,
    pub retired: bool,
}

/// The placements of many devices, in a form that is small when most of them are equal.
#[derive(Default, Serialize, Deserialize)]
pub struct Placements {
    /// One on each line.
    ids: String,
    distinct: Vec<Placement>,
    /// For each id, an index into `distinct`.
    choices: Vec<u32>,
}

impl Placements {
    /// Renders the devices at these `positions` of the fleet that has the `id`.
    pub fn render(id: Digest, fleet: &Fleet, positions: Range<usize>) -> Self {
        let (mut renderer, mut by_likeness) = (Renderer::new(fleet), HashMap::new());
        let devices = fleet.devices().skip(positions.start).take(positions.len());
        let placements = devices.map(|device| {
            let likeness = renderer.likeness(device);
            let mut render = || {
                let desired = renderer.render(&device.id).ok();
                let digest = desired.as_ref().map(|desired| desired.digest);
                (
                    digest,
                    desired.map(|desired| desired.settings).unwrap_or_default().heartbeat.whole_seconds(),
                )
            };
            let (digest, heartbeat_seconds) = match likeness {
                Some(likeness) => *by_likeness.entry(likeness).or_insert_with(render),
                None => render(),
            };
            let (wave, pinned) = (wave::position(fleet.waves(), id, device), device.pin.is_some());
            (
                device.id.as_str(),
                Placement { wave, digest, heartbeat_seconds, pinned, retired: device.retired },
            )
        });
        placements.collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, Placement)> {
        let placed = self.ids.lines().zip(&self.choices);
        placed.filter_map(|(id, choice)| Some((id.into(), self.distinct.get(*choice as usize)?.clone())))
    }
}

impl<'a> FromIterator<(&'a str, Placement)> for Placements {
    fn from_iter<I: IntoIterator<Item = (&'a str, Placement)>>(placements: I) -> Self {
        let (mut all, mut indexes) = (Self::default(), HashMap::new());
        for (id, placement) in placements {
            all.ids.extend([id, "\n"]);
            all.choices.push(*indexes.entry(placement).or_insert_with_key(|placement| {
                all.distinct.push(placement.clone());
                all.distinct.len() as u32 - 1
            }));
        }
        all
    }
}

impl Release {
    /// Renders every device.
    pub fn of(commit: &str, subject: &str, id: Digest, fleet: &Fleet) -> Self {
        Self::from_parts(commit, subject, fleet, &[Placements::render(id, fleet, 0..usize::MAX)])
    }

    pub fn from_parts(commit: &str, subject: &str, fleet: &Fleet, parts: &[Placements]) -> Self {
        Self {
            commit: commit.into(),
            subject: subject.into(),
            waves: fleet.waves().iter().map(|wave| wave.rule.clone()).collect(),
            devices: parts.iter().flat_map(Placements::iter).collect(),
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
