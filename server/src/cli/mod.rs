//! The command line.

mod data;
mod serve;
mod test_alert;

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use trimtab_protocol::text::one_line;

use self::serve::Serve;

const SECRETS: &str = "\
Each secret comes from its variable, or else is made at the first start and kept in DIR:
  TRIMTAB_TOKEN        token        signs an admin in
  TRIMTAB_READ_TOKEN   read-token   signs in to look, and for /metrics
  TRIMTAB_JOIN_TOKEN   join-token   lets a new device ask to be accepted
  TRIMTAB_HOOK_SECRET  hook-secret  is the secret of the forge's webhook";

/// Shows how a Trimtab fleet is doing.
#[derive(Parser)]
#[command(name = "trimtab-server", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Take reports, and serve the dashboard and the API
    #[command(after_help = SECRETS)]
    Serve(Box<Serve>),
    /// Copy the database, also while a server is using it
    Backup {
        /// The server's folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
        /// Where to write the copy
        file: PathBuf,
    },
    /// Copy a stopped server's SQLite database and tokens into an empty PostgreSQL database
    Migrate {
        /// The server's folder
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
        /// postgres://USER:PASSWORD@HOST/NAME
        #[arg(long, env = "TRIMTAB_DATABASE", hide_env_values = true, value_name = "URL")]
        database: String,
        /// PEM certificates to trust beside the system's
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
    },
    /// Send a test message to each target of alerts, and say which have accepted it
    TestAlert(test_alert::TestAlert),
}

pub fn command_line() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = Cli::parse_from(arguments).command;
    trimtab_sys::log::init_with_time();
    let done = match command {
        Command::Serve(options) => serve::serve(*options),
        Command::Backup { data, file } => data::back_up(&data, &file),
        Command::Migrate { data, database, ca_file } => data::migrate(&data, &database, ca_file.as_deref()),
        Command::TestAlert(options) => test_alert::send(&options),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trimtab-server: {}", one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}
