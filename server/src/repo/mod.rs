//! The fleet's repo: pulling it as a device does, and keeping a copy for the devices.

mod fallback;
mod follower;
mod mirror;
mod plan;

pub use self::{follower::RepoFollower, mirror::Mirror};
