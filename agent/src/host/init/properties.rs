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

/// A property of the unit's job, which [`with_job_types`] adds to the unit's own.
pub const JOB_TYPE: &str = "JobType";

pub type Properties = HashMap<&'static str, String>;
/// By the job's number.
pub type JobTypes = HashMap<String, String>;

/// One set for each unit, from what `systemctl show` prints.
pub fn from_text(shown: &str) -> Vec<Properties> {
    let property = |line: &str| {
        let (name, value) = line.split_once('=')?;
        Some((PROPERTIES.into_iter().find(|wanted| *wanted == name)?, value.into()))
    };
    shown.split("\n\n").map(|block| block.lines().filter_map(property).collect()).collect()
}

/// The number of the unit's job, if it has one.
pub fn job(unit: &Properties) -> Option<&str> {
    unit.get("Job").map(String::as_str).filter(|job| !matches!(*job, "" | "0"))
}

/// From what `systemctl list-jobs` prints.
pub fn job_types(listed: &str) -> JobTypes {
    let job = |line: &str| {
        let mut columns = line.split_whitespace();
        Some((columns.next()?.into(), columns.nth(1)?.into()))
    };
    listed.lines().filter_map(job).collect()
}

/// `units` must be from after `types`. Then only a job that is newer than the question stays without its type.
pub fn with_job_types(mut units: Vec<Properties>, types: &JobTypes) -> Vec<Properties> {
    for unit in &mut units {
        let found = job(unit).and_then(|job| types.get(job));
        unit.extend(found.map(|found| (JOB_TYPE, found.clone())));
    }
    units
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
    let (oneshot, has_job) = (get("Type") == "oneshot", job(properties).is_some());
    let is_behind = get("SubState") == "mounted" && is_unmounted(get("Where"));
    let run = match (get("ActiveState"), get("SubState")) {
        // Until systemd gets to the job, the unit shows what it was doing before.
        _ if is_behind || get(JOB_TYPE) == "stop" => Run::Stopping { overdue: false },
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
    let is_queued = match get("ActiveState") {
        "active" | "inactive" | "failed" => has_job,
        "deactivating" => false,
        _ => matches!(get(JOB_TYPE), "stop" | "restart"),
    };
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
    fn a_unit_whose_stop_or_restart_is_queued_is_not_taken_for_what_it_was_doing_before() {
        let unit = |state: &str, job: &str| {
            let shown = format!(
                "ActiveState={state}\nJob=7\nStateChangeTimestampMonotonic=1000000\nInactiveExitTimestampMonotonic=1000000"
            );
            let types = job_types(&format!("6 other.service start running\n7 s.service     {job} waiting\n"));
            let unit =
                parse(&with_job_types(from_text(&shown), &types)[0], Duration::from_secs(601)).unwrap();
            (unit.run, unit.since.as_secs())
        };
        let stopping = || Run::Stopping { overdue: false };
        for state in ["active", "activating", "activating\nSubState=auto-restart", "reloading", "inactive"] {
            assert_eq!(unit(state, "stop"), (stopping(), 0), "{state}");
        }
        assert_eq!(unit("deactivating", "stop"), (stopping(), 600));
        assert_eq!(unit("activating", "restart"), (Run::Starting, 0));
        assert_eq!(unit("activating", "start"), (Run::Starting, 600));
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
