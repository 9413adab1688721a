//! The Trimtab status server. It follows the repo as a device does, takes signed reports, and shows
//! them. It can author no state.

mod api;
mod app;
mod auth;
mod cli;
mod dashboard;
mod database;
pub mod device;
mod follow;
mod ingest;
mod nonce;

pub use cli::main;
