//! Everything that touches the machine.

pub mod accounts;
pub mod archive;
pub mod builtin;
pub mod bus;
pub mod child;
pub mod clock;
pub mod compose;
pub mod container;
pub mod custom;
pub mod download;
pub mod engine;
pub mod entry;
pub mod facts;
mod machine;
pub mod notify;
pub mod packages;
pub mod program;
pub mod release;
pub mod room;
pub mod root;
pub mod systemd;
pub mod traffic;
pub mod unit;
pub mod users;
mod zstd;

use std::{fs, io, path::PathBuf, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use tempfile::TempDir;
use tokio::runtime::Handle;

pub use self::machine::Machine;
use self::{builtin::Builtin, root::Root, systemd::Systemd};
use crate::config::Config;

pub const APP_LOCK: &str = "/run/lock/trimtab.lock";

pub struct Host {
    pub root: Root,
    pub machine: Machine,
    /// `None` under a `root`, and where there is none that the agent knows.
    pub packages: Option<packages::Manager>,
    pub runtime: Handle,
    /// When the agent asked for a reboot.
    pub going_down: Option<Duration>,
    pub init: Init,
    pub boot: String,
    lifelines: Vec<PathBuf>,
    scratch: Option<TempDir>,
}

pub enum Init {
    Systemd(Systemd),
    Builtin(Builtin),
}

impl Host {
    pub fn new(config: &Config, runtime: &Handle) -> Self {
        let (root, boot) = (Root::new(&config.root), boot_id());
        let init = if config.systemd {
            Init::Systemd(Systemd::new(runtime.clone()))
        } else {
            Init::Builtin(Builtin::new(config.state_dir.join("services"), root.clone(), boot.clone()))
        };
        let packages = packages::Manager::detect().filter(|_| root.prefix().is_none());
        let (machine, runtime) = (Machine::new(config), runtime.clone());
        Self {
            root,
            machine,
            packages,
            runtime,
            going_down: None,
            init,
            boot,
            lifelines: config.lifelines(),
            scratch: None,
        }
    }

    /// A temporary folder, for what a dry run must write.
    pub fn scratch(&mut self) -> Result<PathBuf, String> {
        let folder = self.scratch.take().map_or_else(tempfile::tempdir, Ok);
        Ok(self.scratch.insert(folder.map_err(|error| explain("a temporary folder", &error))?).path().into())
    }

    /// Whether an application holds the lock that puts off restarts and reboots.
    pub fn is_locked(&self) -> bool {
        let file = self.root.entry(APP_LOCK).and_then(|entry| entry.reader());
        file.is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
    }

    /// Whether the agent itself needs the managed `path`. Pruning that would take a site visit to undo.
    pub fn is_lifeline(&self, path: &str) -> bool {
        let real = fs::canonicalize(self.root.outside(path)).ok();
        real.is_some() && self.lifelines.iter().any(|lifeline| fs::canonicalize(lifeline).ok() == real)
    }
}

pub fn boot_id() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

/// Time since boot, by which the agent measures every wait.
pub fn uptime() -> Duration {
    clock(ClockId::Boottime)
}

fn clock(id: ClockId) -> Duration {
    clock_gettime(id).try_into().unwrap_or_default()
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the kernel gives random bytes");
    bytes
}

/// From 0 to 1.
pub fn chance() -> f64 {
    f64::from(u16::from_le_bytes(random())) / f64::from(u16::MAX)
}

/// `period`, give or take a tenth, so that devices that start together drift apart.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(0.9 + 0.2 * chance())
}

/// Does file work that takes long on a thread of its own.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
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
