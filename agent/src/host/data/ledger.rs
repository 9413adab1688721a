//! The count of one month. It reads no clock.

use std::time::Duration;

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

/// A month has surely passed when a device has run for this long.
const LONGEST_MONTH: Duration = Duration::from_secs(31 * 86_400);

/// What the device knows of the date.
#[derive(Clone, Copy)]
pub enum Date {
    Own(Timestamp),
    /// From a host's answer. Hosts may disagree, so this never takes the count back to an earlier month.
    Heard(Timestamp),
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// Since the year 0. `None` until the device has learnt the date.
    pub month: Option<i32>,
    pub used: u64,
    /// For how long the agent has run since the count began.
    running: Duration,
}

impl Ledger {
    /// Lets `elapsed` pass, and returns whether the count has started again.
    pub fn advance(&mut self, elapsed: Duration, date: Date, first_day: i8) -> bool {
        let month_of = |time: Timestamp| {
            let date = TimeZone::UTC.to_datetime(time).date();
            Some(
                i32::from(date.year()) * 12 + i32::from(date.month()) - 1 - i32::from(date.day() < first_day),
            )
        };
        self.running = self.running.saturating_add(elapsed);
        let (month, is_overdue) = match date {
            Date::Own(time) => (month_of(time), false),
            Date::Heard(time) => (month_of(time).max(self.month), self.running >= LONGEST_MONTH),
            Date::Unknown => (self.month, self.running >= LONGEST_MONTH),
        };
        let is_later = self.month.is_some() && month > self.month;
        self.month = month;
        if is_later || is_overdue {
            *self = Self { month: month.filter(|_| is_later), ..Self::default() };
        }
        is_later || is_overdue
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each step, whether the count starts again. A step is the days that the agent has run, and the date.
    fn restarts<const N: usize>(first_day: i8, steps: [(u64, Date); N]) -> [bool; N] {
        let mut ledger = Ledger::default();
        steps.map(|(days, date)| {
            ledger.used = 1;
            ledger.advance(Duration::from_secs(days * 86_400), date, first_day);
            ledger.used == 0
        })
    }

    fn on(day: &str) -> Timestamp {
        format!("{day}T12:00:00Z").parse().unwrap()
    }

    #[test]
    fn the_count_starts_again_on_the_first_day_and_not_for_a_clock_that_is_set_back() {
        let days = ["2026-12-20", "2027-01-14", "2027-01-15", "2026-11-30"];
        assert_eq!(restarts(15, days.map(|day| (0, Date::Own(on(day))))), [false, false, true, false]);
    }

    #[test]
    fn without_a_clock_a_hosts_date_or_the_running_time_ends_a_month() {
        let heard = |day| (0, Date::Heard(on(day)));
        assert_eq!(
            restarts(1, [heard("2026-05-31"), heard("2026-06-01"), heard("2026-05-31"), heard("2026-06-01")]),
            [false, true, false, false]
        );
        assert_eq!(
            restarts(
                1,
                [
                    heard("2099-01-01"),
                    (30, Date::Unknown),
                    (1, Date::Unknown),
                    heard("2026-06-01"),
                    heard("2026-07-01")
                ]
            ),
            [false, false, true, false, true]
        );
    }
}
