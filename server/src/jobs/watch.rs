//! The server's watch over itself.

use std::{thread::sleep, time::Duration};

use crate::state::State;

const TICK: Duration = Duration::from_millis(500);
const CHECK: Duration = Duration::from_secs(6 * 3600);

/// Reads the clock all the time, so that a pause in the readings shows that the server was frozen.
pub fn clock(state: &State) {
    loop {
        state.presence.moment();
        sleep(TICK);
    }
}

pub fn database(state: &State) {
    loop {
        if let Err(error) = state.store.check_for_damage() {
            tracing::debug!("the check of the database has failed: {error}");
        }
        sleep(CHECK);
    }
}
