//! Bounds on connections and requests. docs/reference/server.md lists these.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    extract::Request,
    http::{StatusCode, header},
    middleware::Next,
    response::Response,
};
use tokio::sync::Semaphore;

use super::failure::Failure;
use crate::{auth::subscriber, locks::lock};

/// A whole fleet may come through one proxy or one carrier's address. Devices' streams do not count.
const CONNECTIONS_PER_ADDRESS: usize = 4096;
const REQUEST_TIME: Duration = Duration::from_secs(60);
const SMALL_BODY: u64 = 32 << 10;
static LARGE_BODIES: Semaphore = Semaphore::const_new(64);

/// How many are open from each address.
#[derive(Clone, Default)]
pub struct Connections(Arc<Mutex<HashMap<IpAddr, usize>>>);

/// Counts as an open connection until it is dropped.
pub struct ConnectionPermit(Connections, IpAddr);

impl Connections {
    pub fn permit(&self, from: IpAddr) -> Option<ConnectionPermit> {
        let (mut counts, from) = (lock(&self.0), subscriber(from));
        let count = counts.entry(from).or_default();
        (*count < CONNECTIONS_PER_ADDRESS).then(|| {
            *count += 1;
            ConnectionPermit(self.clone(), from)
        })
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        let Self(Connections(counts), from) = self;
        let mut counts = lock(counts);
        match counts.get_mut(from) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(counts.remove(from)),
        }
    }
}

/// Bounds the time of each request, and the memory that the bodies of all take together.
pub async fn bound(request: Request, next: Next) -> Result<Response, Failure> {
    let headers = request.headers();
    let length =
        headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let is_large = length > Some(SMALL_BODY) || headers.contains_key(header::TRANSFER_ENCODING);
    let answer = async {
        let _permit = if is_large { LARGE_BODIES.acquire().await.ok() } else { None };
        next.run(request).await
    };
    tokio::time::timeout(REQUEST_TIME, answer)
        .await
        .map_err(|_| Failure(StatusCode::REQUEST_TIMEOUT, "the request took over a minute: try again".into()))
}
