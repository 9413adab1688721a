//! Pulls a fleet repo and hands out snapshots that have passed the trust rules.
//!
//! A device needs one branch's tip and a proof of its descent, never a clone. So this crate speaks
//! the few requests of Git's wire protocol that give just that, and leaves commits and trees to
//! libgit2. The cache is a folder of packs, with no refs, locks or shallow file to go wrong.
//!
//! Debug events hold only commit ids, numbers and an [`Address`], never a host's own words, which may quote a token.

mod address;
mod budget;
pub mod bundle;
mod cache;
mod compat;
mod error;
mod follower;
mod listing;
pub mod objects;
mod pack;
mod token;
mod transfer;
mod transport;
pub mod wire;

pub use address::Address;
pub use compat::{bounds, record, web};
pub use error::PullError;
pub use follower::{Follower, Position, Reach, Snapshot, check_branch};
pub use token::Token;
pub use transport::{Access, Remote};
