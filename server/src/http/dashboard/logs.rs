//! Asking a device for a log, and the page that shows it.

use axum::{
    Extension, Form,
    extract::Path,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_protocol::{
    Digest,
    api::{Device, LogLines},
    channel::{LogRequest, Subject},
    text::clipped,
};

use super::{
    layout::{Page, Section},
    parts::{device_link, log_lines, sentence, time},
    viewer::Viewer,
};
use crate::{
    auth::Permission,
    http::logs::{LogParameters, collect},
    query::Query,
};

const RANGES: [(&str, &str); 4] = [
    ("", "the last 100 lines"),
    ("10m", "the last 10 minutes"),
    ("1h", "the last hour"),
    ("1d", "the last day"),
];

fn form(device: &Device, chosen: Option<&str>, viewer: &Viewer) -> Markup {
    let sources = device.offers.as_ref().map(|offers| &offers.logs[..]).unwrap_or_default();
    html! { @if !sources.is_empty() && viewer.may(Permission::ReadLogs) {
        form.inline method="post" action={ "/devices/" (device.device) "/logs" } {
            input type="hidden" name="csrf" value=(viewer.csrf);
            select id={ "source-" (Digest::of_value(&sources).short()) } name="source" aria-label="Log" {
                @for source in sources { option value=(source) selected[chosen == Some(source)] { (source) } }
            }
            select #since name="since" aria-label="How far back" { @for (value, label) in RANGES { option value=(value) { (label) } } }
            button { "Read" }
        }
    } }
}

/// For a device's page: the lines that came with its report, and the means to ask for more.
pub fn sections(device: &Device, viewer: &Viewer) -> Markup {
    let tunnels = device.offers.iter().flat_map(|offers| &offers.tunnels);
    let form = form(device, None, viewer);
    html! {
        div { @for (service, lines) in device.logs.iter().take(5) { section {
            h2 { "Last log lines" span.aside {
                code { (clipped(service, 80)) }
                @if let Some(read) = device.logs_time.get(service) { ", read " (time(*read)) }
            } }
            pre.card tabindex="0" { (log_lines(lines)) }
        } } }
        div { @if !form.0.is_empty() || tunnels.clone().next().is_some() { section #logs { h2 { "Logs and tunnels" } div.card {
            (form)
            @for (name, port) in tunnels { p.muted { "Port " (port) ": " code { "trimtab tunnel " (device.device) " " (name) } } }
        } } } }
    }
}

#[derive(Deserialize)]
pub struct LogForm {
    csrf: Option<String>,
    #[serde(flatten)]
    parameters: LogParameters,
}

pub async fn page(
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<String>,
    Form(LogForm { csrf, parameters }): Form<LogForm>,
) -> Response {
    let read = async {
        let caller = viewer.sender_of_form(csrf.as_deref()).await?;
        let request = LogRequest { follow: false, ..parameters.request()? };
        let end = caller.open_channel(id.clone(), Subject::Log(request.clone())).await?;
        Ok((request.source, collect(end).await))
    };
    let read = read.await;
    let render = move |query: &Query, viewer: &Viewer| match read
        .and_then(|read| Ok((read, query.device(&id)?.device)))
    {
        Err(error) => viewer.failed(query, Section::Devices, error, &format!("/devices/{id}")),
        Ok(((source, LogLines { lines, note, error }), device)) => {
            let body = html! {
                p.crumb { a href="/devices" { "Devices" } " / " (device_link(&id)) " /" }
                h1 { (source) }
                p.lead { "As it was when you asked. To follow it, run " code { "trimtab logs " (id) " " (source) " --follow" } }
                (form(&device, Some(&source), viewer))
                @if let Some(error) = &error { p.banner role="alert" { (sentence(error)) } }
                @if let Some(note) = &note { p.muted { (sentence(note)) } }
                section {
                    @if lines.is_empty() { p.card.muted { "There are no lines." } }
                    @else { pre.card #lines tabindex="0" { (lines.join("\n")) } }
                }
            };
            // Each reading costs the device data, so the page does not refresh itself.
            Page {
                is_live: false,
                ..viewer.framed(query, Section::Devices, &format!("{source} on {id}"), body)
            }
            .into_response()
        }
    };
    viewer.respond(render).await
}
