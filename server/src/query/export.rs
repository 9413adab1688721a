//! The fleet for a spreadsheet.

use std::collections::BTreeSet;

use trimtab_protocol::text::clipped;

use crate::{
    devices::{DeviceView, describe},
    state::FleetSnapshot,
};

/// A spreadsheet runs what starts like a formula, and some split a cell at a semicolon first.
fn cell(text: &str) -> String {
    let text = clipped(text, 600).replace(';', ",");
    if text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) { format!("'{text}") } else { text }
}

pub fn csv(chosen: &[DeviceView], snapshot: &FleetSnapshot) -> Vec<u8> {
    let labels: BTreeSet<_> = chosen.iter().flat_map(|view| view.entry.labels.keys()).collect();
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
        names.map(String::from).into_iter().chain(labels.iter().map(|label| format!("labels.{label}"))),
    );
    for device in chosen.iter().map(|view| describe(view, snapshot)) {
        let last_seen = device.last_seen.map(|time| time.to_string());
        let facts = [&device.commit, &device.wave, &device.agent, &last_seen].map(Option::as_deref);
        let cells = [Some(device.device.as_str()), Some(device.standing.as_str())]
            .into_iter()
            .chain(device.axes().map(|(_, value)| value))
            .chain(facts)
            .chain([device.headline()])
            .chain(labels.iter().map(|label| device.labels.get(*label).map(String::as_str)));
        let _ = writer.write_record(cells.map(|text| cell(text.unwrap_or_default())));
    }
    writer.into_inner().unwrap_or_default()
}
