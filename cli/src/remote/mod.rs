//! `trimtab logs`, `tunnel` and `ssh`: reaching one device through the server.

mod channel;
pub mod logs;
pub mod ssh;
pub mod tunnel;
