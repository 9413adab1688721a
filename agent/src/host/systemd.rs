//! systemd, through `systemctl`. The loop never waits for a job to finish.

use std::{
    collections::HashMap,
    process::Command,
    time::{Duration, Instant},
};

use rustix::time::ClockId;
use tokio::{runtime::Handle, sync::watch, task::JoinHandle};
use trimtab_fleet::spec::service::unit_name;

use super::{
    bus, child, clock,
    unit::{Load, Run, Unit},
};

const TIMEOUT: Duration = Duration::from_secs(60);
#[rustfmt::skip]
const PROPERTIES: [&str; 19] = [
    "Id", "LoadState", "ActiveState", "SubState", "UnitFileState", "InvocationID", "Job", "Type", "Result", "CanReload", "ReloadResult",
    "NeedDaemonReload", "ConditionResult", "ConditionTimestampMonotonic", "ExecMainStatus", "ExecMainExitTimestampMonotonic",
    "ActiveEnterTimestampMonotonic", "StateChangeTimestampMonotonic", "InactiveExitTimestampMonotonic",
];

type Properties = HashMap<&'static str, String>;

/// A oneshot may work for this long before its result is given up on.
const ONESHOT_TIMEOUT: Duration = Duration::from_secs(7 * 86_400);

pub struct Systemd {
    runtime: Handle,
    /// The oneshots that we have started. One whose dependency fails looks afterwards just like one
    /// that succeeded, so a `systemctl` waits beside the loop for each, and says which it was.
    oneshots: HashMap<String, (JoinHandle<()>, watch::Receiver<Option<bool>>)>,
    /// From [`Systemd::survey`]. Each is used once at most.
    surveyed: HashMap<String, Unit>,
}

fn command(arguments: &[&str]) -> Command {
    let mut command = child::clean("systemctl");
    command.args(["--no-ask-password", "--no-pager"]).args(arguments);
    command
}

impl Systemd {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, oneshots: HashMap::new(), surveyed: HashMap::new() }
    }

    /// Asks about many units at once. With none, it forgets what it has heard.
    pub fn survey(&mut self, services: &[&str]) {
        self.surveyed.clear();
        let services: Vec<_> =
            services.iter().filter(|service| !self.oneshots.contains_key(**service)).collect();
        if services.len() < 2 {
            return;
        }
        let now = clock(ClockId::Monotonic);
        let shown = self.properties(&services.iter().map(|service| unit_name(service)).collect::<Vec<_>>());
        let shown = services.iter().zip(shown.unwrap_or_default());
        self.surveyed.extend(
            shown.filter_map(|(service, shown)| Some((service.to_string(), parse(&shown, now).ok()?))),
        );
    }

    /// One for each unit.
    fn properties(&self, units: &[String]) -> Result<Vec<Properties>, String> {
        if let Ok(shown) = bus::show(units, &PROPERTIES) {
            return Ok(shown);
        }
        let wanted = format!("--property={}", PROPERTIES.join(","));
        let shown = self.systemctl(
            &["show", &wanted, "--"].into_iter().chain(units.iter().map(String::as_str)).collect::<Vec<_>>(),
        )?;
        let property = |line: &str| {
            let (name, value) = line.split_once('=')?;
            Some((PROPERTIES.into_iter().find(|wanted| *wanted == name)?, value.into()))
        };
        let blocks: Vec<_> =
            shown.split("\n\n").map(|block| block.lines().filter_map(property).collect()).collect();
        (blocks.len() == units.len())
            .then_some(blocks)
            .ok_or_else(|| "systemctl shows other units than it was asked for".into())
    }

    fn systemctl(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.runtime.block_on(child::run(command(arguments), TIMEOUT))?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(format!("systemctl says \"{}\"", output.last_words()))
        }
    }

    fn show(&self, service: &str) -> Result<Unit, String> {
        let now = clock(ClockId::Monotonic);
        parse(&self.properties(&[unit_name(service)])?.pop().unwrap_or_default(), now)
    }

    pub fn observe(&mut self, service: &str) -> Result<Unit, String> {
        if let Some(unit) = self.surveyed.remove(service) {
            return Ok(unit);
        }
        // Read first: a result that comes in after the look would be about a later state.
        let outcome = self.oneshots.get(service).map(|(_, outcome)| *outcome.borrow());
        let mut unit = self.show(service)?;
        if unit.oneshot {
            match (outcome, &unit.run) {
                (Some(None), Run::Stopped | Run::Finished | Run::Failed(_) | Run::Active) => {
                    (unit.run, unit.invocation, unit.since) = (Run::Starting, None, Duration::ZERO)
                }
                (Some(Some(true)), Run::Stopped) => unit.run = Run::Finished,
                (Some(Some(false)), Run::Stopped | Run::Finished) => {
                    unit.run = Run::Failed(
                        "did not run, as a unit that it needs failed or its job was cancelled".into(),
                    )
                }
                _ => {}
            }
        }
        Ok(unit)
    }

    pub fn daemon_reload(&self) -> Result<(), String> {
        self.systemctl(&["daemon-reload"]).map(drop)
    }

    /// `start`, `stop`, `restart` or `reload`.
    pub fn queue(&mut self, job: &str, service: &str) -> Result<(), String> {
        let unit = unit_name(service);
        self.oneshots.remove(service).iter().for_each(|(waiter, _)| waiter.abort());
        if matches!(job, "start" | "restart") {
            // After a crash loop, systemd's start limit would refuse the fixed service too.
            let _ = self.systemctl(&["reset-failed", "--", &unit]);
            if self.show(service)?.oneshot {
                return self.queue_oneshot(job, service);
            }
        }
        self.systemctl(&[job, "--no-block", "--", &unit]).map(drop)
    }

    /// Returns once systemd has the job, so that the caller may forget that it was due.
    fn queue_oneshot(&mut self, job: &str, service: &str) -> Result<(), String> {
        let (command, (sender, outcome)) = (command(&[job, "--", &unit_name(service)]), watch::channel(None));
        let waiter = self.runtime.spawn(async move {
            let output = child::run(command, ONESHOT_TIMEOUT).await;
            sender.send_replace(Some(output.is_ok_and(|output| output.status.success())));
        });
        self.oneshots.insert(service.into(), (waiter, outcome.clone()));
        let started = Instant::now();
        while outcome.borrow().is_none()
            && !matches!(self.show(service)?.run, Run::Starting | Run::Reloading | Run::Stopping { .. })
        {
            if started.elapsed() > TIMEOUT {
                return Err("systemd does not take the job".into());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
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

/// `now` is from before the question, so that a slow answer makes no unit seem to have lasted longer than it has.
fn parse(properties: &Properties, now: Duration) -> Result<Unit, String> {
    let get = |name: &str| properties.get(name).map_or("", String::as_str);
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
