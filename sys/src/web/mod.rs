//! The HTTP client that every part of Trimtab uses.

mod certificates;
mod patience;

use std::{error::Error, time::Duration};

use reqwest::{Client, ClientBuilder, NoProxy, Proxy, RequestBuilder, header, redirect::Policy};
use trimtab_protocol::{frame, secrets::Concealed, text::clipped};

pub use self::{
    certificates::tls_config,
    patience::{Busy, Patience},
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// PEM certificates to trust beside the system's.
    pub ca: Vec<u8>,
    /// Takes the place of `http_proxy` and `https_proxy`. Its URL may hold a password.
    pub proxy: Option<Concealed<String>>,
}

/// It follows no redirects: who may see a credential is for the caller to decide.
pub fn builder(options: &Options) -> Result<ClientBuilder, String> {
    let builder = Client::builder()
        .tls_backend_preconfigured(tls_config(&options.ca)?)
        .redirect(Policy::none())
        .connect_timeout(Duration::from_secs(30))
        // Keep-alive probes on an idle connection would cost more data than they save.
        .tcp_keepalive(None)
        // Some forges serve Git's protocol only to agents whose name starts like this.
        .user_agent(concat!("git/2.0 (trimtab ", env!("CARGO_PKG_VERSION"), ")"));
    let Some(proxy) = &options.proxy else { return Ok(builder) };
    let proxy = Proxy::all(proxy.expose()).map_err(|_| "`proxy` is not a URL: write \"http://HOST:PORT\"")?;
    Ok(builder.proxy(proxy.no_proxy(NoProxy::from_env())))
}

pub fn client(options: &Options) -> Result<Client, String> {
    builder(options)?.build().map_err(|error| cause(&error))
}

/// Has `request` ask for a WebSocket.
pub fn as_websocket(request: RequestBuilder) -> RequestBuilder {
    request
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, frame::WEBSOCKET)
        .header(header::SEC_WEBSOCKET_VERSION, "13")
        .header(header::SEC_WEBSOCKET_KEY, frame::websocket_key())
}

/// The innermost cause. The layers around it add only the URL, which may hold a secret.
pub fn cause(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "no answer in time".into();
    }
    match std::iter::successors(error.source(), |&cause| cause.source()).last() {
        Some(cause) => clipped(&cause.to_string(), 300),
        None => "the request failed".into(),
    }
}

/// [`cause`], and what to do about it.
pub fn explain(error: &reqwest::Error) -> String {
    let cause = cause(error);
    let fix = if cause.contains("UnknownIssuer") {
        "give the host's CA in `ca_file`, or with --ca-file"
    } else if cause.contains("certificate") {
        "check the host's certificate"
    } else {
        "check the address and the network"
    };
    format!("{cause}: {fix}")
}

pub fn read_ca(path: &std::path::Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read `ca_file` {}: {error}", path.display()))
}
