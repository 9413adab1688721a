//! Reading a unit's state from the properties that systemd shows.

use std::{collections::HashMap, time::Duration};

use super::unit::{Load, Run, Unit};
use crate::host::mounts;

#[rustfmt::skip]
pub const PROPERTIES: [&str; 22] = [
    "Id", "LoadState", "ActiveState", "SubState", "UnitFileState", "InvocationID", "Job", "Type", "Result", "CanReload", "ReloadResult",
    "NeedDaemonReload", "ConditionResult", "ConditionTimestampMonotonic", "ExecMainStatus", "ExecMainExitTimestampMonotonic",
    "ActiveEnterTimestampMonotonic", "StateChangeTimestampMonotonic", "InactiveExitTimestampMonotonic", "AssertResult", "AssertTimestampMonotonic",
    "Where",
];

pub type Properties = HashMap<&'static str, String>;

/// One set for each unit, from what `systemctl show` prints.
pub fn from_text(shown: &str) -> Vec<Properties> {
    let property = |line: &str| {
        let (name, value) = line.split_once('=')?;
        Some((PROPERTIES.into_iter().find(|wanted| *wanted == name)?, value.into()))
    };
    shown.split("\n\n").map(|block| block.lines().filter_map(property).collect()).collect()
}

/// systemd reads the kernel's table at most five times a second, and meanwhile calls a mount active that is gone.
/// Whatever was written there on its word would land on the disk below.
fn is_unmounted(path: &str) -> bool {
    mounts::read(mounts::TABLE_OF_INIT).is_ok_and(|table| table.iter().all(|mount| mount.path != path))
}

/// `now` is from before the question, so that a slow answer makes no unit seem to have lasted longer than it has.
pub fn parse(properties: &Properties, now: Duration) -> Result<Unit, String> {
    let get = |name: &str| properties.get(name).map_or("", String::as_str);
    let stamp = |name: &str| get(name).parse().ok().filter(|&micros| micros > 0).map(Duration::from_micros);
    let ending = || match (get("Result"), get("ExecMainStatus")) {
        ("exit-code", "0" | "") => "failed in one of its commands".to_owned(),
        ("exit-code" | "success", status) => format!("exited with status {status}"),
        ("signal" | "core-dump", signal) => format!("was killed by signal {signal}"),
        (result, _) => format!("failed with result {result}"),
    };
    let (oneshot, has_job) = (get("Type") == "oneshot", !matches!(get("Job"), "" | "0"));
    let is_behind = get("SubState") == "mounted" && is_unmounted(get("Where"));
    let run = match (get("ActiveState"), get("SubState")) {
        _ if is_behind => Run::Stopping { overdue: false },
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
            if (get("ConditionResult") == "no" || get("Result") == "exec-condition")
                && stamp("ConditionTimestampMonotonic").is_some() =>
        {
            Run::Skipped
        }
        ("inactive", _) if get("AssertResult") == "no" && stamp("AssertTimestampMonotonic").is_some() => {
            Run::Failed("did not start, as an assertion in its unit is not met".into())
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
        Run::Skipped => "ConditionTimestampMonotonic",
        Run::Starting if get("ActiveState") == "activating" => "InactiveExitTimestampMonotonic",
        _ => "StateChangeTimestampMonotonic",
    };
    // While a job only waits in the queue, the last change of state may be weeks old.
    let is_queued = has_job && matches!(get("ActiveState"), "active" | "inactive" | "failed");
    let since = stamp(began).filter(|_| !is_queued && !is_behind);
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
        // A mount that is busy stays as it was.
        reload_failed: !matches!(
            get(if get("Id").ends_with(".mount") { "Result" } else { "ReloadResult" }),
            "" | "success"
        ),
        unread_changes: get("NeedDaemonReload") == "yes",
        redefined: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_before_a_job_was_queued_does_not_count_as_time_spent_changing() {
        let since = |state: &str| {
            let shown = format!(
                "ActiveState={state}\nJob=7\nStateChangeTimestampMonotonic=1000000\nInactiveExitTimestampMonotonic=1000000"
            );
            parse(&from_text(&shown)[0], Duration::from_secs(601)).unwrap().since.as_secs()
        };
        assert_eq!(["active", "inactive", "failed"].map(since), [0; 3]);
        assert_eq!(["activating", "deactivating", "reloading"].map(since), [600; 3]);
    }

    #[test]
    fn a_mount_that_the_kernel_no_longer_has_is_not_active() {
        let unit = |path: &str| {
            let shown = format!(
                "ActiveState=active\nSubState=mounted\nWhere={path}\nStateChangeTimestampMonotonic=1000000"
            );
            let unit = parse(&from_text(&shown)[0], Duration::from_secs(601)).unwrap();
            (unit.run, unit.since.as_secs())
        };
        assert_eq!(["/proc", "/gone"].map(unit), [(Run::Active, 600), (Run::Stopping { overdue: false }, 0)]);
    }
}
