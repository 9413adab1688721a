//! `GET /api/v1/devices.csv`: the fleet for a spreadsheet.

use std::{collections::BTreeSet, sync::Arc};

use axum::{extract::State, http::header, response::IntoResponse};
use trimtab_fleet::text::clipped;

use crate::{app::App, device::Device, filter::Filter, glance::glances};

/// A spreadsheet runs what starts like a formula, and some split a cell at a semicolon first.
fn cell(text: &str) -> String {
    let text = clipped(text, 600).replace(';', ",");
    if text.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) { format!("'{text}") } else { text }
}

pub async fn devices(State(app): State<Arc<App>>, filter: Filter) -> impl IntoResponse {
    let board = app.board();
    let mut chosen = glances(&app, &board);
    chosen.retain(|glance| filter.selects(glance, &board));
    let labels: BTreeSet<_> = chosen.iter().flat_map(|glance| glance.listed.labels.keys()).collect();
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
    for device in chosen.iter().map(|glance| Device::new(glance, &board)) {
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
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"devices.csv\""),
    ];
    (headers, writer.into_inner().unwrap_or_default())
}
