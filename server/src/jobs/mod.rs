//! What the server does by itself. Each job is a loop on a thread of its own, where it may block.

pub mod adviser;
pub mod alerts;
pub mod bridge;
pub mod census;
mod failure_log;
pub mod maintenance;
pub mod replication;
pub mod review;
pub mod watch;
