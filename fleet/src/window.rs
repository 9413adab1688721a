//! `[agent] window`: the time of day at which a device may be disturbed.

use std::{collections::BTreeSet, fmt};

use jiff::{Timestamp, tz::TimeZoneDatabase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    at: Hours,
    #[serde(default)]
    tz: Zone,
    #[serde(rename = "for", default = "usual")]
    covers: BTreeSet<Disturbance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Disturbance {
    /// Taking up a commit that changes the device, or a new agent.
    Update,
    Restart,
    Reboot,
}

fn usual() -> BTreeSet<Disturbance> {
    [Disturbance::Update, Disturbance::Reboot].into()
}

impl Window {
    pub fn covers(&self, disturbance: Disturbance) -> bool {
        self.covers.contains(&disturbance)
    }

    /// How long it is open each day.
    pub(crate) fn minutes(&self) -> i32 {
        let Hours { from, until } = self.at;
        if from < until { until - from } else { 24 * 60 - from + until }
    }

    pub fn is_open(&self, now: Timestamp) -> bool {
        let Ok(zone) = TimeZoneDatabase::bundled().get(&self.tz.0) else { return true };
        let local = zone.to_datetime(now);
        let (minute, Hours { from, until }) =
            (i32::from(local.hour()) * 60 + i32::from(local.minute()), self.at);
        if from < until { (from..until).contains(&minute) } else { !(until..from).contains(&minute) }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", String::from(self.at), self.tz.0)
    }
}

/// In minutes since midnight. It may run past midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
struct Hours {
    from: i32,
    until: i32,
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let minutes = |time: &str| {
            let (hour, minute) = time.trim().split_once(':').filter(|(_, minute)| minute.len() == 2)?;
            let (hour, minute) =
                (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok().filter(|minute| *minute < 60)?);
            Some(i32::from(hour) * 60 + i32::from(minute)).filter(|total| *total <= 24 * 60)
        };
        let hours = text
            .split_once(['-', '–'])
            .and_then(|(from, until)| Some(Self { from: minutes(from)?, until: minutes(until)? }));
        hours.filter(|hours| hours.from != hours.until && hours.from < 24 * 60).ok_or_else(|| {
            format!("`{text}` is not a time from and a later or earlier time until: write \"02:00-04:00\"")
        })
    }
}

impl From<Hours> for String {
    fn from(Hours { from, until }: Hours) -> Self {
        format!("{:02}:{:02}-{:02}:{:02}", from / 60, from % 60, until / 60, until % 60)
    }
}

/// From the database that is built in, so that a device needs none and `check` agrees with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Zone(String);

impl Default for Zone {
    fn default() -> Self {
        Self("UTC".into())
    }
}

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match TimeZoneDatabase::bundled().get(&name) {
            Ok(_) => Ok(Self(name)),
            Err(_) => Err(format!("`{name}` is no time zone: write one such as \"Europe/Berlin\"")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_follows_summer_time_and_may_run_past_midnight() {
        let window: Window = serde_json::from_str(r#"{"at": "23:30-01:00", "tz": "Europe/Berlin"}"#).unwrap();
        for (time, open) in [
            ("2026-01-10T22:29:59Z", false),
            ("2026-01-10T22:30:00Z", true),
            ("2026-01-10T23:59:59Z", true),
            ("2026-01-11T00:00:00Z", false),
            ("2026-07-10T21:30:00Z", true),
            ("2026-07-10T23:30:00Z", false),
        ] {
            assert_eq!(window.is_open(time.parse().unwrap()), open, "{time}");
        }
    }
}
