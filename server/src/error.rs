//! Why a request was not carried out. Code decides on the variant, and the text is only for the sender.

use crate::store;

pub const REPO_UNREAD: &str = "the server has not read the repo yet: see its log";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    /// The request makes sense, but not as things stand.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    OverLimit(String),
    #[error("{0}")]
    Unavailable(String),
    /// The cause goes to the log, and not to the sender.
    #[error("{}", store::damage().unwrap_or("the server's database fails: see its log"))]
    Store(#[from] store::Error),
}
