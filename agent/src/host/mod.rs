//! Everything that touches the machine.

pub mod accounts;
pub mod builtin;
pub mod child;
pub mod entry;
pub mod root;
pub mod systemd;
pub mod trial;
pub mod unit;

use std::{fs, path::PathBuf, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;

use self::{builtin::Builtin, root::Root, systemd::Systemd};
use crate::config::Config;

pub struct Host {
    pub root: Root,
    pub init: Init,
    pub boot: String,
    lifelines: Vec<PathBuf>,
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
        Self { root, init, boot, lifelines: config.lifelines() }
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

/// Time since boot. Nothing in the agent depends on the wall clock.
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

/// `period`, give or take a tenth, so that devices that start together drift apart.
pub fn jittered(period: Duration) -> Duration {
    period.mul_f64(0.9 + 0.2 * f64::from(random::<1>()[0]) / 255.0)
}
