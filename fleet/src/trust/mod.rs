//! Who may sign for a fleet, and which commit a device may move to. No rule here reads a clock.

mod accept;
mod algorithms;
mod allowed_signers;
mod chain;
mod commit;
mod compat;
mod endorsement;
mod key;
mod policy;
mod signature;
mod webauthn;

pub use self::{
    accept::{Anchor, Floor, Signed, Step, Vouched, judge_ancestor, judge_tip},
    allowed_signers::AllowedSigners,
    chain::{Chain, fleet_id, missing_approval},
    commit::{BRANCH_TRAILER, Commit, FLEET_TRAILER},
    compat::{Endorsement, endorse, endorse_ancestor},
    endorsement::{
        ENDORSEMENT_NAMESPACE, SIGNATURES_SINCE, Tally, endorsement_message, endorsement_statement,
    },
    key::Key,
    policy::{POLICY_NAMESPACE, Policy},
    signature::{Fault, verify},
};

/// Why a commit is not accepted, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Untrusted(String),
    /// It lies behind the floor, as the tip of a mirror that lags does.
    #[error("{0}")]
    Older(String),
}

impl From<crate::Problem> for Refusal {
    fn from(problem: crate::Problem) -> Self {
        Self::Untrusted(problem.to_string())
    }
}
