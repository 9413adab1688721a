//! What needs root. Whatever changes a system runs in a disposable Debian host with a real systemd.
//! Run them with `cargo test --test root -- --ignored`.

mod adoption;
mod apt;
mod arm;
mod attributes;
mod calendar;
mod card;
mod compose;
mod conformance;
mod containers;
mod day_two;
mod disks;
mod guard;
mod guides;
mod lifeline;
mod main_job;
mod os;
mod packaged_server;
mod packages;
mod power;
mod reboots;
mod rescue;
mod retention;
mod server_image;
mod slow_systemd;
mod stability;
mod sysctl;
mod system;
mod transports;
mod tutorial;
mod unit_types;
mod units;
mod upgrades;
mod users;
