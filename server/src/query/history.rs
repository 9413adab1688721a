//! A device's history, folded so that one night fits on a page.

use trimtab_protocol::{
    api::{AuditEntry, TimelineEntry},
    report::EventKind,
    status::{Action, Cause, Drift},
};

use super::Query;
use crate::{
    clock::HOUR,
    devices::find,
    error::Result,
    presence::pattern,
    store::{EVENTS_PER_DEVICE, NumberedEvent},
};

/// In seconds: the longest pause between two steps that count as work for the same commit.
const SAME_WORK: i64 = 900;
/// A repeat is looked for among this many rows, since a crash loop has several kinds of event in each turn.
const CYCLE: usize = 8;
const ORDERS: u32 = 200;

/// Events that are shown as one. There is at least one, and the oldest is first.
pub struct Fold {
    /// That of its first event, which stays the same while it grows.
    pub number: i64,
    pub last_number: i64,
    pub events: Vec<TimelineEntry>,
    /// What its repeats have in common. `None` for what never repeats, and keeps repeats before and after it apart.
    gist: Option<String>,
}

impl Fold {
    fn push(&mut self, number: i64, event: TimelineEntry) {
        self.last_number = number;
        self.events.push(event);
    }

    pub fn last(&self) -> &TimelineEntry {
        &self.events[self.events.len() - 1]
    }

    pub fn commit(&self) -> Option<&str> {
        if let EventKind::Commit { commit } = &self.events[0].kind { Some(commit) } else { None }
    }

    /// A commit's row is at the start of its work, and any other at its latest repeat.
    pub fn time(&self) -> i64 {
        if self.commit().is_some() { self.events[0].time } else { self.last().time }
    }
}

pub enum HistoryRow {
    Events(Fold),
    /// It has steered the rollout for all devices.
    Order(AuditEntry),
}

pub struct History {
    /// Newest first.
    pub rows: Vec<HistoryRow>,
    /// The cursor of the next page.
    pub next: Option<i64>,
}

fn gist(TimelineEntry { device, kind, .. }: &TimelineEntry) -> Option<String> {
    let of = |text: &str| pattern(text, device);
    Some(match kind {
        EventKind::Drift(drift) => format!("drift {} {} {}", drift.resource, drift.repaired, of(&drift.have)),
        EventKind::Action(own) => format!("action {} {} {}", own.verb, own.resource, own.ok),
        EventKind::Log { resource, lines } => format!("log {}", of(&format!("{resource} {}", lines.last()?))),
        EventKind::Status { axis, value, .. }
            if axis == "link" || matches!(value.as_str(), "refused" | "invalid" | "rolled-back") =>
        {
            return None;
        }
        EventKind::Status { value, reason, .. } => {
            format!("status {value} {}", of(reason.as_deref().unwrap_or_default()))
        }
        EventKind::Boot => "boot".into(),
        EventKind::Request { what, by } => format!("request {what} {by}"),
        EventKind::Commit { .. } | EventKind::Remedy(_) | EventKind::Task(_) | EventKind::Unknown => {
            return None;
        }
    })
}

/// What follows an incident or an order is not counted as work for the commit before it.
fn ends_work(event: &TimelineEntry) -> bool {
    match &event.kind {
        EventKind::Remedy(_) | EventKind::Task(_) | EventKind::Log { .. } => true,
        EventKind::Status { value, .. } => matches!(value.as_str(), "degraded" | "escalated" | "rolled-back"),
        _ => false,
    }
}

