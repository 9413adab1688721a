//! A device as the API shows it.

use trimtab_fleet::matching::Labels;
use trimtab_protocol::{
    api::{Device, DeviceGap, Duplicate, span},
    gap::Gap,
    status::{Link, Slot},
    vitals::Vitals,
};

use super::{
    cause,
    view::{Condition, DeviceView},
};
use crate::{clock::now, presence::GapKey, state::FleetSnapshot};

pub fn describe(view: &DeviceView, snapshot: &FleetSnapshot) -> Device {
    let DeviceView { id, entry, condition: Condition { liveness, link, standing, at_tip, wave, .. }, .. } =
        view;
    let known = Device {
        device: (*id).into(),
        labels: Labels::clone(&entry.labels),
        retired: entry.retired,
        pin: entry.pin.as_ref().map(|pin| pin.as_str().into()),
        wave: snapshot
            .rollout
            .as_ref()
            .filter(|rollout| rollout.has_waves())
            .map(|rollout| rollout.name_of(*wave).into()),
        link: *link,
        at_tip: *at_tip,
        standing: *standing,
        cause: cause::of(view),
        ..Device::default()
    };
    let Some(last) = &liveness.last else {
        let reason = cause::why_never_seen(view);
        return Device { reasons: [("link".into(), reason.into())].into(), ..known };
    };
    let mut status = last.status();
    status.reasons.remove("link");
    if *link != Link::Online {
        let silent = span(now() - last.received);
        let reason = match view.is_excused {
            true => cause::AWAITED.into(),
            false => format!("it has not reported for {silent}: check its power and network"),
        };
        status.reasons.insert("link".into(), reason);
    }
    status.warnings.splice(..0, liveness.duplicate.iter().map(|_| cause::DUPLICATE.into()));
    let aged = |(key, gap): (&GapKey, &Gap)| DeviceGap {
        id: key.id.clone(),
        gap: Gap { age_seconds: key.age(now()), ..gap.clone() },
    };
    Device {
        commit: status.commit,
        source: Some(status.source),
        sync: Some(status.sync),
        health: view.health(),
        reasons: status.reasons,
        drift: status.drift,
        actions: status.actions,
        versions: status.versions,
        slots: status.slots.into_iter().take(Slot::MOST).collect(),
        warnings: status.warnings,
        logs: status.logs,
        logs_time: status
            .log_ages
            .into_iter()
            .map(|(service, age)| (service, last.reported - i64::from(age)))
            .collect(),
        vitals: last.report.vitals.as_deref().map(|vitals| Vitals {
            uptime_seconds: view.vital("uptime").unwrap_or_default() as u64,
            ..vitals.clone()
        }),
        offers: last.report.offers.as_deref().cloned(),
        gaps: last.gaps().map(aged).collect(),
        last_seen: Some(last.received),
        agent: Some(last.report.agent.clone()),
        digest: last.report.digest,
        facts: last.report.facts.clone(),
        duplicate: liveness.duplicate.as_ref().map(|duplicate| Duplicate {
            status: duplicate.status(),
            last_seen: duplicate.received,
            facts: duplicate.report.facts.clone(),
        }),
        ..known
    }
}
