//! One check of a probe.

use std::time::Duration;

use reqwest::Client;
use tokio::net::TcpStream;
use trimtab_fleet::{
    spec::probe::{Check, Probe},
    version,
};
use trimtab_sys::web;

use super::verdict::Reading;
use crate::host::{Machine, Network, child};

const BODY_BYTES: usize = 64 << 10;

/// A failure reads as the rest of a sentence that starts with the probe's id.
pub async fn read(probe: &Probe, Machine { root, network, .. }: &Machine) -> Reading {
    let timeout = probe.timeout.get();
    let output = match &probe.check {
        Check::Http(url) => get(url, timeout, network, probe.version.is_some()).await?,
        Check::Tcp(address) => match tokio::time::timeout(timeout, TcpStream::connect(address)).await {
            Ok(Ok(_)) => String::new(),
            Ok(Err(error)) => return Err(format!("cannot connect to {address}: {error}")),
            Err(_) => return Err(format!("cannot connect to {address}: no answer in time")),
        },
        Check::Command(argv) => {
            let output = child::run(child::declared(argv, &Default::default(), root)?, timeout)
                .await
                .map_err(|error| format!("fails: {error}"))?;
            if !output.status.success() {
                return Err(output.failure());
            }
            format!("{}\n{}", output.stdout, output.stderr)
        }
    };
    let found = || {
        version::find(&output).map(String::from).ok_or_else(|| "finds no version number in the output".into())
    };
    probe.version.as_ref().map(|_| found()).transpose()
}

async fn get(url: &str, timeout: Duration, network: &Network, with_body: bool) -> Result<String, String> {
    let failed = |error: reqwest::Error| format!("cannot get {url}: {}", web::cause(&error));
    // A plain request does not depend on whether `ca_file` can be read.
    let options = if url.starts_with("http:") { web::Options::default() } else { network.options()? };
    // A probe asks about this device, which a proxy cannot answer for.
    let client: Client = web::builder(&options)?
        .no_proxy()
        .user_agent("trimtab-probe")
        .timeout(timeout)
        .build()
        .map_err(failed)?;
    let mut response = client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() && !response.status().is_redirection() {
        return Err(format!("gets {} from {url}", response.status()));
    }
    let mut body = Vec::new();
    while with_body && body.len() < BODY_BYTES {
        let Some(chunk) = response.chunk().await.map_err(failed)? else { break };
        body.extend(chunk);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}
