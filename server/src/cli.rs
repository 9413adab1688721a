//! The command line.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    sync::{Arc, mpsc},
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Parser, Subcommand};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use trimtab_fleet::{Digest, duration::Span, text::one_line, trust::Anchor};
use trimtab_git::{Access, Follower, Remote, Token, check_branch, record, web};

use crate::{app::App, auth::Auth, database::Database, follow};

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
    #[command(
        after_help = "People sign in with TRIMTAB_TOKEN. Without it, a token is made at the first start and kept in DIR/token."
    )]
    Serve(Serve),
}

#[derive(Args)]
struct Serve {
    /// The fleet repo: https, http, ssh or a local path
    #[arg(long, value_name = "URL")]
    repo: String,
    /// What `trimtab id` prints
    #[arg(long, value_name = "ID")]
    fleet: Digest,
    #[arg(long, default_value = "main", value_name = "B", value_parser = |name: &str| check_branch(name).map(|()| name.to_owned()))]
    branch: String,
    /// HOST:PORT
    #[arg(long, value_name = "ADDR")]
    listen: String,
    /// Where to keep the database and the repo's cache
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Time between looks at the repo
    #[arg(long, default_value = "15s", value_name = "DURATION")]
    poll: Span,
    /// A token for the repo, over HTTP
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A private key for the repo, over SSH
    #[arg(long, value_name = "FILE")]
    ssh_key: Option<PathBuf>,
    /// Accept only these SSH host keys
    #[arg(long, value_name = "FILE")]
    known_hosts: Option<PathBuf>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let Command::Serve(options) = Cli::parse_from(arguments).command;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_max_level(tracing::Level::INFO)
        .log_internal_errors(false)
        .init();
    let served = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        // The pull thread may be using it until the process ends.
        Box::leak(Box::new(runtime)).block_on(serve(options))
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trimtab-server: {}", one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn access(options: &Serve) -> Result<Access, String> {
    let ca = options.ca_file.as_deref().map(web::read_ca).transpose()?.unwrap_or_default();
    Ok(Access {
        token: options.token_file.as_deref().map(Token::read).transpose()?,
        ssh_key: options.ssh_key.clone(),
        known_hosts: options.known_hosts.clone(),
        web: web::Options { ca, proxy: None },
        ..Access::new(options.repo.parse().map_err(|message| format!("--repo {message}"))?)
    })
}

async fn serve(options: Serve) -> Result<()> {
    let (data, listen) = (&options.data, &options.listen);
    let remote =
        Remote::new(access(&options).map_err(|message| anyhow!(message))?, tokio::runtime::Handle::current());
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen} (give --listen a free HOST:PORT)"))?;
    record::make_folder(data).with_context(|| {
        format!("cannot create {} (give --data a folder that can be written)", data.display())
    })?;
    let database = Database::open(&data.join("trimtab.db"))?;
    let (auth, new_token) = Auth::load(data, options.fleet)?;
    let (look_now, requests) = mpsc::sync_channel(1);
    let app = Arc::new(App::new(options.fleet, database, auth, look_now)?);

    let follower =
        Follower::open(data, Anchor { fleet: options.fleet, branch: options.branch, min_policy: 0 });
    let (following, poll) = (app.clone(), options.poll.get());
    std::thread::spawn(move || follow::keep_following(&following, follower, remote, poll, &requests));

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let query = new_token.map(|token| format!("?token={token}")).unwrap_or_default();
    let _ = writeln!(io::stdout(), "Dashboard: http://{}/{query}", reachable(listener.local_addr()?));
    // Every acknowledged report is already on disk, so there is nothing to drain.
    tokio::select! {
        served = axum::serve(listener, app.router()) => Ok(served?),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// A browser cannot open 0.0.0.0.
fn reachable(address: SocketAddr) -> String {
    if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() }
}
