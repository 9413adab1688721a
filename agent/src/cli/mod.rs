//! The command line, and what it prints.

mod adopt;
mod once;
mod pause;
pub mod provision;
pub mod tryout;

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use serde_json::json;
use trimtab_fleet::{
    duration::{Span, roughly},
    report::Happening,
    resource::ResourceId,
    status::{Action, Drift, Health, Source, Status, Sync},
    text::{one_line, short_commit},
};

use self::{
    adopt::Adopt,
    provision::Provision,
    tryout::{Try, Verdict},
};
use crate::{
    config::{Config, DEFAULT_FILE, DEFAULT_STATE_DIR},
    cycle::history::remedy_line,
    daemon::{run, socket},
    host::{clock::time_of_day, uptime},
    identity::Identity,
    self_update,
    state::{journal::Journal, pauses::Pause},
};

const CHANGES_FOUND: u8 = 3;

/// Keeps this device as a signed Git commit says it should be.
#[derive(Parser)]
#[command(name = "trimtab-agent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The device's settings [default: /etc/trimtab/agent.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print one JSON object, also on failure
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Write agent.toml, check the repo, trust, the clock and the server, and start the agent
    Provision(Box<Provision>),
    /// Draft a role from files, units and packages of this device
    Adopt(Adopt),
    /// Pull, converge and report until stopped
    Run,
    /// Pull, converge, report and exit: 0 only if current, synced and healthy
    Once {
        /// Read a file from `trimtab bundle` instead of pulling
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Stop waiting for the device to settle after this long
        #[arg(long, default_value = "1h", value_name = "DURATION")]
        timeout: Span,
    },
    /// Show what the branch's tip would change, and change nothing: 3 if there is something
    Plan,
    /// Follow an unsigned work tree for a time, on a bench device: 0 only if synced and healthy
    Try(Box<Try>),
    /// Show how the device is doing
    Status,
    /// Leave one resource or the whole device alone for a time. Drift is still reported
    Pause {
        /// As KIND:NAME
        resource: Option<ResourceId>,
        #[arg(long = "for", default_value = "1h", value_name = "DURATION")]
        length: Span,
        /// Shown in the status and on the dashboard
        #[arg(long, default_value = "", hide_default_value = true, value_name = "TEXT")]
        reason: String,
    },
    /// End a pause or all of them, and try again what is escalated
    Resume {
        /// As KIND:NAME
        resource: Option<ResourceId>,
    },
    /// List the drift that was found and what was done, oldest first
    History,
    /// Print the device's two lines for the inventory, making its keys the first time
    Identity {
        /// Replace the keys, as a cloned card must. The device then has to be accepted again
        #[arg(long)]
        reset: bool,
    },
}

pub fn command_line() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let cli = Cli::parse_from(arguments);
    // These two say in their result what the log would.
    let is_quiet = matches!(cli.command, Command::Provision(_) | Command::Adopt(_));
    if is_quiet {
        trimtab_sys::log::init_quiet()
    } else {
        trimtab_sys::log::init()
    }
    let mut device = String::new();
    let (text, code) = execute(&cli, &mut device).unwrap_or_else(|error| {
        let message = one_line(&format!("{error:#}"));
        let _ = writeln!(io::stderr(), "trimtab-agent: {message}");
        (if cli.json { failure(device, &message) } else { String::new() }, 1)
    });
    // A reader that has gone away, such as `head`, is no failure of ours.
    let _ = io::stdout().write_all(text.as_bytes());
    code.into()
}

