//! Which commit is open to which wave. Outside the crate, this is the JSON of `/api/v1/rollout`.

pub(crate) mod controller;
pub(crate) mod progress;
pub(crate) mod steering;

pub use trimtab_protocol::api::{Note, RolloutStatus as Status, Wave};
