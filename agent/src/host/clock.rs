//! Time. Every wait is measured in uptime. Only maintenance windows and the end of a pause ask for the time of day.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use schemars::JsonSchema;
use serde::Deserialize;

/// When the time of day can be believed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    /// Once it has been synchronised in this boot.
    #[default]
    Auto,
    Trusted,
    Unknown,
}

pub fn boot_id() -> String {
    #[cfg(test)]
    if let Some(boot) = super::simulated::with(|simulated| format!("boot-{}", simulated.boots)) {
        return boot;
    }
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// Time since boot.
pub fn uptime() -> Duration {
    #[cfg(test)]
    if let Some(uptime) = super::simulated::with(|simulated| simulated.uptime) {
        return uptime;
    }
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// The clock of systemd's timestamps. It stands still while the device is suspended.
pub fn monotonic() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// `None` while it cannot be believed.
pub fn time_of_day(clock: Clock) -> Option<Timestamp> {
    // The kernel withdraws its word after some hours without a server, though the clock is still good to a second.
    static WAS_SYNCHRONISED: AtomicBool = AtomicBool::new(false);
    #[cfg(test)]
    if let Some(seconds) = super::simulated::with(|all| Some(all.booted_at? + all.uptime.as_secs() as i64)) {
        return Timestamp::from_second(seconds?).ok();
    }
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
