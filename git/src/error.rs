//! Why a pull gave no new state.

use trimtab_fleet::{Problem, status::Source, text::clipped, trust::Refusal};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PullError {
    /// The network, the host or the local disk failed. The same pull may work later.
    #[error("{0}")]
    Unreachable(String),
    /// The host turned the credentials down. Asking again soon only gets a device banned.
    #[error("{0}")]
    Rejected(String),
    /// The tip fails the trust rules or is past a limit.
    #[error("{0}")]
    Refused(String),
    /// The tip is refused for lying behind what was already verified.
    #[error("{0}")]
    Older(String),
    /// The tip is properly signed, but cannot be read.
    #[error("{0}")]
    Invalid(String),
}

impl PullError {
    pub fn source_status(&self) -> Source {
        match self {
            Self::Unreachable(_) | Self::Rejected(_) => Source::Unreachable,
            Self::Refused(_) | Self::Older(_) => Source::Refused,
            Self::Invalid(_) => Source::Invalid,
        }
    }

    /// Whether only a new tip can change the outcome.
    pub fn is_verdict(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Older(_) | Self::Invalid(_))
    }

    pub(crate) fn reword(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::Unreachable(message) => Self::Unreachable(reword(message)),
            Self::Rejected(message) => Self::Rejected(reword(message)),
            Self::Refused(message) => Self::Refused(reword(message)),
            Self::Older(message) => Self::Older(reword(message)),
            Self::Invalid(message) => Self::Invalid(reword(message)),
        }
    }

    pub fn disk(path: &std::path::Path, error: impl std::fmt::Display) -> Self {
        Self::Unreachable(format!("cannot write to {} ({error}): check the disk", path.display()))
    }
}

impl From<Refusal> for PullError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Untrusted(message) => Self::Refused(message),
            Refusal::Older(message) => Self::Older(message),
        }
    }
}

impl From<Problem> for PullError {
    fn from(problem: Problem) -> Self {
        Self::Invalid(problem.to_string())
    }
}

pub(crate) fn unreadable(error: git2::Error) -> PullError {
    damaged(error.message())
}

pub(crate) fn damaged(cause: &str) -> PullError {
    PullError::Unreachable(format!(
        "a Git object is missing or damaged ({}): run `git fsck` on the repo",
        clipped(cause, 200)
    ))
}

pub(crate) fn too_large(path: &str, limit: String) -> PullError {
    PullError::Refused(format!(
        "{} takes the repo over its limit of {limit}: remove it, or make it smaller",
        clipped(path, 120)
    ))
}
