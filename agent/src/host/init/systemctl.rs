//! Changing units through `systemctl`, so that each type of unit ends up as its files say.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    process::Command,
    time::{Duration, SystemTime},
};

use super::Operation;
use crate::host::child;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn command(arguments: &[&str]) -> Command {
    let mut command = child::clean("systemctl");
    command.args(["--no-ask-password", "--no-pager"]).args(arguments);
    command
}

pub async fn systemctl(arguments: &[&str]) -> Result<String, String> {
    let output = child::run(command(arguments), TIMEOUT).await?;
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("systemctl says \"{}\"", output.last_line()))
    }
}

/// After a crash loop, systemd's start limit would refuse the fixed service too.
pub async fn reset_failed(unit: &str) {
    let _ = systemctl(&["reset-failed", "--", unit]).await;
}

pub async fn change(mut unit: String, operation: Operation) -> Result<(), String> {
    let verb = operation.name();
    match operation {
        // systemd refuses to enable an alias.
        Operation::Enable | Operation::Disable => {
            unit = systemctl(&["show", "--property=Id", "--value", "--", &unit]).await?.trim().into()
        }
        Operation::Unmask => drop(systemctl(&["unmask", "--runtime", "--no-reload", "--", &unit]).await?),
        Operation::Start(_) | Operation::Restart => reset_failed(&unit).await,
        _ => {}
    }
    if matches!(operation, Operation::Start(_) | Operation::Restart | Operation::Stop)
        && let Some(service) = running_service(&unit).await
    {
        change_under_service(&unit, verb, &service).await;
        return Ok(());
    }
    if operation == Operation::Disable && unit.ends_with(".timer") {
        let _ = fs::remove_file(stamp(&unit));
    }
    let arguments: &[&str] = match operation {
        Operation::DaemonReload => return daemon_reload().await,
        Operation::Enable | Operation::Disable | Operation::Mask | Operation::Unmask => &[verb, "--", &unit],
        // Otherwise systemd would stop every unit that uses a path below it, which for /var/tmp is nearly all.
        Operation::Restart | Operation::Stop if unit.ends_with(".mount") => {
            &[verb, "--no-block", "--job-mode=ignore-requirements", "--", &unit]
        }
        Operation::Start(_) | Operation::Restart | Operation::Reload => &[verb, "--no-block", "--", &unit],
        Operation::Stop | Operation::Kill => &["stop", "--no-block", "--", &unit],
    };
    systemctl(arguments).await.map(drop)
}

/// The service that `unit` starts, if that is a socket and the service runs.
async fn running_service(unit: &str) -> Option<String> {
    let socket = Some(unit).filter(|unit| unit.ends_with(".socket"))?;
    let services = systemctl(&["show", "--property=Triggers", "--value", "--", socket]).await.ok()?;
    let service = services.split_whitespace().next()?;
    let state = systemctl(&["show", "--property=ActiveState", "--value", "--", service]).await.ok()?;
    matches!(state.trim(), "active" | "activating" | "reloading" | "deactivating").then(|| service.into())
}

/// systemd refuses to start a socket while its service runs, and a service keeps listening on one that has stopped.
/// So the service is restarted around the change. The next observation shows what has come of it.
async fn change_under_service(socket: &str, verb: &str, service: &str) {
    if verb == "stop" {
        let _ = systemctl(&["stop", "--", socket]).await;
        // It must not bring the socket back.
        let _ =
            systemctl(&["try-restart", "--no-block", "--job-mode=ignore-requirements", "--", service]).await;
    } else {
        let _ = systemctl(&["stop", "--no-block", "--", service]).await;
        let _ = systemctl(&["restart", "--", socket]).await;
        let _ = systemctl(&["start", "--no-block", "--", service]).await;
    }
}

/// A timer with `Persistent=` makes up for any time of its own since this file was last modified.
fn stamp(timer: &str) -> String {
    format!("/var/lib/systemd/timers/stamp-{timer}")
}

/// By their names, the loaded timers and sockets, each with the lines that `systemctl show` has for it.
async fn timers_and_sockets() -> BTreeMap<String, Vec<String>> {
    let properties = "--property=Id,ActiveState,NeedDaemonReload,TimersCalendar,Listen";
    let shown = systemctl(&["show", properties, "--", "*.timer", "*.socket"]).await.unwrap_or_default();
    let unit = |block: &str| {
        let id = block.lines().find_map(|line| line.strip_prefix("Id="))?;
        Some((id.into(), block.lines().map(String::from).collect()))
    };
    shown.split("\n\n").filter_map(unit).collect()
}

/// A bare daemon-reload runs the job of a timer whose new time has just passed, and leaves a socket with new addresses
/// active but deaf.
async fn daemon_reload() -> Result<(), String> {
    let has = |lines: &[String], start: &str| lines.iter().any(|line| line.starts_with(start));
    let addresses =
        |lines: &[String]| Vec::from_iter(lines.iter().filter(|line| line.starts_with("Listen=")).cloned());
    let before = timers_and_sockets().await;
    let is_rescheduled = |lines: &[String]| {
        ["ActiveState=active", "NeedDaemonReload=yes", "TimersCalendar={"]
            .iter()
            .all(|start| has(lines, start))
    };
    let timers: Vec<_> =
        before.iter().filter(|(_, lines)| is_rescheduled(lines)).map(|(timer, _)| timer.as_str()).collect();
    if !timers.is_empty() {
        let _ = systemctl(&[&["stop", "--"], &timers[..]].concat()).await;
        for timer in &timers {
            let _ = File::open(stamp(timer)).and_then(|stamp| stamp.set_modified(SystemTime::now()));
        }
    }
    let reloaded = systemctl(&["daemon-reload"]).await;
    for timer in timers {
        let _ = systemctl(&["start", "--no-block", "--", timer]).await;
    }
    reloaded?;
    for (socket, now) in timers_and_sockets().await {
        let was_wanted = before
            .get(&socket)
            .filter(|old| has(old, "ActiveState=active") || has(old, "ActiveState=failed"));
        if was_wanted.is_some_and(|old| addresses(old) != addresses(&now)) && has(&now, "Listen=") {
            let _ = Box::pin(change(socket, Operation::Restart)).await;
        }
    }
    Ok(())
}
