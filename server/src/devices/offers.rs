//! What a device has said that it may be asked for.

use trimtab_protocol::{
    report::Offers,
    text::{clipped, closest},
};

use super::view::{DeviceView, views_from};
use crate::{
    error::{Error, Result},
    presence::PresenceTable,
    state::FleetSnapshot,
};

pub fn find<'a>(presence: &PresenceTable, snapshot: &'a FleetSnapshot, id: &str) -> Result<DeviceView<'a>> {
    views_from(presence, snapshot, id).next().filter(|view| view.id == id).ok_or_else(|| {
        let nearest = closest(
            id,
            snapshot
                .repo
                .inventory
                .devices
                .iter()
                .map(|(id, _)| id.as_str())
                .filter(|id| snapshot.covers(id)),
        );
        let hint = nearest.map(|other| format!(": did you mean {other}?")).unwrap_or_default();
        Error::NotFound(match snapshot.scope.is_whole_fleet() {
            true => format!("the inventory has no such device{hint}"),
            false => format!("there is no such device among those with {}{hint}", snapshot.scope),
        })
    })
}

impl DeviceView<'_> {
    /// Or why it has none, as a sentence.
    pub fn offers(&self) -> Result<&Offers, String> {
        let report = self
            .report()
            .ok_or_else(|| format!("{} has never reported: check that its agent runs", self.id))?;
        report.offers.as_deref().ok_or_else(|| {
            format!(
                "{} runs agent {}, which takes no tasks, logs or tunnels: give it 0.2.0 or newer with [agent.update]",
                self.id,
                clipped(&report.agent, 40)
            )
        })
    }
}
