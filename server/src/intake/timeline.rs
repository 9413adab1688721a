//! The events that the server adds to a device's own.

use trimtab_protocol::{
    report::{Event, EventKind, Report},
    status::{Health, Link, Status},
    text::{clipped, span},
};

use crate::presence::pattern;

const WARNING: &str = "warning";
const MOST_WARNINGS: usize = 20;

/// `own` with what the server has noticed around them, oldest first. `silent` is for how many seconds it was offline.
pub fn complete(
    mut own: Vec<Event>,
    before: Option<&Report>,
    report: &Report,
    silent: Option<i64>,
) -> Vec<Event> {
    let event = |name: &str, age_seconds, happening| Event {
        id: format!("{} {} {name}", report.nonce, report.counter),
        age_seconds,
        happening,
    };
    let link = |link: Link, age_seconds, reason| {
        event(
            link.as_str(),
            age_seconds,
            EventKind::Status { axis: "link".into(), value: link.as_str().into(), reason },
        )
    };
    own.retain(|own| {
        !matches!(own.happening, EventKind::Status { .. } | EventKind::Boot | EventKind::Request { .. })
    });
    let mut all =
        Vec::from_iter(silent.map(|silent| link(Link::Offline, silent.try_into().unwrap_or(u32::MAX), None)));
    if before.is_some_and(|before| before.boot != report.boot) {
        let uptime = report.vitals.as_ref().and_then(|vitals| u32::try_from(vitals.uptime_seconds).ok());
        // A container's uptime is that of its host.
        let age =
            uptime.filter(|uptime| silent.is_some_and(|silent| i64::from(*uptime) < silent)).unwrap_or(0);
        let place = own.iter().position(|own| own.age_seconds <= age).unwrap_or(own.len());
        own.insert(place, event("boot", age, EventKind::Boot));
    }
    all.append(&mut own);
    all.extend(
        silent.map(|silent| link(Link::Online, 0, Some(format!("after {} without a report", span(silent))))),
    );
    all.extend(
        status_changes(before.map_or(&Status::default(), |before| &before.status), &report.status).map(
            |(axis, value)| {
                let reason = report.status.reasons.get(axis).map(|reason| clipped(reason, 600));
                event(axis, 0, EventKind::Status { axis: axis.into(), value: value.into(), reason })
            },
        ),
    );
    let changes = warning_changes(before.map_or(&[], |before| &before.status.warnings), &report.status);
    all.extend(changes.into_iter().enumerate().map(|(index, (value, warning))| {
        let happening = EventKind::Status {
            axis: WARNING.into(),
            value: value.into(),
            reason: Some(clipped(warning, 600)),
        };
        event(&format!("{WARNING} {index}"), 0, happening)
    }));
    all
}

/// Those that have gone, and those that have come. A watching probe and a vital show only as these.
fn warning_changes<'s>(before: &'s [String], status: &'s Status) -> Vec<(&'static str, &'s String)> {
    let gists = |warnings: &'s [String]| -> Vec<_> {
        warnings
            .iter()
            .take(MOST_WARNINGS)
            .map(|warning| (pattern(warning, &status.device), warning))
            .collect()
    };
    let (old, new) = (gists(before), gists(&status.warnings));
    let only_in = |these: &[(String, &'s String)], others: &[(String, &'s String)], value| -> Vec<_> {
        let own = these.iter().filter(|(gist, _)| others.iter().all(|(other, _)| other != gist));
        own.map(|(_, warning)| (value, *warning)).collect()
    };
    [only_in(&old, &new, "cleared"), only_in(&new, &old, WARNING)].concat()
}

/// The axes that have another value, or are wrong for another reason. Health that is only on its way is no news.
fn status_changes<'s>(
    before: &'s Status,
    status: &'s Status,
) -> impl Iterator<Item = (&'static str, &'static str)> + 's {
    let gist = |status: &Status| {
        let health = if status.health == Health::Progressing { Health::Healthy } else { status.health };
        [("source", status.source.as_str()), ("sync", status.sync.as_str()), ("health", health.as_str())].map(
            |(axis, value)| {
                let reason = status.reasons.get(axis).map_or("", String::as_str);
                let cause = match value {
                    // These name a commit, and one commit is not like another.
                    "refused" | "invalid" | "rolled-back" => {
                        reason.split([':', ',', ';']).next().unwrap_or_default().into()
                    }
                    "unreachable" | "drifted" | "escalated" | "degraded" => pattern(reason, &status.device),
                    _ => String::new(),
                };
                (axis, value, cause)
            },
        )
    };
    let changed = gist(status).into_iter().zip(gist(before)).filter(|(new, old)| new != old);
    changed.map(|((axis, value, _), _)| (axis, if axis == "health" { status.health.as_str() } else { value }))
}
