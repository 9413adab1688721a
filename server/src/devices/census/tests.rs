use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::json;
use trimtab_protocol::Digest;

use super::*;
use crate::{
    auth::Nonces,
    presence::ReceivedReport,
    state::{RepoStatus, State},
    store::Store,
};

const DEVICES: usize = 6;

fn state(folder: &tempfile::TempDir) -> anyhow::Result<State> {
    let entry = |number| (format!("d{number}"), json!({"labels": {}, "key": null, "retired": number == 0}));
    let devices: BTreeMap<_, _> = (0..DEVICES).map(entry).collect();
    let inventory =
        serde_json::from_value(json!({"name": "", "commit": "c", "subject": "", "devices": devices}))?;
    let store = Store::sqlite(&folder.path().join("db"))?;
    Ok(State::load(Digest::of(b""), store, RepoStatus::stored(inventory, None), Nonces::new(""))?)
}

fn report(id: &str, health: &str, heartbeat: u32, now: i64) -> ReceivedReport {
    let status =
        json!({"device": id, "commit": "c", "source": "current", "sync": "synced", "health": health});
    let report = json!({"format": 1, "fleet": Digest::of(b""), "nonce": "", "boot": "b", "counter": 1, "agent": "0.2.0",
        "heartbeat_seconds": heartbeat, "events": [], "status": status});
    ReceivedReport::new(serde_json::from_value(report).unwrap(), now)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_reading_is_what_a_walk_of_every_device_gives(steps in vec((0..12i64, 0..3 * DEVICES, any::<bool>(), 1..6u32), 1..80)) {
        let folder = tempfile::tempdir().unwrap();
        let (state, census) = (state(&folder).unwrap(), Census::default());
        let (presence, snapshot, mut now, mut absence) = (&state.presence, state.snapshots.get(), 1000, (990, 1000));
        for (pause, actor, is_healthy, heartbeat) in steps {
            now += pause;
            if actor < DEVICES {
                let id = format!("d{actor}");
                let heard = report(&id, if is_healthy { "healthy" } else { "degraded" }, heartbeat, now);
                presence.with(&id, |device| device.record(1, heard, 0));
                presence.mark_heard(&id);
            } else if actor == DEVICES {
                absence = (now - pause, now);
            }
            let moment = Moment::after(absence.0, absence.1, now);
            let facts = |view: &DeviceView| (view.link, view.standing, view.is_excused, view.health(), view.liveness.hearing as u8);
            let walked: BTreeMap<_, _> = views_at(presence, &snapshot, 0, moment).map(|view| (view.id, facts(&view))).collect();
            let cohorts = census.read_at(presence, &snapshot, || moment);
            let counted: BTreeMap<_, _> = cohorts.iter().flat_map(|cohort| cohort.ids().map(|(_, id)| (id, facts(cohort)))).collect();
            prop_assert_eq!((counted, cohorts.count()), (walked, DEVICES));
        }
    }
}
