//! The Trimtab agent. Each module uses only those below it in this list.
//!
//! ```text
//! pull → verify → admit → render → deployment ─► for each resource: observe → plan → gate → apply ─► report
//! ```

#[cfg(test)]
mod simulation;

mod cli;

mod daemon;

mod self_update;

mod remote;

mod cycle;

mod pull;

mod report;

mod deployment;

mod resource;

mod engine;

mod watch;

mod config;

mod identity;

mod state;

mod host;

pub use cli::{command_line, main, provision::Provision, tryout::TryOptions};
pub use config::{schema as config_schema, vet_packaged as vet_agent_toml};
pub use host::{
    archive::{decompressed, extract_program},
    download::{download, download_new, patch},
};
