//! Which reports carry vitals. They go only once they have left their dead band, and cost at most 1 MB a month.

use std::{sync::Arc, time::Duration};

use trimtab_fleet::vitals::Vitals;

use crate::host::{allowance::Allowance, uptime};

/// In bytes. With the burst, 31 days of it come to just under 1 MB.
const DAILY: u32 = 30_000;
const BURST: u32 = 60_000;
/// What a report costs beside its own bytes: the signature, the answer, TLS and TCP.
const OVERHEAD: usize = 600;
/// Kept for the vitals that go with a report that is sent anyway, such as that of a new gap.
const RESERVE: usize = 10_000;
/// Even vitals that have not moved are sent again after this long.
const OLDEST: Duration = Duration::from_hours(12);

pub struct VitalsBudget {
    allowance: Allowance,
    /// What the server has, and since which uptime.
    sent: Option<(Arc<Vitals>, Duration)>,
    /// Of the last report.
    report_bytes: usize,
}

fn bytes_of(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

impl VitalsBudget {
    pub fn new() -> Self {
        Self {
            allowance: Allowance::new(BURST, DAILY, Duration::from_hours(24)),
            sent: None,
            report_bytes: 0,
        }
    }

    fn is_news(&self, vitals: &Vitals) -> bool {
        self.sent.as_ref().is_none_or(|(sent, at)| uptime() >= *at + OLDEST || vitals.has_moved_from(sent))
    }

    /// Whether they are worth a report of their own.
    pub fn calls_for_report(&self, vitals: Option<&Vitals>) -> bool {
        let cost = (self.report_bytes + OVERHEAD + RESERVE).min(BURST as usize);
        vitals.is_some_and(|vitals| self.allowance.has(cost) && self.is_news(vitals))
    }

    /// Whether they go with a report that is sent anyway. New gaps may be about them.
    pub fn go_along(&self, vitals: &Vitals, has_new_gaps: bool) -> bool {
        (has_new_gaps || self.is_news(vitals)) && self.allowance.has(bytes_of(vitals))
    }

    /// With `is_theirs`, the report was sent only for them.
    pub fn sent(&mut self, vitals: &Arc<Vitals>, report: &impl serde::Serialize, is_theirs: bool) {
        self.report_bytes = bytes_of(report);
        self.allowance.spend(if is_theirs { self.report_bytes + OVERHEAD } else { bytes_of(vitals) });
        self.sent = Some((vitals.clone(), uptime()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::simulated::{self, ENVIRONMENT, Environment};

    /// The bytes of 31 days, and the longest wait for a report, if `temperature` gives the value at each pass.
    fn month(temperature: fn(u64) -> i16) -> (usize, Duration) {
        ENVIRONMENT.set(Some(Environment::default()));
        let (mut budget, report) = (VitalsBudget::new(), "x".repeat(2000));
        let (mut bytes, mut last, mut longest) = (0, Duration::ZERO, Duration::ZERO);
        for pass in 0..31 * 24 * 60 {
            simulated::with(|all| all.uptime = Duration::from_mins(pass));
            let vitals =
                Arc::new(Vitals { temperature_celsius: Some(temperature(pass)), ..Vitals::default() });
            if budget.calls_for_report(Some(&vitals)) {
                budget.sent(&vitals, &report, true);
                (bytes, longest, last) =
                    (bytes + report.len() + OVERHEAD, longest.max(uptime() - last), uptime());
            }
        }
        (bytes, longest)
    }

    #[test]
    fn vitals_that_never_rest_cost_under_a_megabyte_a_month_and_still_arrive() {
        let (bytes, longest) = month(|pass| 40 + 10 * (pass % 3) as i16);
        assert!(
            (900_000..1_000_000).contains(&bytes) && longest < Duration::from_hours(3),
            "{bytes} {longest:?}"
        );
        let (bytes, longest) = month(|pass| 40 + (pass % 3) as i16);
        assert!(bytes < 200_000 && longest == OLDEST, "{bytes} {longest:?}");
    }
}
