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

/// As `2026-01-31T22:05:09Z`.
pub fn iso(time: i64) -> String {
    jiff::Timestamp::from_second(time).unwrap_or_default().to_string()
}

/// As `2026-01-31 22:05:09`, in UTC. Spreadsheets read it as a date.
pub fn date_and_time(time: i64) -> String {
    iso(time).replace('T', " ").replace('Z', "")
}
