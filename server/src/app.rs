//! What the server's parts share.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::sync::watch;
use trimtab_fleet::{Digest, report::Guidance, rollout::Rollout};

use crate::{
    adviser,
    approval::Approvals,
    auth::Auth,
    bell::Bell,
    database::Database,
    director::Director,
    follow::Repo,
    intake::line::Pacers,
    limits::Limits,
    metrics::Counters,
    mirror::Mirror,
    nonce::Nonces,
    replica::{Replica, Writing},
    roster::Roster,
};

/// How many devices' heartbeats go into one transaction, for which reports wait.
const PULSES: usize = 1024;

/// Whoever needs both locks takes the database's before the roster's.
pub struct App {
    pub fleet: Digest,
    pub auth: Auth,
    pub nonces: Nonces,
    pub limits: Limits,
    pub counters: Counters,
    pub pacers: Pacers,
    pub mirror: Option<Mirror>,
    pub director: Director,
    pub replica: Replica,
    pub approvals: Approvals,
    /// Its settings, if there is one.
    pub adviser: OnceLock<adviser::Standing>,
    /// Asks for an early look at the repo.
    pub bell: Bell,
    /// Its receivers are woken only by what may change a device's guidance.
    pub board: watch::Sender<Board>,
    database: Mutex<Database>,
    roster: Mutex<Roster>,
}

/// The repo and the rollout at one instant.
#[derive(Clone)]
pub struct Board {
    pub repo: Arc<Repo>,
    /// `None` until the repo has been read.
    pub rollout: Option<Arc<Rollout>>,
}

/// An answer of the API that is not the thing asked for.
#[derive(Debug)]
pub struct Failure(pub StatusCode, pub String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl Failure {
    pub fn of_database(error: anyhow::Error) -> Self {
        tracing::error!("the database fails: {error:#}");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "the server's database fails: see its log".into())
    }
}

/// Seconds since 1970, by the server's clock, which is the only one that is trusted.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs().cast_signed())
}

pub fn now_in_micros() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_micros().try_into().unwrap_or(0))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl App {
    pub fn new(
        fleet: Digest,
        mut database: Database,
        auth: Auth,
        mirror: Option<Mirror>,
        hint_rate: u32,
    ) -> Result<Self> {
        let repo = Repo::stored(database.inventory(fleet)?.unwrap_or_default(), mirror.as_ref());
        let app = Self {
            fleet,
            nonces: Nonces::new(&auth.tokens.nonce_key),
            auth,
            limits: Limits::default(),
            counters: Counters::default(),
            pacers: Pacers::new(hint_rate),
            mirror,
            director: Director::default(),
            replica: Replica::new(database.is_shared()),
            approvals: Approvals::default(),
            adviser: OnceLock::new(),
            bell: Bell::default(),
            board: watch::channel(Board { repo: Arc::new(repo), rollout: None }).0,
            roster: Mutex::new(Roster::new()),
            database: Mutex::new(database),
        };
        // Its first transaction reads the roster and the rollout.
        app.write(|_| Ok(()))?;
        app.director.review(&app)?;
        Ok(app)
    }

    pub fn board(&self) -> Board {
        self.board.borrow().clone()
    }

    /// Blocks while the database is in use.
    pub fn database(&self) -> MutexGuard<'_, Database> {
        lock(&self.database)
    }

    pub fn roster(&self) -> MutexGuard<'_, Roster> {
        lock(&self.roster)
    }

    pub fn query<T>(&self, query: impl FnOnce(&mut Database) -> Result<T>) -> Result<T, Failure> {
        tokio::task::block_in_place(|| query(&mut self.database())).map_err(Failure::of_database)
    }

    /// In one transaction. Blocks, as [`App::database`] does.
    pub fn write<T>(&self, change: impl FnOnce(&mut Database) -> Result<T>) -> Result<T> {
        let mut writing = Writing::begin(self)?;
        change(&mut writing).and_then(|result| writing.commit().map(|()| result))
    }

    /// [`App::write`], for a request.
    pub fn change<T>(&self, change: impl FnOnce(&mut Database) -> Result<T>) -> Result<T, Failure> {
        tokio::task::block_in_place(|| self.write(change)).map_err(Failure::of_database)
    }

    pub fn check_database(&self) -> Result<(), Failure> {
        match self.replica.is_cut_off() {
            true => Err(Failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "this server cannot reach its database: see its log".into(),
            )),
            false => Ok(()),
        }
    }

    /// Takes in what the other servers have done, for a request that cannot wait for the next tick.
    pub fn catch_up(&self) -> Result<(), Failure> {
        if self.replica.is_shared() { self.change(|_| Ok(())) } else { Ok(()) }
    }

    /// Shows a rollout that is on disk, together with `repo`. Call it with the database locked.
    pub fn publish(&self, rollout: Option<Rollout>, repo: Option<Repo>) {
        let gates = |rollout: &Rollout| {
            let stages: Vec<_> =
                rollout.stages().into_iter().map(|stage| (stage.commit, stage.halted)).collect();
            (stages, rollout.state(), rollout.is_rebuilding())
        };
        self.board.send_if_modified(|board| {
            let is_news =
                repo.is_some() || board.rollout.as_deref().map(gates) != rollout.as_ref().map(gates);
            board.rollout = rollout.map(Arc::new);
            repo.into_iter().for_each(|repo| board.repo = Arc::new(repo));
            is_news
        });
    }

    /// Has every line look whether its device's guidance has changed.
    pub fn hint(&self) {
        self.board.send_modify(|_| {});
    }

    /// Stores what heartbeats have changed, which is kept in memory in between. `rest` is called between transactions.
    pub fn flush(&self, rest: impl Fn()) -> Result<()> {
        let mut devices = self.roster().take_stale();
        // In the tables' order, so that each page is written once.
        devices.sort_unstable();
        devices.chunks(PULSES).try_for_each(|devices| {
            self.write(|database| {
                let pulses = self.roster().take_pulses(devices);
                database.record_pulses(&pulses, now())
            })
            .map(|()| rest())
        })
    }

    /// `opened` is what the device says was last open to it.
    pub fn guidance(&self, id: &str, opened: Option<&str>) -> Guidance {
        let Board { repo, rollout } = self.board();
        let key = repo.inventory.devices.get(id).and_then(|listed| listed.key.as_ref());
        // While it rebuilds, the server does not know this device's wave, and must not overwrite its witness.
        let open = rollout.as_ref().and_then(|rollout| {
            rollout
                .offer(id)
                .filter(|open| !rollout.is_rebuilding() || opened.is_none_or(|opened| opened == *open))
        });
        Guidance {
            tip: repo.tip.clone(),
            open: open.map(String::from),
            wave: rollout
                .as_ref()
                .map(|rollout| rollout.name_of(rollout.wave_of(id)).into())
                .unwrap_or_default(),
            following: repo.following,
            mirror: key.filter(|_| repo.mirrored).map(|key| self.nonces.ticket(id, key, now())),
            remedies: self.approvals.orders(id, now()),
        }
    }
}
