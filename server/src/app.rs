//! What the server's parts share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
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
    auth::Auth,
    database::Database,
    director::Director,
    follow::{Bell, Repo},
    intake::line::Pacers,
    limits::Limits,
    metrics::Counters,
    mirror::Mirror,
    nonce::Nonces,
    roster::Roster,
};

/// Whoever needs several locks takes them in this order: the director's, the database, the roster.
pub struct App {
    pub fleet: Digest,
    pub auth: Auth,
    pub nonces: Nonces,
    pub limits: Limits,
    pub counters: Counters,
    pub pacers: Pacers,
    pub mirror: Option<Mirror>,
    pub director: Director,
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

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl App {
    pub fn new(
        fleet: Digest,
        database: Database,
        auth: Auth,
        mirror: Option<Mirror>,
        hint_rate: u32,
    ) -> Result<Self> {
        let repo = Repo::stored(database.inventory(fleet)?.unwrap_or_default(), mirror.as_ref());
        let app = Self {
            fleet,
            auth,
            nonces: Nonces::new()?,
            limits: Limits::default(),
            counters: Counters::default(),
            pacers: Pacers::new(hint_rate),
            mirror,
            director: Director::new(database.rollout(fleet)?),
            bell: Bell::default(),
            board: watch::channel(Board { repo: Arc::new(repo), rollout: None }).0,
            roster: Mutex::new(Roster::new(database.last_reports()?)),
            database: Mutex::new(database),
        };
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

    /// Stores what heartbeats have changed, which is kept in memory in between.
    pub fn flush(&self) -> Result<()> {
        let mut database = self.database();
        let pulses = self.roster().take_pulses();
        database.record_pulses(&pulses, now())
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
        }
    }
}
