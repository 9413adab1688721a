//! The Trimtab agent.
//!
//! ```text
//! pull → verify → admit → render ─┐   latest value only
//!   for each resource:            └─► observe → plan → hold? → act → observe,  then prune ─► report
//! ```

mod apply;
mod cli;
mod command;
mod config;
mod course;
mod errands;
mod hints;
mod history;
mod host;
mod identity;
mod kind;
mod last_words;
mod prober;
mod pull;
mod reconcile;
mod reporter;
mod steward;
mod store;
mod update;
mod verb;

pub use cli::{command_line, main};
pub use command::provision::Provision;
pub use config::schema as config_schema;
pub use host::download::download;
