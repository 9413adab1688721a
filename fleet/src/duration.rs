//! Durations as people write them: "500ms", "30s", "1h30m".

use std::{fmt, str::FromStr, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
const LONGEST_MS: u64 = 366 * 86_400_000;

/// More than zero and at most a year, so that sums and small multiples cannot overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(u64);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1000)
    }

    /// At least 1.
    pub fn whole_seconds(self) -> u32 {
        u32::try_from(self.0.div_ceil(1000)).unwrap_or(u32::MAX)
    }

    pub fn get(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

/// "45 s", "12 min" or "3 h", rounded up, for a message.
pub fn roughly(duration: Duration) -> String {
    match duration.as_millis().div_ceil(1000) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", seconds.div_ceil(3600)),
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed =
            || format!("`{text}` is not a duration: write a number and a unit, as in \"30s\" or \"1h30m\"");
        let (mut rest, mut total) = (text.trim(), 0u64);
        while !rest.is_empty() {
            let (number, tail) =
                rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).ok_or_else(malformed)?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
            let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim()).ok_or_else(malformed)?;
            let number: u64 = number.parse().map_err(|_| malformed())?;
            total = total.saturating_add(number.saturating_mul(*scale));
            rest = tail;
        }
        if (1..=LONGEST_MS).contains(&total) {
            Ok(Self(total))
        } else {
            Err(format!("`{text}` is out of range: use a duration above zero and up to \"366d\""))
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (unit, scale) =
            UNITS.iter().find(|(_, scale)| self.0.is_multiple_of(*scale)).unwrap_or(&("ms", 1));
        write!(f, "{}{unit}", self.0 / scale)
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up() {
        assert_eq!("1h 30m".parse::<Span>().unwrap().get(), Duration::from_secs(5400));
        assert_eq!("250ms".parse::<Span>().unwrap().to_string(), "250ms");
    }

    #[test]
    fn a_bare_number_zero_and_overflow_are_refused() {
        for text in ["30", "", "0s", "s", "1.5h", "-1s", "99999999999999999999d", "9999999999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
