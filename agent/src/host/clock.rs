//! The time of day, which only maintenance windows and the end of a pause ask for.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use jiff::Timestamp;

use crate::config::Clock;

/// `None` while it cannot be believed.
pub fn time_of_day(clock: Clock) -> Option<Timestamp> {
    // The kernel withdraws its word after some hours without a server, though the clock is still good to a second.
    static WAS_SYNCHRONISED: AtomicBool = AtomicBool::new(false);
    let is_known = match clock {
        Clock::Trusted => true,
        Clock::Unknown => false,
        Clock::Auto => {
            WAS_SYNCHRONISED.fetch_or(is_synchronised(), Ordering::Relaxed);
            WAS_SYNCHRONISED.load(Ordering::Relaxed)
        }
    };
    is_known.then(Timestamp::now)
}

#[allow(unsafe_code)]
fn is_synchronised() -> bool {
    // SAFETY: zeros are a valid `timex`, and with `modes` at zero the call only fills it in.
    let (state, time) = unsafe {
        let mut time: libc::timex = std::mem::zeroed();
        (libc::adjtimex(&mut time), time)
    };
    // The test of `timedatectl`: an error of 16 s is the kernel's way to say that it has no idea.
    (state >= 0 && time.maxerror < 16_000_000) || Path::new("/run/systemd/timesync/synchronized").exists()
}
