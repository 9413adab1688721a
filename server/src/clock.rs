//! The server's clock, which is the only one that is trusted.

use std::time::{SystemTime, UNIX_EPOCH};

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// Seconds since 1970.
pub fn now() -> i64 {
    (now_in_micros() / 1_000_000).cast_signed()
}

pub fn now_in_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros().try_into().unwrap_or(0))
}
