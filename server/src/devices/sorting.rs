//! Putting devices in order, by a column of their list or by a vital.

use std::{cmp::Ordering, ops::Range};

use roaring::MultiOps;
use trimtab_fleet::version::AgentVersion;

use super::{
    cohorts::{Cohort, Cohorts},
    view::DeviceView,
};
use crate::presence::ReceivedReport;

/// Any other name is that of a vital.
pub const COLUMNS: [&str; 8] = ["device", "link", "source", "sync", "health", "commit", "agent", "last_seen"];

/// Names go from A to Z. Anything else starts with the worst, the highest or the latest.
pub fn usual_order(name: &str) -> &'static str {
    if matches!(name, "device" | "commit") { "asc" } else { "desc" }
}

#[derive(PartialEq, PartialOrd)]
enum Key<'v> {
    Rank(u8),
    Text(&'v str),
    Version(AgentVersion),
}

/// For a column in which the devices of a cohort are equal.
fn key<'v>(view: &'v DeviceView, name: &str) -> Option<Key<'v>> {
    match name {
        "link" => Some(Key::Rank(view.link as u8)),
        "source" => Some(Key::Rank(view.summary()?.source as u8)),
        "sync" => Some(Key::Rank(view.summary()?.sync as u8)),
        "health" => Some(Key::Rank(view.health()? as u8)),
        "commit" => view.report()?.status.commit.as_deref().map(Key::Text),
        "agent" => view.report()?.agent.parse().ok().map(Key::Version),
        _ => None,
    }
}

/// Those that lack the value come last.
fn compare<K: PartialOrd>(a: &Option<K>, b: &Option<K>, is_ascending: bool) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) => {
            if is_ascending { a.partial_cmp(b) } else { b.partial_cmp(a) }.unwrap_or(Ordering::Equal)
        }
        (a, b) => a.is_none().cmp(&b.is_none()),
    }
}

/// How devices are ordered that the sorting leaves equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ties {
    ById,
    /// Those that need a person come first.
    ByStanding,
}

/// The positions of the devices in `rows` of the list. `sorting` is a column or a vital, and whether it ascends.
pub fn page(chosen: &Cohorts, sorting: Option<(&str, bool)>, ties: Ties, rows: Range<usize>) -> Vec<u32> {
    let tie = |cohort: &Cohort| (ties == Ties::ByStanding).then_some(cohort.standing);
    let (name, is_ascending) = sorting.unwrap_or_default();
    match name {
        "device" if is_ascending => chosen.members().iter().skip(rows.start).take(rows.len()).collect(),
        "device" => chosen.members().iter().rev().skip(rows.start).take(rows.len()).collect(),
        // Each device has a value of its own.
        _ if name == "last_seen" || sorting.is_some_and(|_| !COLUMNS.contains(&name)) => {
            let value = |last: &ReceivedReport| match name {
                "last_seen" => Some(last.received as f64),
                vital => last.vital(vital).filter(|value| !value.is_nan()),
            };
            let mut all = Vec::with_capacity(chosen.count());
            for cohort in chosen.iter() {
                all.extend(cohort.members().iter().map(|own| (chosen.read(own, value), (tie(cohort), own))));
            }
            let order = |a: &(_, (_, u32)), b: &(_, _)| {
                compare(&a.0, &b.0, is_ascending).then_with(|| Ord::cmp(&a.1, &b.1))
            };
            if rows.end < all.len() {
                all.select_nth_unstable_by(rows.end, order);
                all.truncate(rows.end);
            }
            all.sort_unstable_by(order);
            all.into_iter().skip(rows.start).map(|(_, (_, position))| position).collect()
        }
        _ => {
            let mut all: Vec<_> = chosen.iter().map(|cohort| (key(cohort, name), cohort)).collect();
            let order = |a: &(_, &Cohort), b: &(_, &Cohort)| {
                compare(&a.0, &b.0, is_ascending).then(tie(a.1).cmp(&tie(b.1)))
            };
            all.sort_by(order);
            let equals = all.chunk_by(|a, b| order(a, b).is_eq());
            let positions = equals.flat_map(|equals| equals.iter().map(|(_, it)| it.members()).union());
            positions.skip(rows.start).take(rows.len()).collect()
        }
    }
}
