//! When a verb that is needed is not tried yet.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    kind::Gap,
    verb::{ServiceVerb, Verb},
};

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
/// A verb that is needed again within this time has not lasted.
const LASTING: Duration = Duration::from_secs(10);

/// What went wrong with a resource lately. It lives in memory only, and counts in uptime.
#[derive(Clone, Debug, Default)]
pub struct Setbacks {
    count: u32,
    last: Option<Setback>,
    /// By verb: how often in a row it has not lasted, and until when the next use continues that row.
    repeats: BTreeMap<&'static str, (u32, Duration)>,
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

    /// A verb that works but keeps being needed is a setback too: it would wear the flash, or never let a service run.
    pub fn applied(&mut self, verb: &Verb, now: Duration) {
        let tolerated = match verb {
            // Exits are counted where they are observed.
            Verb::Service(ServiceVerb::Start(_)) => return,
            Verb::Service(_) | Verb::Reboot => 5,
            Verb::Slow(errand) if matches!(**errand, crate::verb::Errand::Step { .. }) => return,
            Verb::Slow(_) => 5,
            Verb::Path(_) | Verb::DaemonReload => 20,
        };
        let name = verb.name();
        let count = self
            .repeats
            .get(name)
            .filter(|(_, until)| now < *until)
            .map_or(1, |(count, _)| count.saturating_add(1));
        let fighting = count >= tolerated;
        self.repeats.insert(name, (count, now + if fighting { LONGEST_DELAY * 2 } else { LASTING }));
        if fighting {
            self.count = count - tolerated;
            self.add(
                now,
                format!("{name} does not last, however often it is done: find what undoes it"),
                None,
            );
        }
    }

    /// The resource is in sync. Only a fight is remembered, since it is in sync between any two rounds of one.
    pub fn clear(&mut self, now: Duration) {
        self.repeats.retain(|_, (_, until)| now < *until);
        if !self.repeats.values().any(|(_, until)| *until > now + LASTING) {
            (self.count, self.last) = (0, None);
        }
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

    /// How many restarts a day brings if one is needed every `period`.
    fn restarts_in_a_day(period: u64) -> usize {
        let mut setbacks = Setbacks::default();
        let times = (0..86_400 / period).map(|step| Duration::from_secs(step * period));
        let restart = |&now: &Duration| {
            setbacks.clear(now);
            setbacks
                .hold(&[], now)
                .is_none()
                .then(|| setbacks.applied(&Verb::Service(ServiceVerb::Restart), now))
                .is_some()
        };
        times.filter(restart).count()
    }

    #[test]
    fn a_fight_slows_to_one_round_in_five_minutes_and_an_occasional_repair_is_never_held() {
        assert!((288..305).contains(&restarts_in_a_day(1)));
        assert_eq!(restarts_in_a_day(60), 1440);
    }
}
