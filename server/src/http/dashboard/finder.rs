//! What stands above a page that can be filtered: the count, the search and the tiles.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use trimtab_protocol::{
    api::Standing,
    text::{clipped, counted},
};

use super::{
    layout::{Page, Section},
    parts::{look, sentence},
    viewer::Viewer,
};
use crate::{
    devices::{Cohorts, Filter, STATUSES},
    error::Result,
    http::failure::Failure,
    query::Query,
    state::FleetSnapshot,
};

/// A filter that is refused keeps its form, since its writer may still be typing.
pub async fn filtered_page(
    viewer: Viewer,
    (section, title, path): (Section, &'static str, &'static str),
    filter: Result<Filter>,
    body: impl FnOnce(&Query, &Viewer, &Filter) -> Result<Markup> + Send + 'static,
) -> Response {
    let make = move |query: &Query, viewer: &Viewer| {
        let typed = filter.as_ref().ok().cloned().unwrap_or_default();
        match filter.and_then(|filter| query.check(&filter)).map_err(Failure::from) {
            Ok(()) => match body(query, viewer, &typed) {
                Ok(body) => viewer.framed(query, section, title, body).into_response(),
                Err(error) => viewer.failed(query, section, error, "/"),
            },
            Err(Failure(code, message)) => {
                let body = html! {
                    div.top #top { h1 { (title) a.aside href=(path) { "Show all" } } (search(&typed, path)) }
                    p.banner role="alert" { (sentence(&message)) }
                };
                Page { code, ..viewer.framed(query, section, title, body) }.into_response()
            }
        }
    };
    viewer.respond(make).await
}

/// `path` is that of the page.
pub fn top(all: &Cohorts, chosen: &Cohorts, snapshot: &FleetSnapshot, filter: &Filter, path: &str) -> Markup {
    html! {
        div.top #top {
            h1 {
                @if filter.narrows() { (chosen.count()) " of " }
                (counted(all.count(), "device"))
                @if !snapshot.scope.is_whole_fleet() { span.aside { "with " (snapshot.scope) } }
                @if filter.narrows() { a.aside href=(path) { "Show all" } }
            }
            (search(filter, path))
        }
        (tiles(all, chosen, filter, path))
    }
}

fn search(filter: &Filter, path: &str) -> Markup {
    let others = || filter.0.iter().filter(|(key, _)| key != "q" && key != "status");
    html! {
        form #filter role="search" action=(path) {
            input #q type="search" name="q" value=[filter.get("q")] aria-label="Search" aria-keyshortcuts="/" autocomplete="off"
                placeholder="Search, label=value, disk over 90%";
            select name="status" aria-label="Status" {
                option value="" { "Any status" }
                @for (group, values) in STATUSES {
                    optgroup label=(group) { @for value in values { option selected[filter.get("status") == Some(value)] { (value) } } }
                }
            }
            noscript { button { "Filter" } }
            span.chips {
                @for (key, value) in others() {
                    input type="hidden" name=(key) value=(value);
                    a.label href=(filter.without(key, value).link(path)) title="Remove this filter" {
                        @match key.as_str() { "label" | "version" | "vital" => (clipped(value, 60)), "cause" | "gap" => { "one " (key) }, _ => { (key) " " (clipped(value, 60)) } }
                        " ×"
                    }
                }
            }
        }
    }
}

/// Each is a filter itself, so they count without the one that is chosen. Every device is in exactly one.
fn tiles(all: &Cohorts, selected: &Cohorts, filter: &Filter, path: &str) -> Markup {
    let chosen = filter.get("status").unwrap_or_default();
    let others = filter.without("status", chosen);
    let devices = if chosen.is_empty() { selected } else { &others.choose(all) };
    let counts = Standing::ALL.map(|standing| devices.count_of(|view| view.standing == standing));
    html! {
        nav.tiles.five #tiles aria-label="Devices by status" {
            @for (standing, count) in Standing::ALL.into_iter().zip(counts) {
                @let ((tone, name), is_chosen) = (look(standing), standing.as_str() == chosen);
                @let link = if is_chosen { others.link(path) } else { filter.with("status", standing.as_str()).link(path) };
                a.card.tile.(if count > 0 { tone } else { "none" }) href=(link) aria-current=[is_chosen.then_some("true")] { strong { (count) } span { (name) } }
            }
        }
    }
}