/// Returns what to print and the exit status. Fills in `device` as soon as it is known.
fn execute(cli: &Cli, device: &mut String) -> Result<(String, u8)> {
    let file = cli.config.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
    let is_provisioned = cli.config.is_some() || file.exists() || running_fallback(file).is_some();
    let config = match (&cli.command, is_provisioned) {
        (Command::Provision(options), _) => return options.run(cli.config.as_deref(), cli.json),
        // Keys can be made, and a role drafted, before a device knows its fleet.
        (Command::Identity { reset }, false) => {
            return identity(Path::new(DEFAULT_STATE_DIR), None, *reset, cli.json);
        }
        (Command::Adopt(_) | Command::Try(_), false) => Config::unprovisioned()?,
        // Whoever gives one of these may be trying out the file, and must hear what is wrong with it.
        (Command::Once { .. } | Command::Plan | Command::Adopt(_), _) => Config::load(file)?,
        (Command::Run, _) => load_or(file, Config::load_fallback)?.in_running_unit(),
        _ => load_or(file, running_fallback)?,
    };
    device.clone_from(&config.device);
    if !matches!(cli.command, Command::Run) {
        self_update::hand_over(&config.state_dir);
    }
    let (status, code) = match &cli.command {
        Command::Run => return run(&config).map(|code| (String::new(), code)),
        Command::Pause { resource, length, reason } => {
            return Ok((
                pauses(&pause::pause(&config, resource.as_ref(), length.get(), reason)?, device, cli.json),
                0,
            ));
        }
        Command::Resume { resource } => {
            return Ok((pauses(&pause::resume(&config, resource.as_ref())?, device, cli.json), 0));
        }
        Command::Provision(_) => unreachable!("it needs no agent.toml, and has returned above"),
        Command::Adopt(options) => return Ok((options.run(&config, cli.json)?, 0)),
        Command::Try(options) => return Ok(verdict(&options.run(&config)?, cli.json)),
        Command::History => return Ok((history(&config, cli.json)?, 0)),
        Command::Identity { reset } => return identity(&config.state_dir, Some(device), *reset, cli.json),
        Command::Status => (once::status(&config)?, 0),
        Command::Once { from, timeout } => {
            let status = once::once(&config, from.as_deref(), timeout.get())?;
            let code = u8::from(!status.is_well());
            (status, code)
        }
        Command::Plan => {
            let status = once::plan(&config)?;
            let code = match (status.source, status.sync) {
                (Source::Current, _) if !status.actions.is_empty() => CHANGES_FOUND,
                (Source::Current, Sync::Synced) => 0,
                _ => 1,
            };
            (status, code)
        }
    };
    let text = if cli.json {
        serde_json::to_string(&status)? + "\n"
    } else {
        describe(&status, matches!(cli.command, Command::Plan))
    };
    Ok((text, code))
}

fn load_or(file: &Path, fallback: fn(&Path) -> Option<Config>) -> Result<Config> {
    Config::load(file).or_else(|error| {
        let Some(config) = fallback(file) else { return Err(error) };
        tracing::warn!("{error:#}. The last agent.toml that worked stands in for it");
        Ok(config)
    })
}

/// The last agent.toml that worked, if it leads to an agent that runs.
fn running_fallback(file: &Path) -> Option<Config> {
    Config::load_fallback(file).filter(|config| socket::ask(&config.state_dir).is_some())
}

fn identity(state_dir: &Path, device: Option<&str>, reset: bool, as_json: bool) -> Result<(String, u8)> {
    let identity = if reset { Identity::reset(state_dir)? } else { Identity::load_or_create(state_dir)? };
    let (key, recipient) = (String::from(identity.signer.public()), identity.age.recipient().to_string());
    let text = if as_json {
        format!("{}\n", json!({"device": device, "key": key, "recipient": recipient}))
    } else {
        format!("key = \"{key}\"\nrecipient = \"{recipient}\"\n")
    };
    Ok((text, 0))
}

fn pauses(pauses: &[Pause], device: &str, as_json: bool) -> String {
    let left = |pause: &Pause| pause.until().saturating_sub(uptime());
    if as_json {
        let entry = |pause: &Pause| json!({"resource": pause.resource, "reason": pause.reason, "seconds_left": left(pause).as_secs()});
        return format!(
            "{}\n",
            json!({"device": device, "pauses": pauses.iter().map(entry).collect::<Vec<_>>()})
        );
    }
    let line = |pause: &Pause| {
        let what = pause.resource.as_ref().map_or("The agent".into(), ToString::to_string);
        format!("{what} is {} ({} left)\n", pause.describe(), roughly(left(pause)))
    };
    if pauses.is_empty() { "Nothing is paused.\n".into() } else { pauses.iter().map(line).collect() }
}

