//! A time that adds up across reboots, without a clock and with few writes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// It has run for `earlier`, and in `boot` from `since` to at least `seen`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stopwatch {
    earlier: Duration,
    boot: String,
    since: Duration,
    seen: Duration,
}

impl Stopwatch {
    pub fn start(boot: &str, now: Duration) -> Self {
        Self { earlier: Duration::ZERO, boot: boot.into(), since: now, seen: now }
    }

    /// What is stored moves on in ten steps up to `limit`, and then stands still. A reboot counts as one step.
    pub fn read(&mut self, boot: &str, now: Duration, limit: Duration) -> Duration {
        let step = limit / 10;
        if self.boot != boot {
            let earlier =
                self.earlier.saturating_add(self.seen.saturating_sub(self.since)).saturating_add(step);
            *self = Self { earlier, ..Self::start(boot, now) };
        } else if now >= self.seen.saturating_add(step) && self.seen < self.since.saturating_add(limit) {
            self.seen = now;
        }
        self.earlier.saturating_add(now.saturating_sub(self.since))
    }
}
