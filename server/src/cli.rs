//! The command line.

use std::{
    ffi::OsString,
    fs::{File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, Parser, Subcommand};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    task::block_in_place,
};
use trimtab_fleet::{Digest, duration::Span, text::one_line};
use trimtab_git::{Access, Remote, Token, check_branch, record, web};

use crate::{
    adviser::{self, Adviser},
    alerts::Alerts,
    app::App,
    auth::Auth,
    database::Database,
    follow::Following,
    listener,
    mirror::Mirror,
    tls,
    tokens::Tokens,
    upkeep,
};

const DATABASE: &str = "trimtab.db";
const SECRETS: &str = "\
Each secret comes from its variable, or else is made at the first start and kept in DIR:
  TRIMTAB_TOKEN        token        signs an operator in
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
    /// PostgreSQL, which several servers can share, in place of SQLite: postgres://USER:PASSWORD@HOST/NAME
    #[arg(long, env = "TRIMTAB_DATABASE", hide_env_values = true, value_name = "URL")]
    database: Option<String>,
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
    /// Speak HTTPS with this PEM certificate chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve the branch to enrolled devices, so that they need no credential for the repo
    #[arg(long)]
    mirror: bool,
    /// How many devices to tell of a commit each second
    #[arg(long, default_value = "50", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    hint_rate: u32,
    /// Post here when a rollout halts, or devices escalate or go silent
    #[arg(long, env = "TRIMTAB_ALERT_URL", hide_env_values = true, value_name = "URL")]
    alert_url: Option<String>,
    #[command(flatten)]
    adviser: adviser::Options,
}

pub fn command_line() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

pub fn main(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command = Cli::parse_from(arguments).command;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .with_max_level(tracing::Level::INFO)
        .log_internal_errors(false)
        .init();
    let done = match command {
        Command::Serve(options) => {
            tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
                // The pull thread may be using it until the process ends.
                Box::leak(Box::new(runtime)).block_on(serve(*options))
            })
        }
        Command::Backup { data, file } => back_up(&data, &file),
        Command::Migrate { data, database, ca_file } => migrate(&data, &database, ca_file.as_deref()),
    };
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("trimtab-server: {}", one_line(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn back_up(data: &Path, file: &Path) -> Result<()> {
    let database = data.join(DATABASE);
    let folder = std::path::absolute(file)?.parent().and_then(|folder| folder.canonicalize().ok());
    let is_inside =
        folder.is_some_and(|folder| data.canonicalize().is_ok_and(|data| folder.starts_with(data)));
    ensure!(!is_inside, "{} is in the server's own folder: name a file outside it", file.display());
    crate::database::back_up(&database, file)?;
    let _ = writeln!(
        io::stdout(),
        "Wrote {}. To restore it, stop the server and make it {}.",
        file.display(),
        database.display()
    );
    Ok(())
}

fn migrate(data: &Path, url: &str, ca_file: Option<&Path>) -> Result<()> {
    let file = data.join(DATABASE);
    ensure!(file.exists(), "there is no {}: give --data the server's folder", file.display());
    let (_claim, ca) =
        (claim(data)?, ca_file.map(web::read_ca).transpose().map_err(|message| anyhow!(message))?);
    let mut target = Database::postgres(url, &ca.unwrap_or_default())?;
    target.begin()?;
    let rows = target.fill_from(&mut Database::sqlite(&file)?)?;
    Tokens::load(data, &mut target)?;
    target.commit()?;
    let _ = writeln!(
        io::stdout(),
        "Copied {rows} rows. Start the server with --database, and with this folder. {} is no longer used.",
        file.display()
    );
    Ok(())
}

fn open(options: &Serve, ca: &[u8]) -> Result<App> {
    let data = &options.data;
    let mut database = match &options.database {
        Some(url) => Database::postgres(url, ca)?,
        None => Database::sqlite(&data.join(DATABASE))?,
    };
    database.begin()?;
    let tokens = Tokens::load(data, &mut database)?;
    database.commit().and_then(|()| database.contend())?;
    let mirror = options.mirror.then(|| Mirror::open(data, &options.branch)).transpose()?;
    App::new(options.fleet, database, Auth::new(tokens, options.fleet), mirror, options.hint_rate)
}

/// Two servers would each decide the rollout, or spoil each other's copy of the repo.
fn claim(data: &Path) -> Result<File> {
    let file = record::make_folder(data).and_then(|()| File::create(data.join("lock")));
    let file = file.with_context(|| {
        format!("cannot write to {} (give --data a folder that can be written)", data.display())
    })?;
    // A server that was killed a moment ago may not have let go yet.
    for _ in 0..40 {
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(file);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("another server is using {}: stop it, or give --data another folder", data.display())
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
    let (access, runtime) =
        (access(&options).map_err(|message| anyhow!(message))?, tokio::runtime::Handle::current());
    let tls = options
        .tls_cert
        .as_ref()
        .zip(options.tls_key.as_ref())
        .map(|(chain, key)| tls::acceptor(chain, key))
        .transpose()?;
    let alert_url = options.alert_url.as_deref().map(|url| {
        let url = reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.context("--alert-url is not a URL: write https://HOST/PATH")
    });
    let (alert_url, adviser) = (alert_url.transpose()?, Adviser::new(&options.adviser, &access.web)?);
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("cannot listen on {listen} (give --listen a free HOST:PORT)"))?;
    let _claim = claim(data)?;
    let app = Arc::new(block_in_place(|| open(&options, &access.web.ca))?);

    if let Some(url) = alert_url {
        let client = web::client(&access.web).map_err(|message| anyhow!(message))?;
        let (alerts, runtime) = (Alerts::new(app.clone(), url, client), runtime.clone());
        std::thread::spawn(move || alerts.keep_sending(&runtime));
    }
    if let Some(adviser) = adviser {
        adviser.start(app.clone(), runtime.clone());
    }
    let following = Following::new(app.clone(), data, options.branch, Remote::new(access, runtime));
    std::thread::spawn(move || following.keep_up(options.poll.get()));
    let beside = |work: fn(&App)| {
        let app = app.clone();
        std::thread::spawn(move || work(&app));
    };
    beside(|app| app.director.keep_reviewing(app));
    beside(upkeep::keep_up);
    if app.replica.is_shared() {
        beside(|app| app.replica.keep_in_step(app));
    }

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (tokens, scheme) = (&app.auth.tokens, if tls.is_some() { "https" } else { "http" });
    let query = if tokens.is_new { format!("?token={}", tokens.operator) } else { String::new() };
    let _ = writeln!(io::stdout(), "Dashboard: {scheme}://{}/{query}", reachable(listener.local_addr()?));
    if tokens.is_new {
        let mut address = listener.local_addr()?.to_string();
        if listener.local_addr()?.ip().is_unspecified() {
            address = format!("THIS-HOST:{}", listener.local_addr()?.port());
        }
        let (repo, fleet, join) = (if options.mirror { "" } else { " --repo URL" }, app.fleet, &tokens.join);
        let _ = writeln!(
            io::stdout(),
            "On a new device: trimtab-agent provision{repo} --server {scheme}://{address} --fleet {fleet} --join-token {join}"
        );
    }
    // Every acknowledged report is already on disk, so there is nothing to drain.
    tokio::select! {
        () = listener::serve(app.clone(), listener, tls) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    block_in_place(|| app.replica.exchange(&app).and_then(|()| app.flush(|| ())))
}

/// A browser cannot open 0.0.0.0.
fn reachable(address: SocketAddr) -> String {
    if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() }
}
