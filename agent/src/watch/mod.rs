//! Signs that something may have changed. A hint only wakes the loop, which then looks at everything,
//! so a hint that is lost, late or repeated costs time and nothing else.

mod exits;
mod files;
mod units;

use std::{io, os::fd::OwnedFd, time::Duration};

use tokio::{io::unix::AsyncFd, runtime::Handle};

use crate::host::{Interests, task::Waker};

/// Hints that come this close together get one pass. It also lets an editor finish its save.
const GATHER: Duration = Duration::from_millis(50);
/// In the long run, hints bring one pass in this time at most.
const SUSTAINED: Duration = Duration::from_millis(500);
const BURST: u32 = 20;

pub struct Hints {
    files: Option<files::Files>,
    units: Option<units::Units>,
    exits: exits::Exits,
}

impl Hints {
    /// `file_hint` is for what happens to a file, and `hint` for the rest.
    pub fn new(runtime: &Handle, systemd: bool, hint: &Waker, file_hint: Waker) -> Self {
        let files = files::Files::new(runtime, file_hint).inspect_err(|error| {
            tracing::warn!("changes to files are found only by the periodic pass: {error}")
        });
        Self {
            files: files.ok(),
            units: systemd.then(|| units::Units::new(runtime, hint.clone())),
            exits: exits::Exits::new(runtime.clone(), hint.clone()),
        }
    }

    pub fn follow(&mut self, interests: Interests) {
        if let Some(files) = &mut self.files {
            files.follow(interests.paths);
        }
        self.units.iter().for_each(|units| units.follow(&interests.units));
        self.exits.follow(&interests.processes);
    }
}

/// Call it on the runtime.
#[allow(unsafe_code)]
fn awaitable(descriptor: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until it is dropped.
    Ok(unsafe { AsyncFd::register(descriptor) }?)
}

/// Decides when a hint gets its pass.
#[derive(Default)]
pub struct Pace {
    /// When the passes so far would have ended, had they come at the sustained rate.
    paid_until: Duration,
    rested_at: Duration,
}

impl Pace {
    pub fn admit(&mut self, now: Duration) -> Duration {
        let due = (now + GATHER).max(self.paid_until.saturating_sub(SUSTAINED * BURST)).max(self.rested_at);
        self.paid_until = self.paid_until.max(due) + SUSTAINED;
        due
    }

    /// Hints get half of the processor at most.
    pub fn passed(&mut self, began: Duration, ended: Duration) {
        self.rested_at = ended + ended.saturating_sub(began);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_gets_a_burst_of_passes_and_then_two_a_second() {
        let (mut pace, start) = (Pace::default(), Duration::from_secs(1000));
        let times: Vec<_> =
            std::iter::successors(Some(start), |&now| Some(pace.admit(now))).skip(1).take(222).collect();
        assert_eq!(times[0] - start, GATHER);
        assert_eq!(times[221] - times[121], Duration::from_secs(50));
        let later = times[221] + Duration::from_secs(60);
        assert_eq!(pace.admit(later) - later, GATHER);
    }
}
