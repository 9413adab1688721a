//! A simulated device: its image, what its services do, and whether it has a link.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use crate::host::{init::Operation, uptime};

/// It reads [`CONFIG`] when it starts, and exits if that has [`POISON`] in it.
pub const WEB: &str = "web";
pub const CONFIG: &str = "etc/web/config";
pub const POISON: &str = "poison";
/// While any service runs on a configuration with this in it, the repo is out of reach.
pub const FIREWALL: &str = "firewall";
/// A file that nothing reads.
pub const TAKEN: &str = "etc/taken";
pub const ORIGINAL: &str = "the device's own";
pub const WIFI: &str = "etc/wifi.conf";
pub const AGENT: &str = "trimtab-agent";

/// The device's own services, each with the file that it reads when it starts. All but [`WEB`] start at boot.
const SERVICES: [(&str, &str); 5] = [
    (WEB, CONFIG),
    ("net", "etc/net.conf"),
    ("filter", "etc/filter.conf"),
    ("wifi", WIFI),
    (AGENT, "etc/trimtab/agent.toml"),
];
/// The link needs these two as they are, all the time.
const LIVE: [(&str, &str); 2] =
    [("etc/resolv.conf", "nameserver"), ("proc/sys/net/ipv4/ip_default_ttl", "64\n")];
const PROGRAM: (&str, &str) = ("usr/bin/trimtab-agent", "program");
/// The files that the device has before any commit, beside its units and [`WIFI`].
pub const IMAGE: [(&str, &str); 7] = [
    (TAKEN, ORIGINAL),
    ("etc/net.conf", "up"),
    ("etc/filter.conf", "open"),
    ("etc/trimtab/agent.toml", "settings"),
    LIVE[0],
    LIVE[1],
    PROGRAM,
];

#[derive(Default)]
pub struct Service {
    pub is_enabled: bool,
    pub is_masked: bool,
    /// The unit file, as of the last daemon-reload.
    pub loaded: Option<String>,
    /// What it has read at its start, while it runs: its configuration, or else its unit file.
    pub running_on: Option<String>,
    pub has_failed: bool,
    pub starts: u32,
    pub changed_at: Duration,
}

#[derive(Default)]
pub struct Machine {
    root: PathBuf,
    pub services: BTreeMap<String, Service>,
    /// Of 100 operations, how many fail.
    pub failing: u64,
    pub is_hung: bool,
    pub is_going_down: bool,
    /// The network is down, through no fault of the device.
    pub is_offline: bool,
    /// The passwords that the access point takes.
    pub accepted: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Machine>>);

impl Shared {
    pub fn get(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }
}

pub fn password(number: u64) -> String {
    format!("word-{number}")
}

impl Service {
    pub fn is_broken(&self) -> bool {
        self.loaded.as_ref().is_some_and(|unit| !unit.contains("ExecStart="))
    }
}

impl Machine {
    pub fn install(root: PathBuf) -> Shared {
        let write = |path: &str, text: &str| {
            fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
            fs::write(root.join(path), text).unwrap();
        };
        IMAGE.iter().for_each(|(path, text)| write(path, text));
        write(WIFI, &password(0));
        SERVICES
            .iter()
            .for_each(|(name, _)| write(&format!("usr/lib/systemd/system/{name}.service"), "ExecStart="));
        let mut machine = Self { root, accepted: [password(0)].into(), ..Self::default() };
        SERVICES.iter().for_each(|(name, _)| machine.service(name).is_enabled = *name != WEB);
        machine.boot();
        Shared(Arc::new(Mutex::new(machine)))
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    pub fn unit_file(&self, name: &str) -> Option<String> {
        ["etc", "usr/lib"].iter().find_map(|top| self.read(&format!("{top}/systemd/system/{name}.service")))
    }

    /// A unit file is read at its first use, and then only at a daemon-reload.
    pub fn service(&mut self, name: &str) -> &mut Service {
        let is_loaded = self.services.get(name).is_some_and(|service| service.loaded.is_some());
        let unit = if is_loaded { None } else { self.unit_file(name) };
        let service = self.services.entry(name.into()).or_default();
        service.loaded = service.loaded.take().or(unit);
        service
    }

    pub fn end(&mut self, name: &str, has_failed: bool) {
        let service = self.service(name);
        if service.running_on.take().is_some() || !has_failed {
            (service.has_failed, service.changed_at) = (has_failed, uptime());
        }
    }

    /// As `Restart=always` does.
    pub fn restart_if_running(&mut self, name: &str) {
        if self.service(name).running_on.is_some() {
            self.end(name, true);
            let _ = self.operate(name, &Operation::Restart);
        }
    }

    pub fn boot(&mut self) {
        self.is_going_down = false;
        for name in self.services.keys().cloned().collect::<Vec<_>>() {
            self.end(&name, false);
            self.service(&name).loaded = None;
            if self.service(&name).is_enabled {
                let _ = self.operate(&name, &Operation::Restart);
            }
        }
    }

    pub fn operate(&mut self, name: &str, operation: &Operation) -> Result<(), String> {
        let config = SERVICES.iter().find(|(own, _)| *own == name);
        let config = config.map(|(_, path)| self.read(path).unwrap_or_default());
        let service = self.service(name);
        match operation {
            Operation::DaemonReload => self.services.values_mut().for_each(|service| service.loaded = None),
            Operation::Mask | Operation::Unmask => service.is_masked = *operation == Operation::Mask,
            Operation::Enable | Operation::Disable => service.is_enabled = *operation == Operation::Enable,
            Operation::Start(_) if service.running_on.is_some() => {}
            Operation::Start(_) | Operation::Restart | Operation::Reload => {
                let unit = service.loaded.clone().filter(|_| !service.is_masked && !service.is_broken());
                let read =
                    unit.map(|unit| config.unwrap_or(unit)).ok_or("it is masked, broken or missing")?;
                (service.has_failed, service.changed_at) = (read.contains(POISON), uptime());
                (service.running_on, service.starts) =
                    ((!service.has_failed).then_some(read), service.starts + 1);
            }
            Operation::Stop | Operation::Kill => self.end(name, false),
        }
        Ok(())
    }

    fn running_on(&self, name: &str) -> Option<&str> {
        self.services.get(name)?.running_on.as_deref()
    }

    /// Of a running service whose command has `word` and then a number in it: that number, and when it started.
    pub fn running(&self, word: &str) -> Option<(u64, Duration)> {
        self.services.values().find_map(|service| {
            let (_, rest) = service.running_on.as_ref()?.split_once(word)?;
            Some((rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?, service.changed_at))
        })
    }

    /// Why the repo is out of reach, if it is.
    pub fn link_fault(&self) -> Option<&'static str> {
        let is_blocking = |name: &String| self.running_on(name).is_some_and(|read| read.contains(FIREWALL));
        match () {
            () if self.is_offline => Some("an outage"),
            () if !self.running_on("net").is_some_and(|config| config.starts_with("up")) => Some("net"),
            () if !self.running_on("wifi").is_some_and(|word| self.accepted.contains(word)) => Some("wifi"),
            () if self.services.keys().any(is_blocking) => Some(FIREWALL),
            () => LIVE
                .iter()
                .find(|(path, text)| self.read(path).as_deref() != Some(text))
                .map(|(path, _)| *path),
        }
    }

    pub fn can_run_agent(&self) -> bool {
        self.running_on(AGENT) == Some("settings") && self.read(PROGRAM.0).as_deref() == Some(PROGRAM.1)
    }
}
