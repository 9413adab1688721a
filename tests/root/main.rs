//! What needs root: each test boots a disposable Debian host with a real systemd.
//! Run them with `cargo test --test root -- --ignored`.

mod arm;
mod disks;
mod hosting;
mod main_job;
mod transports;
mod units;
