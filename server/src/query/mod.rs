//! Everything that an operator can read. The API and the dashboard have no other way to the fleet or the database.
//!
//! A query may look at many devices and read the database, so it runs on a thread that may block. It never waits
//! for the writer.

mod audit;
mod export;
mod history;
mod metrics;
mod rollout;
mod wanted;

use std::sync::Arc;

use trimtab_protocol::{
    api::{
        DeviceDetail, DevicePage, GapListing, Pending, TaskListing, TaskRun, TaskRunPage, TimelineEntry,
        VitalSample,
    },
    text::{clipped, suggestion},
    vitals::BUILTIN,
};

pub use self::{
    audit::AuditFilter,
    history::{Fold, History, HistoryRow},
    wanted::{Wanted, WantedState},
};
use crate::{
    auth::Operator,
    clock::now,
    counters::Counters,
    devices::{Census, Cohorts, Filter, describe, find, sorting::Ties, views, views_from},
    enrolment,
    error::{Error, Result},
    gaps::{self, Advised, AdviserSettings},
    state::{FleetSnapshot, State},
    tasks,
};

const EVENTS: u32 = 200;
/// How many of the fleet's local changes are searched for those of a part of it.
const DRIFT_SEARCHED: u32 = 1000;
const AUDIT_EXPORTED: usize = 50_000;
pub const USAGE_DAYS: i64 = 30;
pub const VITALS_DAYS: i64 = crate::store::VITALS_DAYS;

pub struct Queries {
    pub state: Arc<State>,
    pub census: Arc<Census>,
    pub counters: Arc<Counters>,
    pub adviser: Option<AdviserSettings>,
}

/// The reads of one request. All of them see the same repo and rollout, and only the devices in the operator's scope.
pub struct Query<'a> {
    source: &'a Queries,
    operator: &'a Operator,
    pub snapshot: FleetSnapshot,
}

impl Queries {
    pub fn begin<'a>(&'a self, operator: &'a Operator) -> Query<'a> {
        Query { source: self, operator, snapshot: self.state.snapshots.get().within(&operator.person.scope) }
    }
}

