//! Bounds on connections and requests. docs/reference/server.md lists these.

mod bodies;

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use axum::{body::HttpBody, extract::Request, http::StatusCode, middleware::Next, response::Response};

use self::bodies::Budget;
use super::failure::Failure;
use crate::{auth::subscriber, locks::lock};

/// A whole fleet may come through one proxy or one carrier's address. Devices' streams do not count.
const CONNECTIONS_PER_ADDRESS: usize = 4096;
const REQUEST_TIME: Duration = Duration::from_secs(60);
static BODIES: LazyLock<Budget> = LazyLock::new(|| Budget::new(64 << 20));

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
    let answer = async {
        if request.body().is_end_stream() {
            return Ok(next.run(request).await);
        }
        // It is kept until the answer, since the handler has the body until then.
        let share = BODIES.share();
        tokio::select! {
            response = next.run(request.map(|body| share.meter(body))) => Ok(response),
            () = share.revoked() => Err(Failure(
                StatusCode::SERVICE_UNAVAILABLE,
                "the request came too slowly while the server needed its memory for others: try again".into(),
            )),
        }
    };
    tokio::time::timeout(REQUEST_TIME, answer).await.map_err(|_| {
        Failure(StatusCode::REQUEST_TIMEOUT, "the request took over a minute: try again".into())
    })?
}
