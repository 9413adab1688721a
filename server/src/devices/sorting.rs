//! Putting devices in order, by a column of their list or by a vital.

use std::{borrow::Borrow, cmp::Ordering};

use trimtab_fleet::version::AgentVersion;

use super::view::DeviceView;

/// Any other name is that of a vital.
pub const COLUMNS: [&str; 8] = ["device", "link", "source", "sync", "health", "commit", "agent", "last_seen"];

/// Names go from A to Z. Anything else starts with the worst, the highest or the latest.
pub fn usual_order(name: &str) -> &'static str {
    if matches!(name, "device" | "commit") { "asc" } else { "desc" }
}

#[derive(PartialEq, PartialOrd)]
enum Key<'v> {
    Number(f64),
    Text(&'v str),
    Version(AgentVersion),
}

fn key<'v>(view: &'v DeviceView, name: &str) -> Option<Key<'v>> {
    let rank = |rank: u8| Key::Number(rank.into());
    match name {
        "device" => Some(Key::Text(view.id)),
        "link" => Some(rank(view.link as u8)),
        "source" => Some(rank(view.summary()?.source as u8)),
        "sync" => Some(rank(view.summary()?.sync as u8)),
        "health" => Some(rank(view.health()? as u8)),
        "commit" => view.report()?.status.commit.as_deref().map(Key::Text),
        "agent" => view.report()?.agent.parse().ok().map(Key::Version),
        "last_seen" => Some(Key::Number(view.liveness.last.as_ref()?.received as f64)),
        vital => view.vital(vital).filter(|value| !value.is_nan()).map(Key::Number),
    }
}

/// Those that lack the value come last, and equals keep their order.
pub fn sorted<'v, V: Borrow<DeviceView<'v>>>(views: Vec<V>, name: &str, is_ascending: bool) -> Vec<V> {
    let keys: Vec<_> = views.iter().map(|view| key(view.borrow(), name)).collect();
    let mut places: Vec<_> = (0..views.len()).collect();
    places.sort_by(|a, b| match (&keys[*a], &keys[*b]) {
        (Some(a), Some(b)) => {
            if is_ascending { a.partial_cmp(b) } else { b.partial_cmp(a) }.unwrap_or(Ordering::Equal)
        }
        (a, b) => a.is_none().cmp(&b.is_none()),
    });
    let mut views: Vec<_> = views.into_iter().map(Some).collect();
    places.into_iter().filter_map(|place| views[place].take()).collect()
}
