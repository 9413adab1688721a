//! How much one address or one device may ask of the server. docs/server.md lists these.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use tokio::sync::Semaphore;

use crate::{
    app::{App, Failure, lock},
    listener::Peer,
};

/// A whole fleet may come through one proxy or one carrier's address. Lines do not count.
const CONNECTIONS_PER_ADDRESS: usize = 4096;
const REQUEST_TIME: Duration = Duration::from_secs(60);
const SMALL_BODY: u64 = 32 << 10;
const LARGE_BODIES: usize = 64;
const ADDRESSES: usize = 100_000;
/// In characters. The tokens that the server makes have 40.
const UNGUESSABLE: usize = 32;

pub const DEVICE: Rate = Rate { burst: 100.0, per_second: 10.0 };
const GUESSES: Rate = Rate { burst: 30.0, per_second: 0.5 };

#[derive(Clone, Copy)]
pub struct Rate {
    burst: f32,
    per_second: f32,
}

/// A leaky bucket.
#[derive(Default)]
pub struct Bucket(Option<(f32, Instant)>);

impl Bucket {
    fn level(&self, rate: Rate) -> f32 {
        self.0.map_or(0.0, |(level, at)| (level - at.elapsed().as_secs_f32() * rate.per_second).max(0.0))
    }

    fn is_full(&self, rate: Rate) -> bool {
        self.level(rate) + 1.0 > rate.burst
    }

    pub fn take(&mut self, rate: Rate) -> Result<(), Failure> {
        if self.is_full(rate) {
            return Err(Failure(
                StatusCode::TOO_MANY_REQUESTS,
                "this device asks too often: wait a few seconds".into(),
            ));
        }
        self.0 = Some((self.level(rate) + 1.0, Instant::now()));
        Ok(())
    }
}

/// Each counts wrong secrets apart, so that a misconfigured device locks no operator out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Door {
    SignIn,
    Join,
    Hook,
}

pub struct Limits {
    guesses: Mutex<HashMap<(Door, IpAddr), Bucket>>,
    connections: Arc<Mutex<HashMap<IpAddr, usize>>>,
    large_bodies: Semaphore,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            guesses: Mutex::default(),
            connections: Arc::default(),
            large_bodies: Semaphore::new(LARGE_BODIES),
        }
    }
}

/// One subscriber has a whole /64.
fn subscriber(peer: Peer) -> IpAddr {
    match peer.address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// Counts as an open connection until it is dropped.
pub struct Seat(Arc<Mutex<HashMap<IpAddr, usize>>>, IpAddr);

impl Drop for Seat {
    fn drop(&mut self) {
        let mut connections = lock(&self.0);
        match connections.get_mut(&self.1) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(connections.remove(&self.1)),
        }
    }
}

impl Limits {
    pub fn seat(&self, peer: Peer) -> Option<Seat> {
        let mut connections = lock(&self.connections);
        let count = connections.entry(subscriber(peer)).or_default();
        (*count < CONNECTIONS_PER_ADDRESS).then(|| {
            *count += 1;
            Seat(self.connections.clone(), subscriber(peer))
        })
    }

    /// Passes on what a secret has proved, unless that address has sent too many wrong ones.
    ///
    /// `proved` has the secret that matched. Many devices and people may share one address, so one that
    /// is too long to guess always counts.
    pub fn guess<T>(&self, door: Door, peer: Peer, proved: Option<(T, &str)>) -> Result<Option<T>, Failure> {
        let is_unguessable = proved.as_ref().is_some_and(|(_, secret)| secret.len() >= UNGUESSABLE);
        let (mut guesses, key) = (lock(&self.guesses), (door, subscriber(peer)));
        if !is_unguessable && guesses.get(&key).is_some_and(|bucket| bucket.is_full(GUESSES)) {
            return Err(Failure(
                StatusCode::TOO_MANY_REQUESTS,
                "too many wrong tokens came from this address: wait a minute".into(),
            ));
        }
        let found = proved.map(|(found, _)| found);
        if found.is_none() && guesses.len() < ADDRESSES {
            guesses.entry(key).or_default().take(GUESSES)?;
        }
        Ok(found)
    }

    pub fn forget_old_guesses(&self) {
        lock(&self.guesses).retain(|_, bucket| bucket.level(GUESSES) > 0.0);
    }
}

/// Bounds the time of each request, and the memory that the bodies of all take together.
pub async fn bound(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response, Failure> {
    let headers = request.headers();
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let is_large = length > Some(SMALL_BODY) || headers.contains_key(header::TRANSFER_ENCODING);
    let answer = async {
        let _permit = if is_large { app.limits.large_bodies.acquire().await.ok() } else { None };
        next.run(request).await
    };
    tokio::time::timeout(REQUEST_TIME, answer)
        .await
        .map_err(|_| Failure(StatusCode::REQUEST_TIMEOUT, "the request took over a minute: try again".into()))
}
