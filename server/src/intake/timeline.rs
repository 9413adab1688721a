//! The events that the server adds to a device's own.

use trimtab_protocol::{
    report::{Event, EventKind, Report},
    status::{Health, Status},
    text::clipped,
};

/// The axes that have changed. Health that is only on its way is no news.
pub fn status_changes(before: Option<&Report>, report: &Report) -> Vec<Event> {
    let axes = |status: &Status| {
        let health = if status.health == Health::Progressing { Health::Healthy } else { status.health };
        [("source", status.source.as_str()), ("sync", status.sync.as_str()), ("health", health.as_str())]
    };
    let old = axes(before.map_or(&Status::default(), |before| &before.status));
    let changed = axes(&report.status).into_iter().filter(|axis| !old.contains(axis));
    let event = |(axis, value): (&str, &str)| {
        let value = if axis == "health" { report.status.health.as_str() } else { value };
        let reason = report.status.reasons.get(axis).map(|reason| clipped(reason, 600));
        Event {
            id: format!("{} {} {axis}", report.nonce, report.counter),
            age_seconds: 0,
            happening: EventKind::Status { axis: axis.into(), value: value.into(), reason },
        }
    };
    changed.map(event).collect()
}