impl Query<'_> {
    pub fn devices(&self) -> Cohorts<'_> {
        self.source.census.read(&self.source.state.presence, &self.snapshot)
    }

    /// Refuses a vital that is misspelt, since no device would match, and that would look like good news.
    pub fn check(&self, filter: &Filter) -> Result<()> {
        for name in filter.vitals().iter().filter(|name| BUILTIN.iter().all(|builtin| builtin.name != *name))
        {
            if !views_from(&self.source.state.presence, &self.snapshot, "")
                .any(|view| view.vital(name).is_some())
            {
                let fix = suggestion(name, &BUILTIN.map(|builtin| builtin.name));
                return Err(Error::Invalid(format!("no device has a vital `{}`: {fix}", clipped(name, 80))));
            }
        }
        Ok(())
    }

    /// The cursor is the first id, or with `sort` the number of devices to skip.
    pub fn device_page(&self, filter: &Filter, cursor: &str, limit: usize) -> Result<DevicePage> {
        self.check(filter)?;
        let skipped = filter.get("sort").map(|_| cursor.parse().unwrap_or(0usize));
        let chosen = filter.choose(&self.devices());
        let page = match skipped {
            Some(count) => filter.page(&chosen, Ties::ById, count..count.saturating_add(limit + 1)),
            None => chosen
                .views(chosen.members().range(chosen.inventory().position_from(cursor)..).take(limit + 1)),
        };
        Ok(DevicePage {
            devices: page.iter().take(limit).map(|view| describe(view, &self.snapshot)).collect(),
            next: page
                .get(limit)
                .map(|view| skipped.map_or(view.id.into(), |count| (count + limit).to_string())),
        })
    }

    pub fn device(&self, id: &str) -> Result<DeviceDetail> {
        let state = &self.source.state;
        let view = find(&state.presence, &self.snapshot, id)?;
        // First, so that an approval that has ended is never shown without its event.
        let (requests, approvals): (Vec<_>, _) =
            state.approvals.of(id).into_iter().partition(|own| own.step.task().is_some());
        let (device, tip) = (describe(&view, &self.snapshot), self.snapshot.repo.inventory.commit.clone());
        let (events, usage, tasks) = state.store.read(|reader| {
            let mut runs = Vec::new();
            for request in &requests {
                let output = reader.task_output(id, &request.step)?;
                runs.extend(tasks::describe(request, &view).map(|run| TaskRun { output, ..run }));
            }
            Ok((reader.events(id, EVENTS)?, reader.usage(id, now(), USAGE_DAYS)?, runs))
        })?;
        let events = events.into_iter().map(|(_, event)| event).collect();
        Ok(DeviceDetail { device, events, usage, approvals, tip, tasks })
    }

    /// Oldest first.
    pub fn vitals(&self, id: &str) -> Result<Vec<VitalSample>> {
        find(&self.source.state.presence, &self.snapshot, id)?;
        Ok(self.source.state.store.read(|reader| reader.vitals(id, now()))?)
    }

    pub fn tasks(&self, filter: &Filter) -> TaskListing {
        let mut chosen = views(&self.source.state.presence, &self.snapshot);
        chosen.retain(|view| filter.selects(view, &self.snapshot));
        tasks::listing(&self.source.state, &chosen)
    }

    pub fn tasks_of(&self, id: &str) -> Result<TaskListing> {
        let state = &self.source.state;
        Ok(tasks::listing(state, &[find(&state.presence, &self.snapshot, id)?]))
    }

    /// The latest request for the task `name` on each device, from the id `cursor` on.
    pub fn task_runs(&self, name: &str, filter: &Filter, cursor: &str, limit: usize) -> TaskRunPage {
        let state = &self.source.state;
        let views = views_from(&state.presence, &self.snapshot, cursor)
            .filter(|view| filter.selects(view, &self.snapshot));
        let mut runs = views.filter_map(|view| {
            tasks::describe(
                state.approvals.of(view.id).iter().find(|own| own.step.task() == Some(name))?,
                &view,
            )
        });
        TaskRunPage { runs: runs.by_ref().take(limit).collect(), next: runs.next().map(|run| run.device) }
    }

    /// The first `most` gaps of the devices that are `chosen`, scored across `all`.
    pub fn gaps(&self, all: &Cohorts, chosen: &Cohorts, most: usize) -> Result<GapListing> {
        let Queries { state, adviser, .. } = self.source;
        let chosen = chosen.members();
        let open: Vec<_> =
            gaps::ranked(all, now()).into_iter().filter_map(|gap| gap.among(&chosen)).collect();
        let records = if open.is_empty() {
            Default::default()
        } else {
            state.store.read(|reader| reader.track_records())?
        };
        Ok(gaps::listing(
            &open,
            most,
            &state.approvals,
            &records,
            Advised::read(&state.store, adviser.as_ref())?,
        ))
    }

    pub fn pending(&self) -> Result<Vec<Pending>> {
        Ok(enrolment::pending(&self.source.state.store, &self.snapshot)?)
    }

    /// With the way to recover.
    pub fn database_problem(&self) -> Option<String> {
        self.source.state.database_problem()
    }

    /// What changed without a commit asking for it, newest first.
    pub fn local_drift(&self, limit: u32) -> Result<Vec<TimelineEntry>> {
        let searched = if self.snapshot.scope.is_whole_fleet() { limit } else { DRIFT_SEARCHED };
        let all = self.source.state.store.read(|reader| reader.local_drift(searched))?;
        Ok(all.into_iter().filter(|entry| self.snapshot.covers(&entry.device)).take(limit as usize).collect())
    }

    /// For each of the last `hours`, oldest first. It is counted only for the whole fleet.
    pub fn drift_by_hour(&self, hours: u32) -> Result<Option<Vec<u64>>> {
        let read = || self.source.state.store.read(|reader| reader.drift_by_hour(now(), hours));
        Ok(self.snapshot.scope.is_whole_fleet().then(read).transpose()?)
    }

    pub fn audit_csv(&self, filter: &AuditFilter, before: i64) -> Result<Vec<u8>> {
        Ok(export::audit(&self.audit(filter, before, AUDIT_EXPORTED)?))
    }

    pub fn csv(&self, filter: &Filter) -> Result<Vec<u8>> {
        self.check(filter)?;
        let chosen = filter.choose(&self.devices());
        Ok(export::csv(&filter.page(&chosen, Ties::ById, 0..chosen.count()), &self.snapshot))
    }

    pub fn metrics(&self) -> Result<String> {
        // The scrape must say that the database is damaged, so that must not fail it.
        let pending = match self.pending() {
            Err(_) if crate::store::damage().is_some() => None,
            pending => Some(pending?.len()),
        };
        let counters = self.snapshot.scope.is_whole_fleet().then_some(&*self.source.counters);
        Ok(metrics::render(
            &self.devices(),
            &self.snapshot,
            pending,
            self.database_problem().is_none(),
            counters,
        ))
    }
}

#[cfg(test)]
mod tests;
