//! systemd, through `systemctl`. No call waits for a job to finish.

use std::{collections::HashMap, time::Duration};

use rustix::time::ClockId;
use tokio::runtime::Handle;
use trimtab_fleet::spec::service::unit_name;

use super::{
    child, clock,
    unit::{Load, Run, Unit},
};

const TIMEOUT: Duration = Duration::from_secs(60);
const PROPERTIES: &str = "--property=Id,LoadState,ActiveState,SubState,UnitFileState,InvocationID,Job,Type,Result,\
    CanReload,ReloadResult,NeedDaemonReload,ConditionResult,ConditionTimestampMonotonic,ExecMainCode,ExecMainStatus,\
    ExecMainExitTimestampMonotonic,ActiveEnterTimestampMonotonic,StateChangeTimestampMonotonic,InactiveExitTimestampMonotonic";

pub struct Systemd(Handle);

impl Systemd {
    pub fn new(runtime: Handle) -> Self {
        Self(runtime)
    }

    fn systemctl(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = child::clean("systemctl");
        command.args(["--no-ask-password", "--no-pager"]).args(arguments);
        let output = self.0.block_on(child::run(command, TIMEOUT))?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(format!("systemctl says \"{}\"", output.last_words()))
        }
    }

    pub fn observe(&self, service: &str) -> Result<Unit, String> {
        parse(&self.systemctl(&["show", PROPERTIES, "--", &unit_name(service)])?, clock(ClockId::Monotonic))
    }

    pub fn daemon_reload(&self) -> Result<(), String> {
        self.systemctl(&["daemon-reload"]).map(drop)
    }

    /// `start`, `stop`, `restart` or `reload`.
    pub fn queue(&self, job: &str, service: &str) -> Result<(), String> {
        let unit = unit_name(service);
        if matches!(job, "start" | "restart") {
            // After a crash loop, systemd's start limit would refuse the fixed service too.
            let _ = self.systemctl(&["reset-failed", "--", &unit]);
        }
        self.systemctl(&[job, "--no-block", "--", &unit]).map(drop)
    }

    /// `enable`, `disable`, `mask` or `unmask`.
    pub fn install(&self, change: &str, service: &str) -> Result<(), String> {
        let mut unit = unit_name(service);
        if matches!(change, "enable" | "disable") {
            // systemd refuses to enable an alias.
            unit = self.systemctl(&["show", "--property=Id", "--value", "--", &unit])?.trim().into();
        }
        if change == "unmask" {
            self.systemctl(&["unmask", "--runtime", "--no-reload", "--", &unit])?;
        }
        self.systemctl(&[change, "--", &unit]).map(drop)
    }
}

fn parse(shown: &str, now: Duration) -> Result<Unit, String> {
    let properties: HashMap<_, _> = shown.lines().filter_map(|line| line.split_once('=')).collect();
    let get = |name: &str| properties.get(name).copied().unwrap_or_default();
    let stamp = |name: &str| get(name).parse().ok().filter(|&micros| micros > 0).map(Duration::from_micros);
    let ending = || match (get("Result"), get("ExecMainStatus")) {
        ("exit-code", "0") => "failed in one of its commands".to_owned(),
        ("exit-code" | "success", status) => format!("exited with status {status}"),
        ("signal" | "core-dump", signal) => format!("was killed by signal {signal}"),
        (result, _) => format!("failed with result {result}"),
    };
    let (oneshot, has_job) = (get("Type") == "oneshot", !matches!(get("Job"), "" | "0"));
    let run = match (get("ActiveState"), get("SubState")) {
        ("activating", sub) if sub.contains("auto-restart") => Run::Respawning(ending()),
        ("deactivating" | "maintenance", _) => Run::Stopping { overdue: false },
        ("reloading" | "refreshing", _) => Run::Reloading,
        ("active", _) if has_job => Run::Reloading,
        ("activating", _) => Run::Starting,
        _ if has_job => Run::Starting,
        ("active", "running") if get("Id").ends_with(".service") => Run::Running,
        ("active", _) => Run::Active,
        ("failed", _) => Run::Failed(ending()),
        ("inactive", _)
            if get("ConditionResult") == "no" && stamp("ConditionTimestampMonotonic").is_some() =>
        {
            Run::Failed("was skipped, as a condition in its unit is not met".into())
        }
        ("inactive", _)
            if oneshot && get("Result") == "success" && stamp("ExecMainExitTimestampMonotonic").is_some() =>
        {
            Run::Finished
        }
        ("inactive", _) => Run::Stopped,
        (state, _) => return Err(format!("systemctl shows the unknown state \"{state}\"")),
    };
    let began = match run {
        Run::Running => "ActiveEnterTimestampMonotonic",
        Run::Starting if get("ActiveState") == "activating" => "InactiveExitTimestampMonotonic",
        _ => "StateChangeTimestampMonotonic",
    };
    // While a job only waits in the queue, the last change of state may be weeks old.
    let since = stamp(began).filter(|_| run != Run::Starting || get("ActiveState") == "activating");
    Ok(Unit {
        load: match get("LoadState") {
            "loaded" => Load::Loaded,
            "not-found" => Load::Missing,
            "masked" => Load::Masked,
            _ => Load::Broken,
        },
        enabled: match get("UnitFileState") {
            "enabled" => Some(true),
            "disabled" | "enabled-runtime" => Some(false),
            _ => None,
        },
        invocation: Some(get("InvocationID").to_owned())
            .filter(|id| !id.is_empty() && !matches!(get("ActiveState"), "inactive" | "failed")),
        run,
        since: since.map_or(Duration::ZERO, |began| now.saturating_sub(began)),
        oneshot,
        can_reload: get("CanReload") == "yes",
        reload_failed: !matches!(get("ReloadResult"), "" | "success"),
        unread_changes: get("NeedDaemonReload") == "yes",
        redefined: false,
    })
}