/// Both are oldest first.
fn fold(events: Vec<NumberedEvent>) -> Vec<Fold> {
    // A device reports a change first, and the difference that it has closed afterwards.
    let reason_for = |index: usize, resource: &str| {
        events[index..].iter().take(CYCLE).find_map(|(_, event)| match &event.kind {
            EventKind::Drift(drift) if drift.resource == resource => Some(drift),
            _ => None,
        })
    };
    let is_for_commit = |drift: &Drift| drift.cause == Cause::Commit && drift.repaired;
    let is_work = |(index, (_, event)): (usize, &NumberedEvent)| match &event.kind {
        // An image is installed before the commit that wants it is taken.
        EventKind::Drift(Drift { resource, .. }) | EventKind::Action(Action { resource, .. })
            if resource.starts_with("os:") =>
        {
            false
        }
        EventKind::Drift(drift) => is_for_commit(drift),
        EventKind::Action(action) => {
            action.ok && reason_for(index, &action.resource).is_none_or(is_for_commit)
        }
        _ => false,
    };
    let is_work: Vec<_> = events.iter().enumerate().map(is_work).collect();
    let mut rows = Vec::<Fold>::new();
    for ((number, event), is_work) in events.into_iter().zip(is_work) {
        let gist = gist(&event);
        let recent = || rows.iter().enumerate().rev().take(CYCLE);
        let commit =
            recent().take_while(|(_, row)| !ends_work(row.last())).find(|(_, row)| row.commit().is_some());
        // A step that has to be taken again is no longer the commit's work.
        let commit = commit.filter(|(_, row)| {
            is_work
                && event.time - row.last().time <= SAME_WORK
                && row.events.iter().all(|done| done.kind != event.kind)
        });
        let repeat = recent().take_while(|(_, row)| row.gist.is_some()).find(|(_, row)| row.gist == gist);
        let repeat = repeat.filter(|(_, row)| event.time - row.last().time <= 2 * HOUR);
        match (commit.map(|(index, _)| index), repeat.map(|(index, _)| index)) {
            (Some(index), _) => rows[index].push(number, event),
            (None, Some(index)) => {
                rows[index].push(number, event);
                rows[index..].rotate_left(1);
            }
            (None, None) => rows.push(Fold { number, last_number: number, events: vec![event], gist }),
        }
    }
    rows
}

impl Query<'_> {
    /// Up to `limit` rows of events, from the row with the number `cursor` back.
    pub fn history(&self, id: &str, is_folded: bool, cursor: Option<i64>, limit: usize) -> Result<History> {
        find(&self.source.state.presence, &self.snapshot, id)?;
        let mut events = self.source.state.store.read(|reader| reader.events(id, EVENTS_PER_DEVICE))?;
        events.reverse();
        let alone = |(number, event)| Fold { number, last_number: number, events: vec![event], gist: None };
        let mut folds = if is_folded { fold(events) } else { events.into_iter().map(alone).collect() };
        // A device may deliver an event after the server has noted a later one.
        folds.sort_by_key(Fold::time);
        folds.reverse();
        let start = cursor.map_or(0, |cursor| {
            let place = |is_it: &dyn Fn(i64) -> bool| folds.iter().position(|fold| is_it(fold.number));
            place(&|own| own == cursor).or_else(|| place(&|own| own < cursor)).unwrap_or(folds.len())
        });
        let end = folds.len().min(start + limit);
        let (next, newest) =
            (folds.get(end).map(|fold| fold.number), start.checked_sub(1).map(|last| folds[last].time()));
        let mut orders = self
            .steering(ORDERS)?
            .into_iter()
            .filter(|order| newest.is_none_or(|newest| order.when <= newest))
            .peekable();
        let mut rows = Vec::new();
        for fold in folds.drain(start..end) {
            rows.extend(
                std::iter::from_fn(|| orders.next_if(|order| order.when > fold.time()))
                    .map(HistoryRow::Order),
            );
            rows.push(HistoryRow::Events(fold));
        }
        Ok(History { rows, next })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_install_of_an_image_is_not_the_work_of_the_commit_before_it() {
        let action =
            |verb, resource| json!({"type": "action", "verb": verb, "resource": resource, "ok": true});
        let kinds = [
            json!({"type": "commit", "commit": "old"}),
            action("write", "file:/a"),
            action("install", "os:base"),
        ];
        let entry =
            |kind| TimelineEntry { device: "d".into(), time: 0, kind: serde_json::from_value(kind).unwrap() };
        let rows = fold((1..).zip(kinds.map(entry)).collect());
        let shape = Vec::from_iter(rows.iter().map(|row| (row.commit(), row.events.len())));
        assert_eq!(shape, [(Some("old"), 2), (None, 1)]);
    }
}
