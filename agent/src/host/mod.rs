//! Everything that touches the machine.

pub mod accounts;
mod addresses;
pub mod allowance;
pub mod archive;
pub mod capture;
pub mod child;
pub mod clock;
pub mod containers;
pub mod data;
pub mod download;
pub mod entry;
pub mod facts;
mod guard;
pub mod hashes;
pub mod init;
mod machine;
pub mod mounts;
pub mod notify;
pub mod os;
pub mod packages;
pub mod program;
pub mod random;
pub mod room;
pub mod root;
#[cfg(test)]
pub mod simulated;
pub mod task;
pub mod traffic;
pub mod vitals;
mod zstd;

use std::{collections::BTreeSet, fs, io, path::PathBuf};

use rustix::process::Pid;
use trimtab_fleet::means::{Mean, Means, Needed, Role};

#[cfg(test)]
pub use self::simulated::fault_point;
pub use self::{
    clock::{boot_id, uptime},
    machine::{Machine, Network},
};
use self::{init::Init, root::Root, task::Executor};

pub const RESTART_LOCK: &str = "/run/lock/trimtab.lock";

/// The device, as the loop's own thread sees it.
pub struct Host {
    pub root: Root,
    pub machine: Machine,
    pub init: Box<dyn Init>,
    /// `None` under a `root`, and where there is none that the agent knows.
    pub packages: Option<packages::Manager>,
    pub executor: Executor,
    pub boot: String,
    pub vitals: vitals::Sampler,
    /// What the agent needs in order to run and to pull.
    means: Means,
}

/// What a pass wants to hear about, so that drift is found before the next regular pass.
#[derive(Debug, Default)]
pub struct Interests {
    /// As any program would name them.
    pub paths: Vec<PathBuf>,
    pub units: BTreeSet<String>,
    pub processes: Vec<Pid>,
}

impl Host {
    pub fn new(machine: Machine, init: Box<dyn Init>, executor: Executor, means: Vec<Mean>) -> Self {
        let (root, boot) = (machine.root.clone(), boot_id());
        let packages = packages::Manager::detect().filter(|_| root.prefix().is_none());
        Self {
            root,
            machine,
            init,
            packages,
            executor,
            boot,
            vitals: Default::default(),
            means: Means(means),
        }
    }

    /// Why an agent in the other slot would lack its identity, its trust or its settings. Without `with_files`,
    /// the files that agent.toml names do not count.
    pub fn lack_in_other_slot(&self, with_files: bool) -> Option<String> {
        let mounts = os::shared_mounts();
        self.means.0.iter().find_map(|mean| {
            let Mean::Path(Needed { path, role, link: None }) = mean else { return None };
            let is_needed =
                matches!(role, Role::AgentToml(_) | Role::StateDir) || (with_files && matches!(role, Role::Named(_)));
            (is_needed && !os::is_shared(path, &mounts)).then(|| {
                format!("{path} is on the root file system, which an OS image replaces: put it on the data partition")
            })
        })
    }

    /// Whether an application holds the lock that puts off restarts and reboots.
    pub fn is_locked(&self) -> bool {
        let file = self.root.entry(RESTART_LOCK).and_then(|entry| entry.reader());
        file.is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
    }
}

/// Marks a write to the disk. Here the simulation lets the write fail, or ends the agent.
#[cfg(not(test))]
pub fn fault_point() -> io::Result<()> {
    Ok(())
}

/// `None` only if the thing does not exist. Every other failure stays one.
pub fn if_exists<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

/// The entries of a folder. One that does not exist has none.
pub fn list(folder: &std::path::Path) -> io::Result<Vec<fs::DirEntry>> {
    if_exists(fs::read_dir(folder))?.into_iter().flatten().collect()
}

pub fn explain(path: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::ReadOnlyFilesystem => {
            format!("{path} is on a read-only file system: remount it, or check the card")
        }
        io::ErrorKind::StorageFull => format!("the disk is too full for {path}: free some space"),
        io::ErrorKind::PermissionDenied => {
            format!("the agent may not use {path}: run it as root, and check for `chattr +i`")
        }
        io::ErrorKind::ResourceBusy => {
            format!("{path} is a mount point, and cannot be replaced: manage the file that is mounted there")
        }
        _ => format!("{path}: {error}"),
    }
}
