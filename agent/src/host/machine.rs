//! What work beside the loop knows of the device.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use trimtab_fleet::{Digest, spec::artifact::Arch};
use trimtab_git::web;

use super::{download::Downloads, root::Root};
use crate::config::Config;

#[derive(Clone)]
pub struct Machine {
    pub root: Root,
    pub state_dir: PathBuf,
    pub systemd: bool,
    pub downloads: Downloads,
    config: Arc<Config>,
    intact: Arc<Mutex<BTreeMap<String, Digest>>>,
}

impl Machine {
    pub fn new(config: &Config) -> Self {
        Self {
            root: Root::new(&config.root),
            state_dir: config.state_dir.clone(),
            systemd: config.systemd,
            downloads: Downloads(config.state_dir.join("downloads")),
            config: Arc::new(config.clone()),
            intact: Arc::default(),
        }
    }

    pub fn web(&self) -> Result<web::Options, String> {
        self.config.web()
    }

    /// The variables that send another program's downloads the agent's own way.
    pub fn proxies(&self) -> Vec<(&'static str, OsString)> {
        let own = self.web().ok().and_then(|web| web.proxy).map(|proxy| OsString::from(proxy.expose()));
        let value = |name: &str| {
            let inherited = || std::env::var_os(name).or_else(|| std::env::var_os(name.to_uppercase()));
            own.clone().filter(|_| name != "no_proxy").or_else(inherited)
        };
        ["http_proxy", "https_proxy", "no_proxy"]
            .into_iter()
            .filter_map(|name| Some((name, value(name)?)))
            .collect()
    }

    /// By app, what its release's inodes were like when its files were last found intact.
    pub fn intact(&self) -> MutexGuard<'_, BTreeMap<String, Digest>> {
        self.intact.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The agent's own word size counts, since a 64-bit kernel often carries a 32-bit system.
    pub fn arch() -> Arch {
        match std::env::consts::ARCH {
            "arm" if rustix::system::uname().machine().to_bytes().starts_with(b"armv6") => Arch::Armv6,
            "arm" => Arch::Armv7,
            other => other.parse().unwrap_or(Arch::Any),
        }
    }
}
