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

impl Peer {
    /// A proxy that ends TLS says so in a header.
    pub fn is_secure(self, headers: &HeaderMap) -> bool {
        self.tls || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https")
    }

    /// The server's address as the browser has it, unless that could be more than one word to a shell.
    pub fn origin(self, headers: &HeaderMap) -> Option<String> {
        let host = headers.get(header::HOST)?.to_str().ok()?;
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".:-_[]".contains(c));
        is_plain.then(|| format!("{}://{host}", if self.is_secure(headers) { "https" } else { "http" }))
    }
}

/// Whether the `Accept` header names that media type.
pub fn accepts(headers: &HeaderMap, kind: &str) -> bool {
    headers
        .get(header::ACCEPT)
        .and_then(|kinds| kinds.to_str().ok())
        .is_some_and(|kinds| kinds.contains(kind))
}
