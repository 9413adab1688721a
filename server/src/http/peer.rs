//! The other end of a request.

use std::net::IpAddr;

use axum::http::{HeaderMap, header};

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
}

/// What follows `scheme` in the `Authorization` header.
pub fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let mut values = headers.get_all(header::AUTHORIZATION).into_iter();
    let (given, credential) = values.find_map(|value| value.to_str().ok())?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}
