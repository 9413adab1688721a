//! What the agent, the server and the CLI say to each other, and the values that those messages are made of.
//!
//! Old agents stay in the field for years. So a field may be added with a default, and none is renamed or removed.
//! This crate knows nothing of the fleet format, and names no kind of resource.

pub mod api;
pub mod channel;
pub mod digest;
pub mod frame;
pub mod gap;
pub mod report;
pub mod rollout;
pub mod secrets;
pub mod status;
pub mod text;
pub mod vitals;

pub use digest::Digest;
