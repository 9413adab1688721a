//! What the server's parts share, and its routes.

use std::{
    sync::{Arc, Mutex, PoisonError, RwLock, mpsc::SyncSender},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;
use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, StatusCode, header},
    middleware::{from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::json;
use trimtab_fleet::{Digest, report};

use crate::{
    api,
    auth::{self, Auth},
    dashboard,
    database::Database,
    device::Device,
    follow::Repo,
    ingest,
    nonce::Nonces,
};

pub struct App {
    pub fleet: Digest,
    pub auth: Auth,
    pub nonces: Nonces,
    database: Mutex<Database>,
    repo: RwLock<Arc<Repo>>,
    look_now: SyncSender<()>,
}

/// An answer of the API that is not the thing asked for.
pub struct Failure(pub StatusCode, pub String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

/// Seconds since 1970, by the server's clock, which is the only one that is trusted.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs().cast_signed())
}

impl App {
    pub fn new(fleet: Digest, database: Database, auth: Auth, look_now: SyncSender<()>) -> Result<Self> {
        let repo =
            Repo { inventory: Arc::new(database.inventory(fleet)?.unwrap_or_default()), problem: None };
        Ok(Self {
            fleet,
            auth,
            nonces: Nonces::new()?,
            database: Mutex::new(database),
            repo: RwLock::new(Arc::new(repo)),
            look_now,
        })
    }

    pub fn repo(&self) -> Arc<Repo> {
        self.repo.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_repo(&self, repo: Repo) {
        *self.repo.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(repo);
    }

    /// Asks for an early look at the repo.
    pub fn look_now(&self) {
        let _ = self.look_now.try_send(());
    }

    /// Blocks while the database is in use.
    pub fn database(&self) -> std::sync::MutexGuard<'_, Database> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn query<T>(&self, query: impl FnOnce(&mut Database) -> Result<T>) -> Result<T, Failure> {
        tokio::task::block_in_place(|| query(&mut self.database())).map_err(|error| {
            tracing::error!("the database fails: {error:#}");
            Failure(StatusCode::INTERNAL_SERVER_ERROR, "the server's database fails: see its log".into())
        })
    }

    /// Up to `limit` devices of the inventory, from the id `first` on.
    pub fn devices(&self, first: &str, limit: usize) -> Result<Vec<Device>, Failure> {
        let (repo, now) = (self.repo(), now());
        let listed = repo.inventory.devices.range(first.to_owned()..).take(limit);
        self.query(|database| {
            listed
                .map(|(id, listed)| {
                    Ok(Device::new(
                        id,
                        listed,
                        database.last_report(id)?,
                        repo.inventory.commit.as_deref(),
                        now,
                    ))
                })
                .collect()
        })
    }

    pub fn device(&self, id: &str) -> Result<Device, Failure> {
        let found = self.devices(id, 1)?.pop().filter(|device| device.device == id);
        found.ok_or_else(|| Failure(StatusCode::NOT_FOUND, "the inventory has no such device".into()))
    }

    pub fn router(self: Arc<Self>) -> Router {
        let api = Router::new()
            .route("/api/v1/devices", get(api::devices))
            .route("/api/v1/devices/{id}", get(api::device))
            .route_layer(from_fn_with_state(self.clone(), auth::require_token));
        let pages = Router::new()
            .route("/", get(dashboard::fleet))
            .route("/devices/{id}", get(dashboard::device))
            .route_layer(from_fn_with_state(self.clone(), auth::require_session));
        Router::new()
            .route(report::PATH, post(ingest::receive).layer(DefaultBodyLimit::max(report::LARGEST)))
            .route("/healthz", get(async || "ok\n"))
            .route("/sign-in", post(auth::sign_in))
            .route("/sign-out", post(auth::sign_out))
            .route("/style.css", get(dashboard::style))
            .merge(api)
            .merge(pages.layer(map_response(no_store)))
            .fallback(async || Failure(StatusCode::NOT_FOUND, "there is no such route".into()))
            .with_state(self)
    }
}

async fn no_store(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
