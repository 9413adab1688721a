//! The Trimtab status server. It follows the repo as a device does, takes signed reports, shows
//! them, and says which commit is open to which wave. It can author no state.

mod adviser;
mod alerts;
mod api;
mod app;
pub mod approval;
mod auth;
mod bell;
mod cause;
mod cli;
mod dashboard;
mod database;
pub mod device;
mod director;
mod export;
mod filter;
mod follow;
pub mod gap;
mod glance;
mod hook;
mod intake;
mod limits;
mod listener;
mod metrics;
mod mirror;
mod nonce;
pub mod pending;
mod replica;
pub mod rollout;
mod roster;
mod routes;
mod tls;
mod tokens;
mod upkeep;

pub use cli::{command_line, main};
