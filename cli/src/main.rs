//! `trimtab`: the operator's tool.

#[macro_use]
mod terminal;

mod agent_need;
mod beyond_plan;
mod bundle;
mod check;
mod client;
mod demo;
mod device;
mod endorse;
mod findings;
mod fully_signed;
mod gap;
mod generate;
mod git;
mod guard;
mod init;
mod keys;
mod old_agents;
mod operator;
mod outline;
mod parallel;
mod pin_line;
mod pin_signatures;
mod plan;
mod policy_changes;
mod published;
mod release;
mod remote;
mod render;
mod repo;
mod rollout;
mod secret;
mod shard;
mod status;
mod task;
mod trust;
mod tryout;
mod unendorsed;
mod update;
mod verify;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use trimtab_fleet::{Problems, trust::fleet_id};

use crate::repo::Repo;

/// The static builds' own allocator has one lock for all threads, and rendering a fleet allocates all the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Show one device's desired state, and where each value comes from
    Render(render::Options),
    /// Show what the work tree changes on which devices: 3 if there is something
    Plan(plan::Options),
    /// Run the work tree on a bench device before it is merged, or test it for CI
    Try(tryout::Options),
    /// Take up a new release of an app
    #[command(subcommand)]
    App(update::AppCommand),
    /// Take up a new OS image
    #[command(subcommand)]
    Os(update::OsCommand),
    /// Take up a new release of the agent
    #[command(subcommand)]
    Agent(update::AgentCommand),
    /// Judge the signatures of commits
    Verify(verify::Options),
    /// Change who may sign
    #[command(subcommand)]
    Trust(trust::Command),
    /// Manage encrypted values
    Secret(secret::Options),
    /// Lay out the inventory and its keys so that each device fetches only its own
    Shard,
    /// Sign a branch's tree onto the branch that devices follow
    Release(release::Options),
    /// Show what the checked-out commit changes, and add your signature to it
    Endorse(endorse::Options),
    /// Write one file that takes a branch to devices without a network
    Bundle(bundle::Options),
    /// Show how the fleet is doing, or one device
    Status(status::Options),
    /// Have devices do something that their commit lists
    #[command(subcommand)]
    Task(task::Command),
    /// Read a log of a device
    Logs(remote::logs::Options),
    /// Reach a port on a device's loopback
    Tunnel(remote::tunnel::Options),
    /// Run ssh through a tunnel, with the host key that the device has signed
    Ssh(remote::ssh::Options),
    /// List what devices cannot mend by themselves, and approve remedies
    #[command(subcommand)]
    Gap(gap::Command),
    /// Accept new devices, change their labels, and retire old ones
    #[command(subcommand)]
    Device(device::Command),
    /// Watch and steer the waves
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Say who may use the status server, and for what
    #[command(subcommand)]
    Operator(operator::Command),
    /// Write a mounted image's agent.toml, and check that it would work
    #[command(mut_arg("image", |image| image.required(true)))]
    Provision(Box<trimtab_agent::Provision>),
    /// Write JSON Schemas, shell completions and man pages
    Generate {
        #[arg(value_name = "DIR")]
        into: PathBuf,
    },
}

fn main() -> ExitCode {
    // The processes of `demo` and `try`, so that those need no other binary.
    let arguments = || std::env::args_os().skip(1);
    match arguments().next() {
        Some(word) if word == "demo-agent" => return trimtab_agent::main(arguments()),
        Some(word) if word == "demo-server" => return trimtab_server::main(arguments()),
        _ => {}
    }
    trimtab_sys::log::init_quiet();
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
    match cli.command {
        Command::Provision(options) => {
            let (text, code) = options.run(None, false)?;
            text.lines().for_each(|line| say!("{line}"));
            return Ok(code.into());
        }
        Command::Generate { into } => generate::run(&into, Cli::command())?,
        Command::Check => check::run(&Repo::find()?)?,
        Command::Render(options) => render::run(&Repo::find()?, &options)?,
        Command::Plan(options) => return plan::run(&Repo::find()?, &options),
        Command::Try(options) => return tryout::run(&options),
        Command::Verify(options) => return verify::run(&options),
        Command::App(command) => update::app(&Repo::find()?, &command)?,
        Command::Os(command) => update::os(&Repo::find()?, command)?,
        Command::Agent(command) => update::agent(&Repo::find()?, &command)?,
        Command::Demo(options) => demo::run(&options)?,
        Command::Init(options) => init::run(&options)?,
        Command::Id => say!("{}", fleet_id(&Repo::find()?.work_tree()?)?),
        Command::Trust(command) => trust::run(&Repo::find()?, &command)?,
        Command::Secret(options) => secret::run(&Repo::find()?, &options)?,
        Command::Shard => shard::run(&Repo::find()?)?,
        Command::Release(options) => release::run(&Repo::find()?, &options)?,
        Command::Endorse(options) => endorse::run(&Repo::find()?, &options)?,
        Command::Bundle(options) => bundle::run(&Repo::find()?, &options)?,
        Command::Status(options) => status::run(&options)?,
        Command::Task(command) => return task::run(&command),
        Command::Logs(options) => remote::logs::run(&options)?,
        Command::Tunnel(options) => remote::tunnel::run(&options)?,
        Command::Ssh(options) => remote::ssh::run(&options)?,
        Command::Gap(command) => gap::run(&command)?,
        Command::Device(command) => device::run(&command)?,
        Command::Rollout(command) => rollout::run(&command)?,
        Command::Operator(command) => operator::run(&command)?,
    }
    Ok(ExitCode::SUCCESS)
}