fn verdict(Verdict { status, lines, is_good }: &Verdict, as_json: bool) -> (String, u8) {
    let mut object = json!(status);
    (object["passed"], object["notes"]) = (json!(is_good), json!(lines));
    // The repo has no part in it.
    let own = describe(status, false);
    let own = own.lines().filter(|line| {
        !["commit ", "source ", "version ", "repaired "].iter().any(|start| line.starts_with(start))
    });
    let text = own.map(String::from).chain(lines.iter().map(|line| one_line(line))).map(|line| line + "\n");
    (if as_json { format!("{object}\n") } else { text.collect() }, u8::from(!is_good))
}

fn history(config: &Config, as_json: bool) -> Result<String> {
    let entries = Journal::new(&config.state_dir).read(time_of_day(config.clock));
    let entries = entries.with_context(|| {
        format!("cannot read the history in {} (run as root)", config.state_dir.display())
    })?;
    let events: Vec<_> = entries.iter().map(|entry| entry.event()).collect();
    if as_json {
        return Ok(format!("{}\n", json!({"device": config.device, "events": events})));
    }
    let lines = events.iter().filter_map(|event| {
        let line = match &event.happening {
            Happening::Commit { commit } => format!("commit   {}", short_commit(commit)),
            Happening::Drift(drift) => drift_line(drift),
            Happening::Action(action) => action_line(action, "did"),
            Happening::Remedy(step) | Happening::Task(step) => remedy_line(step),
            Happening::Log { resource, lines } => format!("log      {resource}: {}", lines.last()?),
            Happening::Status { .. } | Happening::Boot | Happening::Request { .. } | Happening::Unknown => {
                return None;
            }
        };
        Some(format!(
            "{:>7} ago  {}\n",
            roughly(std::time::Duration::from_secs(event.age_seconds.into())),
            one_line(&line)
        ))
    });
    Ok(lines.collect())
}

fn drift_line(drift: &Drift) -> String {
    match drift.repaired {
        true => format!("repaired {}: wanted {}, had {}", drift.resource, drift.want, drift.have),
        false => format!("drift    {}: wants {}, has {}", drift.resource, drift.want, drift.have),
    }
}

fn action_line(action: &Action, word: &str) -> String {
    match &action.error {
        Some(error) => format!("failed   {} {}: {error}", action.verb, action.resource),
        None => format!("{word:8} {} {}", action.verb, action.resource),
    }
}

/// A status with the usual fields, none of which claims that anything is well.
fn failure(device: String, message: &str) -> String {
    let reasons = ["source", "sync", "health"].map(|axis| (axis.into(), message.into())).into();
    let status = Status {
        device,
        source: Source::Unreachable,
        sync: Sync::Waiting,
        health: Health::Degraded,
        reasons,
        ..Status::default()
    };
    let mut object = json!(status);
    object["error"] = message.into();
    format!("{object}\n")
}

fn describe(status: &Status, predicted: bool) -> String {
    let mut lines = vec![
        format!("device   {}", status.device),
        format!("commit   {}", status.commit.as_deref().map_or("none", short_commit)),
    ];
    for (axis, value) in [
        ("source", status.source.as_str()),
        ("sync", status.sync.as_str()),
        ("health", status.health.as_str()),
    ] {
        lines.push(format!(
            "{axis:8} {value}{}",
            status.reasons.get(axis).map(|reason| format!(": {reason}")).unwrap_or_default()
        ));
    }
    lines.extend(status.warnings.iter().map(|warning| format!("warning  {warning}")));
    lines.extend(status.versions.iter().map(|(resource, version)| format!("version  {resource} {version}")));
    lines.extend(status.slots.iter().map(|slot| format!("slot     {}: {}", slot.name, slot.summary())));
    lines.extend(status.drift.iter().map(drift_line));
    for (service, log) in &status.logs {
        lines.extend(log.iter().map(|line| format!("log      {service}: {line}")));
    }
    lines.extend(
        status.actions.iter().map(|action| action_line(action, if predicted { "would" } else { "did" })),
    );
    lines.iter().map(|line| one_line(line) + "\n").collect()
}
