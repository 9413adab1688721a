//! Which logs and tunnels a commit lets the server ask for. Nothing that the server says is ever taken for a path or a port.

use std::collections::BTreeMap;

use trimtab_fleet::{
    Desired,
    report::{MOST_LOGS, Offers},
    secrets::Keyring,
    spec::{Spec, container::Engine, log::Log, tunnel::Tunnel},
};

use crate::config::Config;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A service or a unit, in systemd's journal.
    Journal(String),
    /// A path below the device's `root`.
    File(String),
    /// The log that the builtin runner keeps for a service.
    Builtin(String),
    Container(String, Option<Engine>),
    Compose(String, Option<Engine>),
    /// The agent's last lines, where no journal has them.
    Memory,
}

#[derive(Default)]
pub struct Access {
    pub logs: BTreeMap<String, Source>,
    pub tunnels: BTreeMap<String, Tunnel>,
    pub keyrings: Vec<Keyring>,
}

impl Access {
    pub fn of(config: &Config, desired: &Desired, keyrings: Vec<Keyring>) -> Self {
        let mut access = Self { keyrings, ..Self::default() };
        let own = config.unit().map_or(Source::Memory, |unit| Source::Journal(unit.into()));
        access.logs.insert("agent".into(), own);
        for resource in &desired.resources {
            let name = || resource.id.name().to_owned();
            let source = match &resource.spec {
                Spec::Service(_) if config.systemd => Source::Journal(name()),
                Spec::Service(_) => Source::Builtin(name()),
                Spec::Container(container) => Source::Container(name(), container.engine),
                Spec::Compose(compose) => Source::Compose(name(), compose.engine),
                Spec::Log(Log::File(path)) => Source::File(path.to_string()),
                Spec::Log(Log::Unit(unit)) if config.systemd => Source::Journal(unit.clone()),
                Spec::Tunnel(tunnel) if config.allows_tunnels => {
                    access.tunnels.insert(name(), tunnel.clone());
                    continue;
                }
                _ => continue,
            };
            access.logs.insert(resource.id.to_string(), source);
        }
        access.logs.retain(|_, _| desired.settings.logs_on_request);
        access
    }

    pub fn offer(&self, offers: &mut Offers) {
        offers.logs = self.logs.keys().take(MOST_LOGS).cloned().collect();
        offers.tunnels =
            self.tunnels.iter().map(|(name, tunnel)| (name.clone(), tunnel.port.get())).collect();
    }
}
