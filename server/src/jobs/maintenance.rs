//! Storing what heartbeats have changed, and dropping what is too old.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use super::failure_log::FailureLog;
use crate::{
    approvals,
    auth::Auth,
    clock::now,
    state::State,
    store::{HeartbeatRow, Result},
};

const FLUSH: Duration = Duration::from_secs(5);
/// A flush may rewrite all of a table, so a large fleet gets one less often.
const FLUSH_PER_DEVICE: Duration = Duration::from_millis(1);
/// How many devices' heartbeats go into one transaction, for which reports wait.
const BATCH: usize = 1024;
/// Between two transactions of a flush, so that reports get their turn.
const PAUSE: Duration = Duration::from_millis(50);
const EXPIRY: Duration = Duration::from_secs(3600);

pub fn run(state: &State, auth: &Auth) {
    let (mut expired, mut failures) = (None::<Instant>, FailureLog::default());
    loop {
        let repo = state.snapshots.get().repo;
        let mut work = || {
            flush_heartbeats(state, PAUSE)?;
            if expired.is_none_or(|expired| expired.elapsed() >= EXPIRY) && state.store.term().is_some() {
                expired = Some(Instant::now());
                state.write(|transaction| {
                    transaction.expire(now(), |id| repo.inventory.devices.get(id).is_some())
                })?;
            }
            approvals::expire(state)
        };
        failures.note("cannot store heartbeats", work());
        auth.forget_old_guesses();
        let devices = u32::try_from(repo.inventory.devices.len()).unwrap_or(u32::MAX);
        drop(repo);
        sleep(FLUSH.max(FLUSH_PER_DEVICE * devices));
    }
}

/// Stores what heartbeats have changed, which is only in memory in between.
pub fn flush_heartbeats(state: &State, pause: Duration) -> Result<()> {
    let mut devices = Vec::from_iter(state.presence.take_unsaved());
    // In the tables' order, so that each page is written once.
    devices.sort_unstable();
    let row = |id: &String| {
        let unsaved = state.presence.with(id, |presence| presence.take_unsaved())?;
        Some(HeartbeatRow {
            device: id.clone(),
            received: unsaved.received,
            soaked_ms: unsaved.soaked.as_millis().try_into().unwrap_or(i64::MAX),
            bytes: unsaved.bytes.try_into().unwrap_or(i64::MAX),
        })
    };
    for batch in devices.chunks(BATCH) {
        state.write(|transaction| {
            transaction.add_heartbeats(&batch.iter().filter_map(row).collect::<Vec<_>>(), now())
        })?;
        sleep(pause);
    }
    Ok(())
}
