//! What each subcommand does.

pub mod adopt;
pub mod once;
pub mod pause;
mod polling;
pub mod provision;
pub mod run;
pub mod socket;

use std::sync::OnceLock;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// One worker is enough for reports, probes and the waits of a pull. It is never shut down, since
/// the process may end in the middle of a pull.
fn runtime() -> Result<Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .context("cannot start a thread")?;
    Ok(RUNTIME.get_or_init(|| runtime).handle().clone())
}
