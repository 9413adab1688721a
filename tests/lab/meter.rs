//! What a process has used, for the benchmarks.

use std::{
    fs,
    mem::MaybeUninit,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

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

    pub fn of_this_process() -> Self {
        Self("/proc/self".into())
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

    /// Its resident memory, in words.
    pub fn memory(&self) -> String {
        let [all, anonymous, peak] = ["VmRSS", "RssAnon", "VmHWM"].map(|name| self.mebibytes(name));
        format!("RSS {all:.2} MiB, of which {anonymous:.2} anonymous; peak {peak:.2}")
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

/// Counts how often any process opens a file.
pub struct Opens(OwnedFd, usize);

impl Opens {
    pub fn of(file: &Path) -> Self {
        let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        // Without the closes in between, the kernel would take a row of opens for one.
        inotify::add_watch(&watch, file, WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE).unwrap();
        Self(watch, 0)
    }

    /// A running agent reads its keys after each pass, to see whether they have been replaced.
    pub fn of_passes(lab: &Lab, device: &str) -> Self {
        Self::of(&lab.folder.join(device).join("state/identity.json"))
    }

    pub fn count(&mut self) -> usize {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(event) = reader.next() {
            self.1 += usize::from(event.events().contains(ReadFlags::OPEN));
        }
        self.1
    }

    /// Returns the count, once that is at least `wanted`.
    pub fn wait_for(&mut self, wanted: usize) -> usize {
        while self.count() < wanted {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        self.1
    }
}

impl Lab {
    /// Both ways, with the headers of TCP, IP and Ethernet. A test host has only loopback.
    pub fn bytes_at_interface(&self) -> f64 {
        self.sh("awk '$1 == \"lo:\" { print $2 + 14 * $3 }' /proc/net/dev").parse().unwrap()
    }
}
