//! Everything that an operator can read. The API and the dashboard have no other way to the fleet or the database.
//!
//! A query may go through the whole fleet and read the database, so it runs on a thread that may block. It never waits
//! for the writer.

mod export;
mod metrics;

use std::sync::Arc;

use trimtab_protocol::api::{DeviceDetail, DevicePage, GapListing, Pending, RolloutStatus, TimelineEntry};

use crate::{
    clock::now,
    counters::Counters,
    devices::{DeviceView, Filter, describe, views, views_from},
    enrolment,
    error::{Error, REPO_UNREAD, Result},
    gaps::{self, Advised, AdviserSettings},
    rollout::progress::waves,
    state::{FleetSnapshot, State},
};

const EVENTS: u32 = 200;
const NOTES: u32 = 20;
pub const USAGE_DAYS: i64 = 30;

pub struct Queries {
    pub state: Arc<State>,
    pub counters: Arc<Counters>,
    pub adviser: Option<AdviserSettings>,
}

/// The reads of one request. All of them see the same repo and rollout.
pub struct Query<'a> {
    source: &'a Queries,
    pub snapshot: FleetSnapshot,
}

impl Queries {
    pub fn begin(&self) -> Query<'_> {
        Query { source: self, snapshot: self.state.snapshots.get() }
    }
}

impl Query<'_> {
    /// The whole fleet, by id.
    pub fn devices(&self) -> Vec<DeviceView<'_>> {
        views(&self.source.state.presence, &self.snapshot)
    }

    /// From the id `cursor` on.
    pub fn device_page(&self, filter: &Filter, cursor: &str, limit: usize) -> DevicePage {
        let rest = views_from(&self.source.state.presence, &self.snapshot, cursor);
        let mut chosen = rest.filter(|view| filter.selects(view, &self.snapshot));
        let devices = chosen.by_ref().take(limit).map(|view| describe(&view, &self.snapshot)).collect();
        DevicePage { devices, next: chosen.next().map(|view| view.id.into()) }
    }

    pub fn device(&self, id: &str) -> Result<DeviceDetail> {
        let state = &self.source.state;
        let view = views_from(&state.presence, &self.snapshot, id).next().filter(|view| view.id == id);
        let view = view.ok_or_else(|| Error::NotFound("the inventory has no such device".into()))?;
        // First, so that an approval that has ended is never shown without its event.
        let approvals = state.approvals.of(id);
        let (events, usage) = state
            .store
            .read(|reader| Ok((reader.events(id, EVENTS)?, reader.usage(id, now(), USAGE_DAYS)?)))?;
        Ok(DeviceDetail { device: describe(&view, &self.snapshot), events, usage, approvals })
    }

    /// The first `most` gaps of the devices that are `chosen`, scored across `all`.
    pub fn gaps(
        &self,
        all: &[DeviceView],
        chosen: impl Fn(&DeviceView) -> bool,
        most: usize,
    ) -> Result<GapListing> {
        let Queries { state, adviser, .. } = self.source;
        let open: Vec<_> =
            gaps::ranked(all, now()).into_iter().filter_map(|gap| gap.among(&chosen)).collect();
        Ok(gaps::listing(&open, most, &state.approvals, Advised::read(&state.store, adviser.as_ref())?))
    }

    pub fn rollout(&self, all: &[DeviceView]) -> Result<RolloutStatus> {
        let rollout = self.snapshot.rollout.as_ref().ok_or_else(|| Error::Unavailable(REPO_UNREAD.into()))?;
        Ok(RolloutStatus {
            state: rollout.state(),
            tip: rollout.tip().commit.clone(),
            subject: rollout.tip().subject.clone(),
            waves: waves(rollout, all),
            log: self.source.state.store.read(|reader| reader.notes(NOTES))?,
        })
    }

    pub fn pending(&self) -> Result<Vec<Pending>> {
        Ok(enrolment::pending(&self.source.state.store, &self.snapshot.repo.inventory)?)
    }

    /// What changed without a commit asking for it, on one device or on any, newest first.
    pub fn local_drift(&self, device: Option<&str>, limit: u32) -> Result<Vec<TimelineEntry>> {
        Ok(self.source.state.store.read(|reader| reader.local_drift(device, limit))?)
    }

    /// For each of the last `hours`, oldest first.
    pub fn drift_by_hour(&self, hours: u32) -> Result<Vec<u64>> {
        Ok(self.source.state.store.read(|reader| reader.drift_by_hour(now(), hours))?)
    }

    pub fn csv(&self, filter: &Filter) -> Vec<u8> {
        let mut chosen = self.devices();
        chosen.retain(|view| filter.selects(view, &self.snapshot));
        export::csv(&chosen, &self.snapshot)
    }

    pub fn metrics(&self) -> Result<String> {
        Ok(metrics::render(&self.devices(), &self.snapshot, self.pending()?.len(), &self.source.counters))
    }
}

#[cfg(test)]
mod tests;
