//! Whether the database does its job.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::State;
use crate::{clock::now, store};

/// In seconds. A load balancer sends nothing to a server that says it fails, so that must not last by itself.
const REMEMBERED: i64 = 60;

/// When a report could last not be stored, unless one has been since.
#[derive(Default)]
pub struct WriteFailure(AtomicI64);

impl State {
    pub fn note_report_stored(&self) {
        self.write_failure.0.store(0, Relaxed);
    }

    pub fn note_report_lost(&self) {
        self.write_failure.0.store(now(), Relaxed);
        self.presence.excuse_silence();
    }

    /// With the way to recover.
    pub fn database_problem(&self) -> Option<String> {
        let is_failing = self.write_failure.0.load(Relaxed) + REMEMBERED > now();
        let failing =
            "the database does not take reports: see the server's log, and check the room on its disk";
        let cut_off = || self.replica.check_connected().err().map(|error| error.to_string());
        store::damage().map(String::from).or_else(cut_off).or_else(|| is_failing.then(|| failing.into()))
    }
}
