//! `trimtab status`

mod device;

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use anyhow::Result;
use clap::Args;
use reqwest::Method;
use trimtab_fleet::{
    text::{clipped, counted, short_commit},
    vitals::{folded, with_unit},
};
use trimtab_server::{
    device::{Cause, Device, Standing},
    gap::Listing,
};

use crate::{
    client::{self, ServerOptions},
    gap,
    secret::condition,
    terminal::say_json,
};

const GAPS: usize = 10;

#[derive(Args)]
pub struct Options {
    /// Show this one device in full
    #[arg(value_name = "ID", conflicts_with_all = ["labels", "vital", "sort"])]
    device: Option<String>,
    /// Only devices with this label. May be repeated
    #[arg(long = "match", value_name = "LABEL=VALUE", value_parser = condition)]
    labels: Vec<(String, String)>,
    /// Only devices that meet this, such as "disk over 90%" or "security>0". May be repeated
    #[arg(long, value_name = "CONDITION")]
    vital: Vec<String>,
    /// Order the devices by this vital, the highest first
    #[arg(long, value_name = "VITAL")]
    sort: Option<String>,
    /// The lowest first
    #[arg(long, requires = "sort")]
    ascending: bool,
    #[command(flatten)]
    common: ServerOptions,
}

impl Options {
    fn terms(&self) -> Vec<(&str, String)> {
        let labels = self.labels.iter().map(|(label, value)| ("label", format!("{label}={value}")));
        let vitals = self.vital.iter().map(|condition| ("vital", condition.clone()));
        let order = self.ascending.then(|| ("order", "asc".into()));
        labels.chain(vitals).chain(self.sort.clone().map(|name| ("sort", name))).chain(order).collect()
    }

    /// Those that it names, each once.
    fn vitals(&self) -> BTreeSet<String> {
        let names =
            self.vital.iter().filter_map(|condition| condition.trim().split([' ', '<', '>', '=']).next());
        names.chain(self.sort.as_deref()).map(|name| folded(name).into()).collect()
    }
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

pub fn run(options: &Options) -> Result<()> {
    let (client, terms) = (options.common.server.connect()?, options.terms());
    if let Some(id) = &options.device {
        return device::run(&client, id, options.common.json);
    }
    let terms: Vec<_> = terms.iter().map(|(name, value)| (*name, value.as_str())).collect();
    let (devices, gaps) =
        (client.ask_all(&["devices"], &terms, "devices")?, client.ask(Method::GET, &["gaps"], &terms)?);
    if options.common.json {
        say_json(&serde_json::json!({"devices": devices, "next": null, "gaps": gaps["gaps"]}));
        return Ok(());
    }
    let (mut devices, listing): (Vec<Device>, Listing) = (client::read(devices.into())?, client::read(gaps)?);
    if options.sort.is_none() {
        sort(&mut devices, &listing);
    }
    let vitals = options.vitals();
    let columns = |commit: &str, cell: &dyn Fn(&str) -> String| {
        let cells = vitals.iter().map(|name| format!("  {:1$}", cell(name), name.len().max(8)));
        format!("{commit:10}{}", cells.collect::<String>()).trim_end().to_owned()
    };
    let width =
        devices.iter().map(|device| device.device.len().min(64)).max().unwrap_or(0).max("DEVICE".len());
    let row = |device: &str, [link, source, sync, health]: [&str; 4], commit: &str| {
        say!("{device:width$}  {link:10}  {source:11}  {sync:11}  {health:11}  {commit}")
    };
    row("DEVICE", ["LINK", "SOURCE", "SYNC", "HEALTH"], &columns("COMMIT", &str::to_uppercase));
    for device in &devices {
        row(
            &device.device,
            device.axes().map(|(_, value)| value.unwrap_or("-")),
            &columns(device.commit.as_deref().map_or("-", short_commit), &|name| {
                let value = device.vitals.as_ref().and_then(|vitals| vitals.value(name));
                value.map_or("-".into(), |value| with_unit(name, value))
            }),
        );
        if let Some(reason) =
            if device.standing == Standing::Retired { Some("retired") } else { device.headline() }
        {
            say!("  {}", clipped(reason, 600));
        }
    }
    if !options.vital.is_empty() {
        remark!(
            "A device that does not report such a vital is left out. `--sort` alone shows which those are."
        );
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
