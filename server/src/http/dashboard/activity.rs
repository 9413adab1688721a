//! Who has done what.

use axum::{Extension, extract::Query, response::Response};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_protocol::api::{AuditEntry, AuditOutcome, AuditPage};

use super::{
    layout::Section,
    parts::{names, older_and_newest, pill, sentence, time_and_age},
    spread,
    viewer::Viewer,
};
use crate::{devices::Filter, query::AuditFilter};

const ROWS: usize = 50;
const HOURS: u32 = 48;

#[derive(Deserialize)]
pub struct Paging {
    pub cursor: Option<i64>,
}

pub async fn page(
    Extension(viewer): Extension<Viewer>,
    Query(filter): Query<AuditFilter>,
    Query(Paging { cursor }): Query<Paging>,
) -> Response {
    let body = move |query: &crate::query::Query, _: &Viewer| {
        let AuditPage { entries, next } = query.audit(&filter, cursor.unwrap_or(i64::MAX), ROWS)?;
        let terms = Filter(filter.terms().map(|(key, value)| (key.into(), value.into())).collect());
        Ok(html! {
            div.top #top {
                h1 { "Activity" @if !terms.0.is_empty() { a.aside href="/activity" { "Show all" } } }
                form #filter role="search" action="/activity" {
                    input #q type="search" name="q" value=(filter.q) aria-label="Search" placeholder="Search by person, order or device" autocomplete="off";
                    select name="outcome" aria-label="Outcome" {
                        option value="" { "Any outcome" }
                        @for outcome in [AuditOutcome::Done, AuditOutcome::Refused].map(AuditOutcome::as_str) { option selected[filter.outcome == outcome] { (outcome) } }
                    }
                    noscript { button { "Filter" } }
                    span.chips { @for (key, value) in filter.terms().filter(|(key, _)| !matches!(*key, "q" | "outcome")) {
                        input type="hidden" name=(key) value=(value);
                        a.label href=(terms.without_any(key).link("/activity")) title="Remove this filter" { (key) " " (value) " ×" }
                    } }
                }
            }
            section #audit {
                h2 { "Audit trail" a.aside href=(terms.link("/api/v1/audit.csv")) { "Export CSV" } }
                ul.card.rows.history {
                    @for entry in &entries { (row(entry)) }
                    @if entries.is_empty() { li.muted.whole { (if next.is_some() { "Nothing so far. There are older entries to search." } else { "There is no such entry." }) } }
                }
                (older_and_newest(next.map(|next| terms.with("cursor", &next).link("/activity")), cursor.map(|_| terms.link("/activity"))))
            }
            @if let Some(hours) = query.drift_by_hour(HOURS)? { (spread::drift_over_time(&hours)) }
        })
    };
    viewer.page(Section::Activity, "Activity", body).await
}

fn row(entry: &AuditEntry) -> Markup {
    html! { li id={ "entry-" (entry.number) } {
        (time_and_age(entry.when))
        div {
            @if entry.outcome == AuditOutcome::Refused { (pill(Some("refused"), false)) " " }
            a.count href=(Filter::default().with("who", &entry.who).link("/activity")) { (entry.who) } ": " (entry.what)
            " " span.muted.names { "(" @if let Some(role) = entry.role { (role) ", " } "from " (entry.address) ")" }
            @if let Some(reason) = &entry.reason { p.names { (sentence(reason)) } }
            @if !entry.devices.is_empty() { (names(entry.devices.iter().map(String::as_str), entry.devices.len(), None)) }
        }
    } }
}
