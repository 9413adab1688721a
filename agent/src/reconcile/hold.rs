//! When a verb that is needed is not tried yet.

use std::time::Duration;

use crate::kind::Gap;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);

/// What went wrong with a resource lately. It lives in memory only, and counts in uptime.
#[derive(Clone, Debug, Default)]
pub struct Setbacks {
    count: u32,
    last: Option<Setback>,
}

#[derive(Clone, Debug)]
struct Setback {
    at: Duration,
    reason: String,
    /// Gaps that the verb left just as they were, without failing.
    futile_for: Option<Vec<Gap>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Hold<'a> {
    BackingOff {
        reason: &'a str,
        until: Duration,
    },
    /// Trying again is useless until the gaps or the spec change.
    Futile {
        reason: &'a str,
    },
}

impl Setbacks {
    pub fn add(&mut self, at: Duration, reason: String, futile_for: Option<Vec<Gap>>) {
        self.count = self.count.saturating_add(1);
        self.last = Some(Setback { at, reason, futile_for });
    }

    pub fn last_reason(&self) -> Option<&str> {
        self.last.as_ref().map(|last| last.reason.as_str())
    }

    pub fn hold(&self, gaps: &[Gap], now: Duration) -> Option<Hold<'_>> {
        let Setback { at, reason, futile_for } = self.last.as_ref()?;
        if let Some(futile_for) = futile_for {
            return (futile_for == gaps).then_some(Hold::Futile { reason });
        }
        let until = *at + (FIRST_DELAY * 2u32.pow((self.count - 1).min(16))).min(LONGEST_DELAY);
        (now < until).then_some(Hold::BackingOff { reason, until })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_five_minutes() {
        let mut setbacks = Setbacks::default();
        let delays: Vec<_> = (0..40)
            .map(|_| {
                setbacks.add(Duration::ZERO, "no".into(), None);
                let Some(Hold::BackingOff { until, .. }) = setbacks.hold(&[], Duration::ZERO) else {
                    panic!("not held")
                };
                assert_eq!(setbacks.hold(&[], until), None);
                until.as_secs()
            })
            .collect();
        assert_eq!(delays[..4], [1, 2, 4, 8]);
        assert_eq!(delays[39], 300);
    }

    #[test]
    fn a_futile_verb_waits_for_another_gap_and_not_for_time() {
        let gap = |have: &str| vec![Gap { want: "mode 0600".into(), have: have.into() }];
        let mut setbacks = Setbacks::default();
        setbacks.add(Duration::ZERO, "FAT".into(), Some(gap("mode 0755")));
        assert_eq!(setbacks.hold(&gap("mode 0755"), Duration::MAX), Some(Hold::Futile { reason: "FAT" }));
        assert_eq!(setbacks.hold(&gap("absent"), Duration::ZERO), None);
    }
}
