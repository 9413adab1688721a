//! `trimtab status`

use anyhow::{Result, ensure};
use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use trimtab_fleet::text::{clipped, counted, short_commit};
use trimtab_server::device::{Device, Standing};

use crate::{client, terminal::say_json};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    server: client::Options,
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Page {
    devices: Vec<Value>,
    next: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let devices = fetch(&options.server.connect()?)?;
    if options.json {
        say_json(&serde_json::json!({"devices": devices, "next": null}));
        return Ok(());
    }
    let mut devices: Vec<Device> = client::read(devices.into())?;
    devices.sort_by_key(|device| device.standing);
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
            if device.standing == Standing::Retired { Some("retired") } else { device.headline() }
        {
            say!("  {}", clipped(reason, 600));
        }
    }
    let count = |standing| devices.iter().filter(|device| device.standing == standing).count();
    let [well, changing, failing, silent] =
        [Standing::Well, Standing::Changing, Standing::Failing, Standing::Silent].map(count);
    say!(
        "{}: {well} well, {changing} changing, {failing} in need of attention, {silent} silent",
        counted(devices.len(), "device")
    );
    Ok(())
}

fn fetch(client: &client::Client) -> Result<Vec<Value>> {
    let (mut devices, mut cursor) = (Vec::new(), String::new());
    loop {
        let page: Page = client::read(client.ask(
            Method::GET,
            &["devices"],
            &[("limit", "1000"), ("cursor", &cursor)],
        )?)?;
        devices.extend(page.devices);
        let Some(next) = page.next else { return Ok(devices) };
        ensure!(next != cursor, "{} gives the same page again: check any proxy in front of it", client.name);
        cursor = next;
    }
}
