//! `trimtab`: the operator's tool.

/// Prints a line of the result. Text from files and devices cannot steer the terminal, and a reader
/// that has gone away is no failure.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stdout(), "{}", trimtab_fleet::text::one_line(&format!($($argument)*)));
    }};
}

/// As [`say`], for what is not the result.
macro_rules! remark {
    ($($argument:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "{}", trimtab_fleet::text::one_line(&format!($($argument)*)));
    }};
}

mod bundle;
mod changes;
mod check;
mod client;
mod demo;
mod device;
mod git;
mod init;
mod keys;
mod plan;
mod published;
mod release;
mod repo;
mod rollout;
mod secret;
mod status;
mod trust;
mod verify;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};
use trimtab_fleet::{Problems, trust::fleet_id};

use crate::repo::Repo;

/// GitOps for Linux device fleets.
#[derive(Parser)]
#[command(name = "trimtab", version)]
struct Cli {
    /// Work as if started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a live local fleet with its dashboard
    Demo(demo::Options),
    /// Make a fleet repo, with KEY as its admin and signer
    Init(init::Options),
    /// Print the fleet ID
    Id,
    /// Validate the work tree for every device
    Check,
    /// Show what the work tree changes on which devices: 3 if there is something
    Plan(plan::Options),
    /// Judge the signatures of commits
    Verify(verify::Options),
    /// Change who may sign
    #[command(subcommand)]
    Trust(trust::Command),
    /// Manage encrypted values
    Secret(secret::Options),
    /// Sign a branch's tree onto the branch that devices follow
    Release(release::Options),
    /// Write one file that takes a branch to devices without a network
    Bundle(bundle::Options),
    /// Show how the fleet is doing
    Status(status::Options),
    /// Accept new devices, and retire old ones
    #[command(subcommand)]
    Device(device::Command),
    /// Watch and steer the waves
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// The demo's agents, so that it needs no other binary.
    #[command(hide = true, disable_help_flag = true)]
    DemoAgent {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// The demo's server.
    #[command(hide = true, disable_help_flag = true)]
    DemoServer {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        match error.downcast_ref::<Problems>() {
            Some(problems) => problems.iter().for_each(|problem| remark!("{problem}")),
            None => remark!("trimtab: {error:#}"),
        }
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    if let Some(folder) = &cli.folder {
        std::env::set_current_dir(folder)
            .map_err(|error| anyhow::anyhow!("cannot enter {}: {error}", folder.display()))?;
    }
    let as_program = |name: &str, arguments| [vec![name.into()], arguments].concat();
    match cli.command {
        Command::DemoAgent { arguments } => {
            return Ok(trimtab_agent::main(as_program("trimtab-agent", arguments)));
        }
        Command::DemoServer { arguments } => {
            return Ok(trimtab_server::main(as_program("trimtab-server", arguments)));
        }
        Command::Check => return check::run(&Repo::find()?),
        Command::Plan(options) => return plan::run(&Repo::find()?, &options),
        Command::Verify(options) => return verify::run(&options),
        Command::Demo(options) => demo::run(&options)?,
        Command::Init(options) => init::run(&options)?,
        Command::Id => say!("{}", fleet_id(&Repo::find()?.work_tree()?)?),
        Command::Trust(command) => trust::run(&Repo::find()?, &command)?,
        Command::Secret(options) => secret::run(&Repo::find()?, &options)?,
        Command::Release(options) => release::run(&Repo::find()?, &options)?,
        Command::Bundle(options) => bundle::run(&Repo::find()?, &options)?,
        Command::Status(options) => status::run(&options)?,
        Command::Device(command) => device::run(&command)?,
        Command::Rollout(command) => rollout::run(&command)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints JSON as it is: it has escaped its own control characters.
fn say_json(value: &serde_json::Value) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{value}");
}
