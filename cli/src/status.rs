//! `trimtab status`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;
use trimtab_fleet::text::{clipped, counted, short_commit};
use trimtab_git::web;
use trimtab_server::device::{Device, Standing};

use crate::say_json;

#[derive(Args)]
pub struct Options {
    /// The status server. The sign-in link that it prints will do, token and all
    #[arg(long, env = "TRIMTAB_SERVER", hide_env_values = true, value_name = "URL")]
    server: String,
    /// Better given in the environment, where `ps` does not show it
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Page {
    /// Kept as they came, so that --json passes on a newer server's fields.
    devices: Vec<Value>,
    next: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let devices =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(options))?;
    if options.json {
        say_json(&serde_json::json!({"devices": devices, "next": null}));
        return Ok(());
    }
    let mut devices: Vec<Device> = serde_json::from_value(devices.into())
        .context("the server's answer is of a newer kind (upgrade trimtab, or use --json)")?;
    devices.sort_by_key(Device::standing);
    let width =
        devices.iter().map(|device| device.device.len().min(64)).max().unwrap_or(0).max("DEVICE".len());
    let row = |device: &str, [link, source, sync, health]: [&str; 4], commit: &str| {
        say!("{device:width$}  {link:10}  {source:11}  {sync:11}  {health:11}  {commit}")
    };
    row("DEVICE", ["LINK", "SOURCE", "SYNC", "HEALTH"], "COMMIT");
    for device in &devices {
        row(
            &device.device,
            device.axes().map(|(_, value)| value.unwrap_or("-")),
            device.commit.as_deref().map_or("-", short_commit),
        );
        if let Some(reason) =
            if device.standing() == Standing::Retired { Some("retired") } else { device.headline() }
        {
            say!("  {}", clipped(reason, 600));
        }
    }
    let count = |standing| devices.iter().filter(|device| device.standing() == standing).count();
    let [well, changing, failing, silent] =
        [Standing::Well, Standing::Changing, Standing::Failing, Standing::Silent].map(count);
    say!(
        "{}: {well} well, {changing} changing, {failing} in need of attention, {silent} silent",
        counted(devices.len(), "device")
    );
    Ok(())
}

async fn fetch(options: &Options) -> Result<Vec<Value>> {
    let url = Url::parse(&options.server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.context("--server is not a URL: write http://HOST:PORT or https://HOST")?;
    let in_link = url.query_pairs().find(|(name, _)| name == "token").map(|(_, token)| token.into_owned());
    let token = in_link.or(options.token.clone()).context("the server needs its token: set TRIMTAB_TOKEN")?;
    let server = url.origin().ascii_serialization();
    url.set_path(&format!("{}/api/v1/devices", url.path().trim_end_matches('/')));
    let ca = options
        .ca_file
        .as_deref()
        .map(web::read_ca)
        .transpose()
        .map_err(|message| anyhow!(message))?
        .unwrap_or_default();
    let client = web::client(&web::Options { ca, proxy: None }).map_err(|message| anyhow!(message))?;
    let unreachable = |error| anyhow!("cannot reach {server}: {}", web::explain(&error));

    let (mut devices, mut cursor) = (Vec::new(), String::new());
    loop {
        url.query_pairs_mut().clear().append_pair("limit", "1000").append_pair("cursor", &cursor);
        let response = client
            .get(url.clone())
            .bearer_auth(token.trim())
            .timeout(Duration::from_secs(60))
            .send()
            .await
            .map_err(unreachable)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED => {
                bail!("{server} refuses the token: set TRIMTAB_TOKEN to the server's")
            }
            status => bail!("{server} answers {status}: check --server"),
        }
        let page = serde_json::from_slice::<Page>(&response.bytes().await.map_err(unreachable)?);
        let page =
            page.map_err(|_| anyhow!("{server} does not answer as a Trimtab server: check --server"))?;
        devices.extend(page.devices);
        let Some(next) = page.next else { return Ok(devices) };
        ensure!(next != cursor, "{server} gives the same page again: check any proxy in front of it");
        cursor = next;
    }
}
