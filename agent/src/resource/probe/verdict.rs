//! From single results to a steady verdict.

use trimtab_fleet::{status::Health, version::Requirement};

use crate::engine::Mismatch;

/// The dead band: one slow answer raises no alarm, and one lucky answer clears none.
const FAILURES_TO_COUNT: u32 = 3;
const PASSES_TO_CLEAR: u32 = 2;

/// A check that passed gives the version that it found, if it looked for one.
pub type Reading = Result<Option<String>, String>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    state: State,
    /// Results in a row that speak against `state`.
    against: u32,
    failure: Option<String>,
    pub version: Option<String>,
    /// Set while the version found is not the one required.
    pub mismatch: Option<Mismatch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unknown,
    Passing,
    Failing,
}

impl Verdict {
    /// Forgets that it passed, after a change to what it checks. A failure stands until passes clear it.
    pub fn doubt(&mut self) {
        if self.state != State::Failing {
            (self.state, self.against, self.failure) = (State::Unknown, 0, None);
        }
    }

    /// While `patient`, a probe that has not passed yet may fail without that counting.
    pub fn add(&mut self, reading: Reading, required: Option<&Requirement>, patient: bool) {
        self.version = reading.clone().ok().flatten();
        self.mismatch =
            required.zip(self.version.as_ref()).filter(|(required, found)| !required.allows(found)).map(
                |(required, found)| Mismatch::new(format!("version {required}"), format!("version {found}")),
            );
        let failure = reading.err().or_else(|| {
            self.mismatch.as_ref().map(|Mismatch { want, have, .. }| format!("finds {have}, not {want}"))
        });
        let against = self.against + 1;
        (self.state, self.against) = match (self.state, &failure) {
            (State::Unknown | State::Passing, None) => (State::Passing, 0),
            (State::Failing, None) if against >= PASSES_TO_CLEAR => (State::Passing, 0),
            (State::Failing, None) => (State::Failing, against),
            (State::Failing, Some(_)) => (State::Failing, 0),
            // A wrong version is no fluke, and waiting does not mend it.
            (_, Some(_)) if self.mismatch.is_some() => (State::Failing, 0),
            (State::Unknown, Some(_)) if patient => (State::Unknown, 0),
            (_, Some(_)) if against >= FAILURES_TO_COUNT => (State::Failing, 0),
            (state, Some(_)) => (state, against),
        };
        self.failure = failure.or(self.failure.take()).filter(|_| self.state != State::Passing);
    }

    /// Whether the next result could change the verdict, and so should come soon.
    pub fn is_unsettled(&self) -> bool {
        self.state == State::Unknown || self.against > 0
    }

    pub fn health(&self) -> (Health, String) {
        match (self.state, self.failure.clone()) {
            (State::Passing, _) => (Health::Healthy, String::new()),
            (State::Unknown, None) => (Health::Progressing, "has no result yet".into()),
            (State::Unknown, Some(failure)) => {
                (Health::Progressing, format!("does not pass yet: it {failure}"))
            }
            (State::Failing, failure) => (Health::Degraded, failure.unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(results: &str) -> Health {
        let mut verdict = Verdict::default();
        results.chars().for_each(|result| {
            verdict.add(if result == '+' { Ok(None) } else { Err("fails".into()) }, None, false)
        });
        verdict.health().0
    }

    #[test]
    fn a_restart_casts_doubt_on_a_pass_but_hides_no_failure() {
        for (reading, health) in [(Ok(None), Health::Progressing), (Err("fails".into()), Health::Degraded)] {
            let mut verdict = Verdict::default();
            (0..3).for_each(|_| verdict.add(reading.clone(), None, false));
            verdict.doubt();
            verdict.add(Err("fails".into()), None, true);
            assert_eq!(verdict.health().0, health);
        }
    }

    #[test]
    fn it_takes_three_failures_in_a_row_to_count_and_two_passes_to_clear() {
        assert_eq!(after("+--+--"), Health::Healthy);
        assert_eq!(after("--"), Health::Progressing);
        assert_eq!(after("+---"), Health::Degraded);
        assert_eq!(after("+---+-+"), Health::Degraded);
        assert_eq!(after("+---++"), Health::Healthy);
    }
}
