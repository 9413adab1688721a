//! The role that a request proves, with a bearer token or a browser's cookie.

use axum::http::{HeaderMap, header};

use super::peer::{Peer, credential};
use crate::{
    auth::{Auth, Role},
    error::Result,
};

#[derive(Clone, Copy)]
pub enum Identity {
    Bearer(Role),
    /// A browser sends it along wherever the request came from, so by itself it is enough only to read.
    Cookie(Role),
}

/// A request with a bearer token is judged by that alone.
pub fn identify(auth: &Auth, peer: Peer, headers: &HeaderMap) -> Result<Option<Identity>> {
    if let Some(token) = credential(headers, "bearer") {
        return Ok(auth.role_of_token(peer.address, token)?.map(Identity::Bearer));
    }
    let lines = headers.get_all(header::COOKIE).into_iter().filter_map(|line| line.to_str().ok());
    let cookies = lines.flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    let mut own = cookies.filter(|(name, _)| *name == auth.cookie_name);
    Ok(own.find_map(|(_, session)| auth.role_of_session(session)).map(Identity::Cookie))
}
