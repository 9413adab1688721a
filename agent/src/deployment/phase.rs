//! Which state is in force, as one enum with pure transitions.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, resource::ResourceId};

use super::trial::Trial;

/// "It" is the applied state: the newest that the device has begun to converge to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// There is none yet.
    #[default]
    Empty,
    /// It is only observed, so there is nothing to judge.
    ReportOnly,
    /// It is enforced, and is neither good nor bad yet.
    OnTrial(Trial),
    /// It is enforced, and is the way back for the next.
    Good,
    /// The last good state is enforced in its place.
    RolledBack(Rejection),
    /// It was rolled back, and is on trial again.
    Retrying(Trial, Rejection),
    /// It is bad for `reason`, and stays enforced since a one-way step has made the last good state useless.
    Stuck { trial: Trial, earlier: Option<Rejection>, reason: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A state in report mode is applied.
    Observed,
    /// A state in enforce mode is applied. `baseline` is what was broken before it.
    Enforced {
        digest: Digest,
        baseline: BTreeSet<ResourceId>,
        bundled: bool,
    },
    Passed,
    /// The trial has no verdict in this pass, or has nothing to go back to.
    Undecided,
    Failed(Failure),
    /// The link has changed in a way that speaks for a state which was rolled back for losing it.
    Reprieved,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub digest: Digest,
    pub commit: String,
    pub reason: String,
    pub cut_off: bool,
}

/// Why a state was rolled back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub digest: Digest,
    /// The one that failed. Later commits may ask for the same state. Agent 0.1.0 does not store it.
    #[serde(default)]
    pub commit: Option<String>,
    pub reason: String,
    pub retries: usize,
    /// Whether the phase was [`Phase::Retrying`] when this was stored. Only agent 0.1.0 reads it.
    pub retrying: bool,
    /// It was rolled back since the repo did not answer.
    #[serde(default)]
    pub cut_off: bool,
    /// The way back has the good state's own secrets, since agent 0.1.0 has found that the newest cut the link.
    #[serde(default)]
    pub old_secrets: bool,
}

impl Phase {
    pub fn next(self, event: Event) -> Self {
        match (self, event) {
            (_, Event::Observed) => Self::ReportOnly,
            (phase, Event::Enforced { digest, baseline, bundled }) => {
                let (trial, earlier) = phase.into_parts();
                let again = earlier.filter(|earlier| earlier.digest == digest);
                let mut trial = trial.unwrap_or_default().continued(baseline, bundled);
                trial.arm();
                Self::trying(trial, again.map(|again| Rejection { retries: again.retries + 1, ..again }))
            }
            (Self::OnTrial(_) | Self::Retrying(..) | Self::Stuck { .. }, Event::Passed) => Self::Good,
            (Self::Stuck { trial, earlier, .. }, Event::Undecided) => Self::trying(trial, earlier),
            (Self::OnTrial(trial), Event::Failed(failure)) => Self::failed(trial, None, failure),
            (Self::Retrying(trial, earlier), Event::Failed(failure)) => {
                Self::failed(trial, Some(earlier), failure)
            }
            (Self::Stuck { trial, earlier, .. }, Event::Failed(Failure { reason, .. })) => {
                Self::Stuck { trial, earlier, reason }
            }
            (Self::RolledBack(rejection), Event::Reprieved) if rejection.cut_off => {
                Self::RolledBack(Rejection { retries: 0, ..rejection })
            }
            (phase, Event::Passed | Event::Undecided | Event::Failed(_) | Event::Reprieved) => phase,
        }
    }

    pub fn trying(trial: Trial, earlier: Option<Rejection>) -> Self {
        match earlier {
            Some(earlier) => Self::Retrying(trial, earlier),
            None => Self::OnTrial(trial),
        }
    }

    fn failed(
        trial: Trial,
        earlier: Option<Rejection>,
        Failure { digest, commit, reason, cut_off }: Failure,
    ) -> Self {
        if trial.past_return.is_some() {
            return Self::Stuck { trial, earlier, reason };
        }
        let (retries, first) = earlier.map_or((0, None), |earlier| (earlier.retries, earlier.commit));
        let commit = first.or(Some(commit));
        Self::RolledBack(Rejection {
            digest,
            commit,
            reason,
            retries,
            retrying: false,
            cut_off,
            old_secrets: false,
        })
    }

    pub fn into_parts(self) -> (Option<Trial>, Option<Rejection>) {
        match self {
            Self::Empty | Self::ReportOnly | Self::Good => (None, None),
            Self::OnTrial(trial) => (Some(trial), None),
            Self::RolledBack(rejection) => (None, Some(rejection)),
            Self::Retrying(trial, earlier) => (Some(trial), Some(earlier)),
            Self::Stuck { trial, earlier, .. } => (Some(trial), earlier),
        }
    }

