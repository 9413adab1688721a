//! The fleet and the audit trail for a spreadsheet.

use std::collections::BTreeSet;

use trimtab_protocol::{api::AuditPage, text::clipped, vitals::BUILTIN};

use crate::{
    clock::date_and_time,
    devices::{DeviceView, describe},
    state::FleetSnapshot,
};

/// Devices name their own disks, numbers and versions, and could make up any number of columns.
const MOST_VITALS: usize = 100;
const MOST_VERSIONS: usize = 100;

/// A spreadsheet runs what starts like a formula, and some split a cell at a semicolon first.
fn inert(text: &str) -> String {
    let is_formula = |part: &str| {
        part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    };
    let parts = text.split(';').map(|part| if is_formula(part) { format!("'{part}") } else { part.into() });
    parts.collect::<Vec<_>>().join(";")
}

fn cell(text: &str) -> String {
    inert(&clipped(text, 600))
}

/// The mark makes Excel read UTF-8. Writing to memory cannot fail.
fn sheet() -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer("\u{feff}".as_bytes().to_vec())
}

/// Where more entries follow, a last row says how to get them.
pub fn audit(AuditPage { entries, next }: &AuditPage) -> Vec<u8> {
    let mut writer = sheet();
    let _ = writer.write_record([
        "number", "when_utc", "who", "role", "address", "action", "what", "devices", "outcome", "reason",
    ]);
    for entry in entries {
        let _ = writer.write_record([
            entry.number.to_string(),
            date_and_time(entry.when),
            cell(&entry.who),
            entry.role.map(|role| role.to_string()).unwrap_or_default(),
            cell(&entry.address),
            cell(&entry.action),
            cell(&entry.what),
            inert(&entry.devices.join(" ")),
            entry.outcome.as_str().into(),
            cell(entry.reason.as_deref().unwrap_or_default()),
        ]);
    }
    if let Some(next) = next {
        let note = format!("older entries are left out: export again with cursor={next}");
        let _ = writer.write_record(["", "", "", "", "", "", &note, "", "", ""]);
    }
    writer.into_inner().unwrap_or_default()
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

    let mut versions = BTreeSet::new();
    for name in chosen.iter().flat_map(|view| &view.liveness.last).flat_map(|last| last.versions.keys()) {
        if versions.len() < MOST_VERSIONS && name != "agent" {
            versions.insert(name);
        }
    }

    let mut writer = sheet();
    let _ = writer.write_record(
        names
            .map(String::from)
            .into_iter()
            .chain(labels.iter().map(|label| format!("labels.{label}")))
            .chain(of_vitals)
            .chain(versions.iter().map(|name| cell(&format!("versions.{name}"))))
            .chain(["last_seen_utc".into()]),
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
        let of_versions =
            versions.iter().map(|name| cell(device.versions.get(*name).map_or("", String::as_str)));
        let rest = numbers
            .chain(own)
            .chain(of_versions)
            .chain([device.last_seen.map(date_and_time).unwrap_or_default()]);
        let _ = writer.write_record(cells.map(|text| cell(text.unwrap_or_default())).chain(rest));
    }
    writer.into_inner().unwrap_or_default()
}
