//! What a process has used, for the benchmarks.

use std::{fs, path::PathBuf};

use crate::{Lab, Process};

/// A process's folder in /proc.
pub struct Meter(PathBuf);

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Meter {
    pub fn of(process: &Process) -> Self {
        Self(format!("/proc/{}", process.id()).into())
    }

    /// Of a unit's main process, in a test host.
    pub fn of_unit(lab: &Lab, unit: &str) -> Self {
        Self(lab.folder.with_file_name("proc").join(lab.sh(&format!("systemctl show -P MainPID {unit}"))))
    }

    /// The number after `name` in one of its files, such as `status` or `io`.
    pub fn read(&self, file: &str, name: &str) -> f64 {
        let text = fs::read_to_string(self.0.join(file)).unwrap();
        text.lines()
            .find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse().ok())
            .unwrap()
    }

    /// Of `VmRSS`, `VmHWM` or `RssAnon`.
    pub fn mebibytes(&self, name: &str) -> f64 {
        self.read("status", name) / 1024.0
    }

    /// In seconds, with the children that have ended.
    pub fn cpu(&self) -> f64 {
        let stat = fs::read_to_string(self.0.join("stat")).unwrap();
        let ticks: f64 = stat
            .rsplit(')')
            .next()
            .unwrap()
            .split_whitespace()
            .skip(11)
            .take(4)
            .map(|ticks| ticks.parse::<f64>().unwrap())
            .sum();
        ticks / rustix::param::clock_ticks_per_second() as f64
    }
}

impl Lab {
    /// Both ways, with the headers of TCP, IP and Ethernet. A test host has only loopback.
    pub fn bytes_at_interface(&self) -> f64 {
        self.sh("awk '$1 == \"lo:\" { print $2 + 14 * $3 }' /proc/net/dev").parse().unwrap()
    }
}
