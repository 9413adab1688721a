//! `trimtab status`

use std::{cmp::Reverse, collections::HashMap};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use trimtab_fleet::text::{clipped, counted, short_commit};
use trimtab_server::{
    device::{Cause, Device, Standing},
    gap::Listing,
};

use crate::{
    client::{self, ServerOptions},
    gap,
    terminal::say_json,
};

const GAPS: usize = 10;

#[derive(Deserialize)]
struct Page {
    devices: Vec<Value>,
    next: Option<String>,
}

/// Its cause, unless one of its gaps says the same.
fn other_trouble(device: &Device) -> Option<&Cause> {
    device
        .cause
        .as_ref()
        .filter(|cause| !device.gaps.iter().any(|own| Cause::is_about(&cause.sentence, &own.gap.resource)))
}

/// By how they stand, and then by their highest score, as on the dashboard.
fn sort(devices: &mut [Device], listing: &Listing) {
    let scores: HashMap<_, _> = listing.gaps.iter().map(|gap| (&gap.id, gap.score.total)).collect();
    let mut sharing = HashMap::<_, usize>::new();
    devices
        .iter()
        .filter_map(other_trouble)
        .for_each(|cause| *sharing.entry(cause.id.clone()).or_default() += 1);
    devices.sort_by_cached_key(|device| {
        let of_cause =
            other_trouble(device).and_then(|cause| cause.score(sharing[&cause.id])).map(|score| score.total);
        let of_gaps = device.gaps.iter().filter_map(|own| scores.get(&own.id).copied());
        (device.standing, Reverse(of_gaps.chain(of_cause).max()))
    });
}

pub fn run(options: &ServerOptions) -> Result<()> {
    let client = options.server.connect()?;
    let (devices, gaps) = (fetch(&client)?, gap::fetch(&client)?);
    if options.json {
        say_json(&serde_json::json!({"devices": devices, "next": null, "gaps": gaps["gaps"]}));
        return Ok(());
    }
    let (mut devices, listing): (Vec<Device>, Listing) = (client::read(devices.into())?, client::read(gaps)?);
    sort(&mut devices, &listing);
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
    if !listing.gaps.is_empty() {
        say!("");
        gap::print(&listing, GAPS);
        say!("");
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
