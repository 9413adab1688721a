//! What work beside the loop knows of the device.

use std::{ffi::OsString, path::PathBuf};

use trimtab_fleet::{secrets::Concealed, spec::artifact::Arch};
use trimtab_sys::web;

use super::{download::Downloads, root::Root};

#[derive(Clone)]
pub struct Machine {
    pub root: Root,
    pub state_dir: PathBuf,
    /// Whether systemd is the init system, and can give a program a scope of its own.
    pub systemd: bool,
    pub downloads: Downloads,
    pub network: Network,
}

/// How the device reaches other hosts.
#[derive(Clone, Debug)]
pub struct Network {
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<Concealed<String>>,
}

impl Network {
    /// Reads `ca_file` now, so that a replaced one needs no restart.
    pub fn options(&self) -> Result<web::Options, String> {
        Ok(web::Options {
            ca: self.ca_file.as_deref().map(web::read_ca).transpose()?.unwrap_or_default(),
            proxy: self.proxy.clone(),
        })
    }
}

impl Machine {
    /// The variables that send another program's downloads the agent's own way.
    pub fn proxies(&self) -> Vec<(&'static str, OsString)> {
        let own = self.network.proxy.as_ref().map(|proxy| OsString::from(proxy.expose()));
        let value = |name: &str| {
            let inherited = || std::env::var_os(name).or_else(|| std::env::var_os(name.to_uppercase()));
            own.clone().filter(|_| name != "no_proxy").or_else(inherited)
        };
        ["http_proxy", "https_proxy", "no_proxy"]
            .into_iter()
            .filter_map(|name| Some((name, value(name)?)))
            .collect()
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
