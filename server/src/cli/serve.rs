//! `trimtab-server serve`: its flags, and putting the parts together.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use tokio::{
    net::TcpListener,
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};
use trimtab_fleet::duration::Span;
use trimtab_git::{Access, Remote, Token, check_branch};
use trimtab_protocol::Digest;
use trimtab_sys::web;

use super::data::{DATABASE, claim};
use crate::{
    auth::{Auth, Nonces, Tokens},
    command::Commands,
    counters::Counters,
    devices::Census,
    http::{self, DeviceService, OperatorService, Tls, TrustedProxy},
    intake::Intake,
    jobs::{
        adviser::{self, Adviser},
        alerts::{self, Alerts},
        bridge, census, maintenance, replication, review, watch,
    },
    query::Queries,
    repo::{Mirror, RepoFollower},
    rollout::controller::RolloutController,
    sessions::Sessions,
    sso::{self, SingleSignOn},
    state::{RepoStatus, State},
    store::Store,
};

#[derive(Args)]
pub struct Serve {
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
    /// Believe X-Forwarded-For from this IP address, or from a network such as 10.0.0.0/24. Repeatable
    #[arg(long, value_name = "ADDRESS")]
    trusted_proxy: Vec<TrustedProxy>,
    /// Serve the branch to enrolled devices, so that they need no credential for the repo
    #[arg(long)]
    mirror: bool,
    /// How long a browser stays signed in
    #[arg(long, default_value = "7d", value_name = "DURATION")]
    session_age: Span,
    /// How many devices to tell of a commit each second
    #[arg(long, default_value = "50", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    hint_rate: u32,
    #[command(flatten)]
    alerts: alerts::Options,
    #[command(flatten)]
    adviser: adviser::Options,
    #[command(flatten)]
    sso: sso::Options,
}

pub fn serve(options: Serve) -> Result<()> {
    // The jobs may be using it until the process ends.
    let runtime: &Runtime = Box::leak(Box::new(Runtime::new()?));
    let access = access(&options).map_err(|message| anyhow!(message))?;
    let files = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
    let tls = files.map(|(chain, key)| Tls::new(chain, key)).transpose()?;
    let (targets, adviser) = (options.alerts.targets()?, Adviser::new(&options.adviser, &access.web)?);
    let sso = SingleSignOn::new(&options.sso, &access.web)?;
    let listener = runtime
        .block_on(TcpListener::bind(&options.listen))
        .with_context(|| format!("cannot listen on {} (give --listen a free HOST:PORT)", options.listen))?;
    let _claim = claim(&options.data)?;
    let (state, tokens, mirror) = open(&options, &access.web.ca)?;
    let banner = banner(&options, listener.local_addr()?, &tokens);
    spawn_job(&state, watch::clock);
    spawn_job(&state, watch::database);
    let (auth, counters) = (Arc::new(Auth::new(tokens, options.fleet)), Arc::new(Counters::default()));
    let rollout = Arc::new(RolloutController::new(state.clone()));
    rollout.review()?;

    let census = Arc::new(Census::default());
    let settings = adviser.as_ref().map(|adviser| adviser.settings.clone());
    let intake = Intake { state: state.clone(), rollout: rollout.clone(), counters: counters.clone() };
    let queries = Queries {
        state: state.clone(),
        census: census.clone(),
        counters: counters.clone(),
        adviser: settings.clone(),
    };
    let commands = Commands {
        state: state.clone(),
        census: census.clone(),
        rollout: rollout.clone(),
        adviser: settings,
    };
    let router = http::router(
        DeviceService::new(auth.clone(), intake, mirror.clone(), options.hint_rate),
        OperatorService::new(
            Sessions::new(auth.clone(), state.clone(), options.session_age.whole_seconds()),
            queries,
            commands,
            sso,
        ),
        options.trusted_proxy,
    );

    if !targets.is_empty() {
        let client = web::client(&access.web).map_err(|message| anyhow!(message))?;
        let alerts = Alerts::new(state.clone(), census.clone(), counters, targets, client);
        thread::spawn(|| alerts.run(runtime.handle()));
    }
    if let Some(adviser) = adviser {
        let census = census.clone();
        spawn_job(&state, move |state| adviser.run(state, &census, runtime.handle()));
    }
    let remote = Remote::new(access, runtime.handle().clone());
    let follower =
        RepoFollower::new(state.clone(), rollout.clone(), mirror, &options.data, options.branch, remote);
    thread::spawn(move || follower.run(options.poll.get()));
    spawn_job(&state, move |state| census::run(state, &census));
    spawn_job(&state, move |state| review::run(state, &rollout));
    spawn_job(&state, move |state| maintenance::run(state, &auth));
    if state.store.is_shared() {
        spawn_job(&state, replication::run);
        spawn_job(&state, bridge::send);
        spawn_job(&state, |state| bridge::listen(state, runtime.handle()));
    }

    runtime.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let _ = io::stdout().write_all(banner.as_bytes());
        // Every acknowledged report is already on disk, so there is nothing to drain.
        tokio::select! {
            () = http::serve(router, listener, tls) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        io::Result::Ok(())
    })?;
    if state.store.is_shared() {
        state.exchange(Duration::ZERO)?;
    }
    Ok(maintenance::flush_heartbeats(&state, Duration::ZERO)?)
}

fn spawn_job(state: &Arc<State>, job: impl FnOnce(&State) + Send + 'static) {
    let state = state.clone();
    thread::spawn(move || job(&state));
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

fn open(options: &Serve, ca: &[u8]) -> Result<(Arc<State>, Tokens, Option<Arc<Mirror>>)> {
    let store = match &options.database {
        Some(url) => Store::postgres(url, ca)?,
        None => Store::sqlite(&options.data.join(DATABASE))?,
    };
    let mut transaction = store.begin()?;
    let tokens = Tokens::load(&options.data, &mut transaction)?;
    transaction.commit()?;
    store.contend()?;
    let mirror = options.mirror.then(|| Mirror::open(&options.data, &options.branch)).transpose()?;
    let mirrored = mirror.as_ref().map_or(Ok(None), Mirror::tip).unwrap_or_else(|error| {
        tracing::warn!("the mirror cannot be read, and is not served until a pull has mended it: {error:#}");
        None
    });
    let inventory = store.read(|reader| reader.inventory(options.fleet))?.unwrap_or_default();
    let (repo, nonces) = (RepoStatus::stored(inventory, mirrored), Nonces::new(&tokens.nonce_key));
    Ok((Arc::new(State::load(options.fleet, store, repo, nonces)?), tokens, mirror.map(Arc::new)))
}

/// For standard output. Tokens are in it only at the start that has made them, when nobody knows them yet.
fn banner(options: &Serve, address: SocketAddr, tokens: &Tokens) -> String {
    let scheme = if options.tls_cert.is_some() { "https" } else { "http" };
    // Neither a browser nor a device can open 0.0.0.0.
    let url = |host: &str| match address.ip().is_unspecified() {
        true => format!("{scheme}://{host}:{}", address.port()),
        false => format!("{scheme}://{address}"),
    };
    let (dashboard, server, Tokens { operator, join, .. }) = (url("localhost"), url("THIS-HOST"), tokens);
    if !tokens.is_new {
        return format!("Dashboard: {dashboard}/\n");
    }
    let (repo, fleet) = (if options.mirror { "" } else { " --repo URL" }, options.fleet);
    format!(
        "Dashboard: {dashboard}/?token={operator}\n\
         On a new device: trimtab-agent provision{repo} --server {server} --fleet {fleet} --join-token {join}\n"
    )
}
