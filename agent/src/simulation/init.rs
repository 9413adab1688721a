//! A simulated systemd. Its operations take time and may fail, and sometimes it does not answer.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use trimtab_fleet::spec::service::Definition;

use super::roll;
use crate::host::{
    Interests,
    init::{
        Answer, Init, LogTail, Operation,
        unit::{Load, Run, Unit},
    },
    task::{Applied, Executor},
    uptime,
};

/// The device's own unit, which reads [`CONFIG`] when it starts and exits if that has [`POISON`] in it.
pub const WEB: &str = "web";
pub const CONFIG: &str = "etc/web/config";
pub const POISON: &str = "poison";

#[derive(Default)]
pub struct Service {
    pub is_enabled: bool,
    pub is_masked: bool,
    /// The unit file, as of the last daemon-reload.
    loaded: Option<String>,
    /// What it has read at its start, while it runs.
    pub running_on: Option<String>,
    has_failed: bool,
    starts: u32,
    changed_at: Duration,
}

#[derive(Default)]
pub struct Machine {
    pub root: PathBuf,
    pub services: BTreeMap<String, Service>,
    /// Of 100 operations, how many fail.
    pub failing: u64,
    pub is_hung: bool,
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Machine>>);

impl Shared {
    pub fn get(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }
}

impl Machine {
    /// What the service would read if it started now. `None` if there is no such unit.
    pub fn on_disk(&self, name: &str) -> Option<String> {
        match name {
            WEB => Some(fs::read_to_string(self.root.join(CONFIG)).unwrap_or_default()),
            _ => fs::read_to_string(self.root.join(format!("etc/systemd/system/{name}.service"))).ok(),
        }
    }

    /// A unit file is read at its first use, and then only at a daemon-reload.
    pub fn service(&mut self, name: &str) -> &mut Service {
        let (on_disk, service) = (self.on_disk(name), self.services.entry(name.into()).or_default());
        if name == WEB || service.loaded.is_none() {
            service.loaded = on_disk;
        }
        service
    }

    pub fn end(&mut self, name: &str, has_failed: bool) {
        let service = self.service(name);
        if service.running_on.take().is_some() || !has_failed {
            (service.has_failed, service.changed_at) = (has_failed, uptime());
        }
    }

    pub fn boot(&mut self) {
        for name in self.services.keys().cloned().collect::<Vec<_>>() {
            self.end(&name, false);
            self.service(&name).loaded = None;
            if self.service(&name).is_enabled {
                let _ = self.operate(&name, &Operation::Restart);
            }
        }
    }

    fn operate(&mut self, name: &str, operation: &Operation) -> Result<(), String> {
        let service = self.service(name);
        match operation {
            Operation::DaemonReload => self.services.values_mut().for_each(|service| service.loaded = None),
            Operation::Mask | Operation::Unmask => service.is_masked = *operation == Operation::Mask,
            Operation::Enable | Operation::Disable => service.is_enabled = *operation == Operation::Enable,
            Operation::Start(_) if service.running_on.is_some() => {}
            Operation::Start(_) | Operation::Restart | Operation::Reload => {
                let read =
                    service.loaded.clone().filter(|_| !service.is_masked).ok_or("it is masked or missing")?;
                (service.has_failed, service.changed_at) = (read.contains(POISON), uptime());
                (service.running_on, service.starts) =
                    ((!service.has_failed).then_some(read), service.starts + 1);
            }
            Operation::Stop | Operation::Kill => self.end(name, false),
        }
        Ok(())
    }

    fn unit(&mut self, name: &str) -> Unit {
        let service = self.service(name);
        let load = match (service.is_masked, &service.loaded) {
            (true, _) => Load::Masked,
            (false, Some(_)) => Load::Loaded,
            (false, None) => Load::Missing,
        };
        let run = match (&service.running_on, service.has_failed) {
            (Some(_), _) => Run::Running,
            (None, true) => Run::Failed("exited with status 1".into()),
            (None, false) => Run::Stopped,
        };
        Unit {
            enabled: service.loaded.as_ref().map(|_| service.is_enabled),
            invocation: service.running_on.as_ref().map(|_| service.starts.to_string()),
            since: uptime().saturating_sub(service.changed_at),
            ..Unit::new(load, run)
        }
    }
}

/// One engine's view of the machine.
pub struct Simulated {
    pub machine: Shared,
    pub executor: Executor,
    pub last: Mutex<BTreeMap<String, Unit>>,
}

impl Init for Simulated {
    fn has_unit_files(&self) -> bool {
        true
    }

    fn observe(&self, service: &str, _: Option<&Definition>) -> Result<Answer, String> {
        let (mut machine, mut last) = (self.machine.get(), self.last.lock().unwrap());
        if machine.is_hung {
            return Ok(last.get(service).cloned().map_or(Answer::Pending, Answer::Old));
        }
        last.insert(service.into(), machine.unit(service));
        Ok(Answer::Current(machine.unit(service)))
    }

    fn apply(&self, service: &str, _: &Unit, operation: &Operation) -> Result<Applied, String> {
        assert!(
            !self.machine.get().is_hung || *operation == Operation::DaemonReload,
            "the agent acts on an old answer"
        );
        self.last.lock().unwrap().remove(service);
        let (machine, service, operation) = (self.machine.clone(), service.to_owned(), operation.clone());
        Ok(self.executor.act(async move {
            let mut machine = machine.get();
            if roll(100) < machine.failing {
                Err("it failed".into())
            } else {
                machine.operate(&service, &operation)
            }
        }))
    }

    fn reboot(&self) -> Applied {
        panic!("no commit of the simulation calls for a reboot")
    }

    fn watch(&self, _: &str, _: &mut Interests) {}

    fn log_location(&self, _: &str) -> String {
        "its log".into()
    }

    fn log_tail(&self, _: &str) -> LogTail {
        LogTail::Read(String::new())
    }

    fn forget(&self, _: &str) {}
}
