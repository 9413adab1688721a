//! Keeping the counts of devices up, whether or not anybody reads them.

use std::time::{Duration, Instant};

use crate::{devices::Census, state::State};

const TICK: Duration = Duration::from_millis(200);

pub fn run(state: &State, census: &Census) {
    loop {
        let started = Instant::now();
        census.update(&state.presence, &state.snapshots.get());
        std::thread::sleep(TICK.max(started.elapsed() * 4));
    }
}
