//! What needs root. Whatever changes a system runs in a disposable Debian host with a real systemd.
//! Run them with `cargo test --test root -- --ignored`.

mod arm;
mod disks;
mod hosting;
mod main_job;
mod power;
mod transports;
mod units;
