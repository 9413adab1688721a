//! What needs root. Whatever changes a system runs in a disposable Debian host with a real systemd.
//! Run them with `cargo test --test root -- --ignored`.

mod adoption;
mod arm;
mod card;
mod conformance;
mod containers;
mod disks;
mod guard;
mod lifeline;
mod main_job;
mod packages;
mod power;
mod reboots;
mod rescue;
mod retention;
mod slow_systemd;
mod stability;
mod sysctl;
mod transports;
mod tutorial;
mod units;
