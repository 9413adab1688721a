//! Reads as much of a unit file as decides whether the agent starts, and starts again.
//!
//! A setting that only cuts the link is no concern here: the agent still runs, and rolls that back.

use crate::text::clipped;

/// Below this the kernel kills the agent before it can undo the limit.
const LEAST_MEMORY: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form<'a> {
    /// All of the unit's definition.
    Whole,
    DropIn,
    /// An edit of a file that is not at hand, with the starts of the lines that it takes out.
    Lines {
        replaces: &'a [String],
    },
}

/// The rest of a sentence that starts with "it". `is_settings` says whether a path is agent.toml or its fallback.
pub fn harm(
    text: &str,
    form: Form,
    starts_agent: &dyn Fn(&[&str]) -> bool,
    is_settings: &dyn Fn(&str) -> bool,
) -> Option<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let text = lines.flat_map(|line| [line, "\n"]).collect::<String>().replace("\\\n", " ");
    let is_lost = |setting: &str| match form {
        Form::Whole => true,
        Form::DropIn => false,
        Form::Lines { replaces } => replaces.iter().any(|start| setting.starts_with(start.as_str())),
    };
    // For each command that the unit has, whether it starts the agent.
    let mut commands = if is_lost("ExecStart=") { Vec::new() } else { vec![true] };
    let (mut restarts, mut is_wanted) = (!is_lost("Restart="), !is_lost("WantedBy="));
    let mut section = if matches!(form, Form::Lines { .. }) { "[Service]" } else { "" };
    let mut doubtful = None;
    for line in text.lines() {
        if line.starts_with('[') {
            section = line;
        }
        let Some((key, value)) = line.split_once('=') else { continue };
        match (section, key.trim(), value.trim()) {
            ("[Service]", "ExecStart", "") => commands.clear(),
            ("[Service]", "ExecStart", command) => {
                let words = command.trim_start_matches(['-', '+', ':']).split_whitespace();
                commands.push(starts_agent(
                    &words.map(|word| word.trim_matches(['"', '\''])).collect::<Vec<_>>(),
                ));
            }
            ("[Service]", "Restart", policy) => restarts = matches!(policy, "always" | "on-failure"),
            (_, "WantedBy", targets) => is_wanted = !targets.is_empty(),
            (_, "ConditionPathExists", path) if is_settings(path.trim_start_matches('|')) => {}
            (_, key, value) if !value.is_empty() && !is_harmless(key, value) => {
                doubtful = doubtful.or(Some(key))
            }
            _ => {}
        }
    }
    let lost = match () {
        () if commands != [true] => "an `ExecStart` that runs the agent on its agent.toml, and nothing else",
        () if !restarts => "`Restart=always`",
        () if !is_wanted => "a `WantedBy`, which starts it at boot",
        () => {
            let key = clipped(doubtful?, 60);
            return Some(format!(
                "sets `{key}` for the agent's unit, which may keep the agent from running or from undoing that"
            ));
        }
    };
    Some(format!("would leave the agent's unit without {lost}"))
}

/// What cannot keep the agent from starting, or from undoing it, whatever the value is.
const HARMLESS: &[&str] = &[
    "After",
    "Alias",
    "Before",
    "CPUAccounting",
    "CPUAffinity",
    "CPUSchedulingPolicy",
    "CPUWeight",
    "Description",
    "Documentation",
    "Environment",
    "ExecReload",
    "ExecStopPost",
    "IOAccounting",
    "IOSchedulingClass",
    "IOSchedulingPriority",
    "IOWeight",
    "IPAccounting",
    "KillMode",
    "LogLevelMax",
    "LogRateLimitBurst",
    "LogRateLimitIntervalSec",
    "MemoryAccounting",
    "MemoryLow",
    "MemoryMin",
    "MemorySwapMax",
    "Nice",
    "OOMPolicy",
    "OOMScoreAdjust",
    "OnFailure",
    "PrivateTmp",
    "ProtectHome",
    "RestartSec",
    "Slice",
    "SyslogIdentifier",
    "TimeoutStopSec",
    "UMask",
    "Wants",
];

/// systemd has hundreds of settings, so one that is not known to be harmless is taken to be harmful.
fn is_harmless(key: &str, value: &str) -> bool {
    let at_least = |unit: &str, least: u64| {
        value.strip_suffix(unit).and_then(|number| number.parse().ok()) >= Some(least)
    };
    match key {
        "Type" => matches!(value, "notify" | "exec" | "simple"),
        "User" | "Group" => matches!(value, "root" | "0"),
        "NotifyAccess" => value != "none",
        "StandardOutput" | "StandardError" => matches!(value, "journal" | "null" | "inherit"),
        // With a `-` before the value, systemd goes on after a failure.
        "EnvironmentFile" | "ExecStartPre" | "ExecStartPost" | "WorkingDirectory" => {
            value.starts_with('-') || value == "/"
        }
        "MemoryMax" | "MemoryHigh" | "MemoryLimit" => bytes(value).is_none_or(|bytes| bytes >= LEAST_MEMORY),
        "CPUQuota" => at_least("%", 5),
        "TasksMax" | "LimitNOFILE" => value == "infinity" || at_least("", 256),
        "WatchdogSec" | "TimeoutStartSec" => {
            matches!(value, "0" | "infinity") || at_least("min", 2) || at_least("", 120)
        }
        "StartLimitIntervalSec" => value == "0",
        _ => HARMLESS.contains(&key),
    }
}

/// `None` for a percentage, for `infinity`, and from a gigabyte on.
fn bytes(size: &str) -> Option<u64> {
    let scaled =
        |(unit, shift): (&str, u32)| size.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(1 << shift);
    [("", 0), ("K", 10), ("M", 20)].into_iter().find_map(scaled)
}