    pub fn trial(&self) -> Option<&Trial> {
        if let Self::OnTrial(trial) | Self::Retrying(trial, _) | Self::Stuck { trial, .. } = self {
            Some(trial)
        } else {
            None
        }
    }

    pub fn trial_mut(&mut self) -> Option<&mut Trial> {
        if let Self::OnTrial(trial) | Self::Retrying(trial, _) | Self::Stuck { trial, .. } = self {
            Some(trial)
        } else {
            None
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::ReportOnly => "report-only",
            Self::OnTrial(_) => "on trial",
            Self::Good => "good",
            Self::RolledBack(_) => "rolled back",
            Self::Retrying(..) => "retrying",
            Self::Stuck { .. } => "stuck",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn enforced(state: &str) -> Event {
        Event::Enforced { digest: Digest::of(state.as_bytes()), baseline: BTreeSet::new(), bundled: false }
    }

    fn failure() -> Failure {
        Failure {
            digest: Digest::of(b"same"),
            commit: "c".repeat(40),
            reason: "it broke".into(),
            cut_off: true,
        }
    }

    fn failed() -> Event {
        Event::Failed(failure())
    }

    fn after(events: impl IntoIterator<Item = Event>) -> Phase {
        events.into_iter().fold(Phase::Empty, Phase::next)
    }

    fn past_return(mut phase: Phase) -> Phase {
        phase.trial_mut().unwrap().past_return = Some("runbook:migrate".parse().unwrap());
        phase
    }

    #[test]
    fn every_phase_answers_every_event_as_the_table_says() {
        let events = [
            Event::Observed,
            enforced("same"),
            enforced("other"),
            Event::Passed,
            Event::Undecided,
            failed(),
            Event::Reprieved,
        ];
        let (trial, retry) =
            (after([enforced("same")]), after([enforced("same"), failed(), enforced("same")]));
        #[rustfmt::skip]
        let table = [
            // from                                     observed     | same     | other    | passed      | undecided   | failed      | reprieved
            (Phase::Empty,                              "report-only | on trial | on trial | empty       | empty       | empty       | empty"),
            (after([Event::Observed]),                  "report-only | on trial | on trial | report-only | report-only | report-only | report-only"),
            (trial.clone(),                             "report-only | on trial | on trial | good        | on trial    | rolled back | on trial"),
            (past_return(trial.clone()),                "report-only | on trial | on trial | good        | on trial    | stuck       | on trial"),
            (trial.clone().next(Event::Passed),         "report-only | on trial | on trial | good        | good        | good        | good"),
            (trial.clone().next(failed()),              "report-only | retrying | on trial | rolled back | rolled back | rolled back | rolled back"),
            (retry.clone(),                             "report-only | retrying | on trial | good        | retrying    | rolled back | retrying"),
            (past_return(retry.clone()),                "report-only | retrying | on trial | good        | retrying    | stuck       | retrying"),
            (past_return(trial).next(failed()),         "report-only | on trial | on trial | good        | on trial    | stuck       | stuck"),
            (past_return(retry).next(failed()),         "report-only | retrying | on trial | good        | retrying    | stuck       | stuck"),
        ];
        for (phase, row) in table {
            let next = events.clone().map(|event| phase.clone().next(event).name());
            assert_eq!(next[..], row.split('|').map(str::trim).collect::<Vec<_>>(), "from {phase:?}");
        }
    }

    #[test]
    fn retries_are_counted_for_one_state_and_start_anew_for_another() {
        let retries = |phase: &Phase| phase.clone().into_parts().1.map(|rejection| rejection.retries);
        let twice =
            after([enforced("same"), failed(), enforced("same"), failed(), enforced("same"), failed()]);
        assert_eq!(retries(&twice), Some(2));
        assert_eq!(retries(&twice.next(enforced("other")).next(failed())), Some(0));
    }

    #[test]
    fn a_one_way_step_still_counts_under_the_next_commit() {
        let stuck = past_return(after([enforced("same")])).next(failed());
        assert_eq!(stuck.next(enforced("other")).next(failed()).name(), "stuck");
    }

    #[test]
    fn a_reprieve_gives_the_tries_back_only_to_a_state_that_had_lost_the_link() {
        let retries = |cut_off| {
            let failed = || Event::Failed(Failure { cut_off, ..failure() });
            let events = [enforced("same"), failed(), enforced("same"), failed(), Event::Reprieved];
            after(events).into_parts().1.unwrap().retries
        };
        assert_eq!([true, false].map(retries), [0, 1]);
    }
}
