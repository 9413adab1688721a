//! The fleet for a spreadsheet.

use std::collections::BTreeSet;

use trimtab_protocol::{text::clipped, vitals::BUILTIN};

use crate::{
    devices::{DeviceView, describe},
    state::FleetSnapshot,
};

/// Devices name their own disks and numbers, and could make up any number of columns.
const MOST_VITALS: usize = 100;

/// A spreadsheet runs what starts like a formula, and some split a cell at a semicolon first.
fn cell(text: &str) -> String {
    let text = clipped(text, 600).replace(';', ",");
    if text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) { format!("'{text}") } else { text }
}

pub fn csv(chosen: &[DeviceView], snapshot: &FleetSnapshot) -> Vec<u8> {
    let labels: BTreeSet<_> = chosen.iter().flat_map(|view| view.entry.labels.keys()).collect();
    let measured = || chosen.iter().filter_map(|view| view.report()?.vitals.as_ref());
    let mut vitals = BTreeSet::new();
    for name in measured().flat_map(|vitals| vitals.values()).map(|(name, _)| name) {
        if vitals.len() < MOST_VITALS || BUILTIN.iter().any(|builtin| builtin.name == name) {
            vitals.insert(name);
        }
    }
    let texts = if vitals.is_empty() { &[][..] } else { &["time", "kernel", "addresses"] };
    let of_vitals = vitals
        .iter()
        .map(String::as_str)
        .chain(texts.iter().copied())
        .map(|name| cell(&format!("vitals.{name}")));
    let names = [
        "id",
        "standing",
        "link",
        "source",
        "sync",
        "health",
        "commit",
        "wave",
        "agent",
        "last_seen",
        "reason",
    ];

    // The mark makes Excel read UTF-8. Writing to memory cannot fail.
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::Always)
        .from_writer("\u{feff}".as_bytes().to_vec());
    let _ = writer.write_record(
        names
            .map(String::from)
            .into_iter()
            .chain(labels.iter().map(|label| format!("labels.{label}")))
            .chain(of_vitals),
    );
    for (view, device) in chosen.iter().map(|view| (view, describe(view, snapshot))) {
        let last_seen = device.last_seen.map(|time| time.to_string());
        let facts = [&device.commit, &device.wave, &device.agent, &last_seen].map(Option::as_deref);
        let cells = [Some(device.device.as_str()), Some(device.standing.as_str())]
            .into_iter()
            .chain(device.axes().map(|(_, value)| value))
            .chain(facts)
            .chain([device.headline()])
            .chain(labels.iter().map(|label| device.labels.get(*label).map(String::as_str)));
        // A number is no formula, even if it is negative.
        let numbers =
            vitals.iter().map(|name| view.vital(name).map(|value| value.to_string()).unwrap_or_default());
        let own = device.vitals.as_ref().map(|own| {
            [own.time.unwrap_or_default().to_string(), own.kernel.clone(), own.addresses.join(" ")]
        });
        let own = own.unwrap_or_default().into_iter().take(texts.len()).map(|text| cell(&text));
        let _ =
            writer.write_record(cells.map(|text| cell(text.unwrap_or_default())).chain(numbers).chain(own));
    }
    writer.into_inner().unwrap_or_default()
}
