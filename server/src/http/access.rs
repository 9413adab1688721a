//! Who a request is from, by its bearer token or a browser's cookie.

use std::sync::Arc;

use axum::{
    extract::Request,
    http::{HeaderMap, header},
};

use super::{
    operator::{Caller, OperatorService},
    peer::{Peer, credential},
};
use crate::error::Result;

/// A browser may have several cookies of one name, for different paths or domains.
const MOST_COOKIES: usize = 3;

#[derive(Clone)]
pub enum Identity {
    Bearer(Caller),
    /// A browser sends it along wherever the request came from, so by itself it is enough only to read.
    Cookie(Caller),
}

impl Identity {
    pub fn caller(self) -> Caller {
        let (Self::Bearer(caller) | Self::Cookie(caller)) = self;
        caller
    }
}

pub fn cookies<'h>(headers: &'h HeaderMap, name: &str) -> impl Iterator<Item = &'h str> {
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    cookies.filter(move |(own, _)| *own == name).map(|(_, value)| value).take(MOST_COOKIES)
}

/// For the audit trail, if its sender is refused. The query is left out, since it may hold a token.
pub fn attempt(request: &Request) -> String {
    format!("send {} {}", request.method(), request.uri().path())
}

/// A request with a bearer token is judged by that alone.
pub async fn identify(
    service: &Arc<OperatorService>,
    peer: Peer,
    headers: &HeaderMap,
    attempt: String,
) -> Result<Option<Identity>> {
    if let Some(token) = credential(headers, "bearer").map(String::from) {
        let operator = service.sessions(move |sessions| sessions.with_token(peer.address, &token, &attempt));
        return Ok(Some(Identity::Bearer(service.caller(operator.await?))));
    }
    let values: Vec<_> = cookies(headers, &service.auth().cookie_name).map(String::from).collect();
    let operator = service.sessions(move |sessions| {
        values.iter().find_map(|cookie| sessions.with_cookie(peer.address, cookie).transpose()).transpose()
    });
    Ok(operator.await?.map(|operator| Identity::Cookie(service.caller(operator))))
}
