//! A simulated systemd. Its operations take time and may fail, and sometimes it does not answer.

use std::{collections::BTreeMap, sync::Mutex};

use trimtab_fleet::spec::service::Definition;

use super::{
    machine::{Service, Shared},
    runs::roll,
};
use crate::host::{
    Interests,
    init::{
        Answer, Init, LogTail, Operation,
        unit::{Load, Run, Unit},
    },
    task::{Applied, Executor},
    uptime,
};

fn unit(service: &Service) -> Unit {
    let load = match (service.is_masked, &service.loaded) {
        (true, _) => Load::Masked,
        (false, Some(_)) if service.is_broken() => Load::Broken,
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
        let unit = unit(machine.service(service));
        last.insert(service.into(), unit.clone());
        Ok(Answer::Current(unit))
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
        let machine = self.machine.clone();
        self.executor.act(async move {
            machine.get().is_going_down = true;
            Ok(())
        })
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
