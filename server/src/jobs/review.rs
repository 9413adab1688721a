//! Judging the rollout's gates, once a second and soon after a report.

use std::time::{Duration, Instant};

use super::failure_log::FailureLog;
use crate::{rollout::controller::RolloutController, state::State};

const TICK: Duration = Duration::from_secs(1);

pub fn run(state: &State, rollout: &RolloutController) {
    let mut failures = FailureLog::default();
    loop {
        let started = Instant::now();
        failures.note("the database fails, so no wave opens", rollout.review());
        // A rebuild needs older commits, so it is done after a pull.
        if rollout.last_opened().is_some() {
            state.refresh.suggest();
        }
        // However large and busy the fleet is, this takes a fraction of one processor.
        std::thread::sleep((started.elapsed() * 9).clamp(TICK / 20, TICK * 5));
        rollout.wait_for_request(TICK);
    }
}
