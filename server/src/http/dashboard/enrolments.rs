//! The devices that ask to join.

use axum::{Extension, extract::Query, response::Response};
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_protocol::{api::Pending, text::counted};

use super::{
    controls::Control,
    layout::Section,
    parts::{ago, time},
    viewer::Viewer,
};
use crate::{
    auth::Permission,
    devices::{Filter, search},
};

const ROWS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    from: usize,
}

pub async fn page(
    Extension(viewer): Extension<Viewer>,
    Query(Search { q, from }): Query<Search>,
) -> Response {
    let body = move |query: &crate::query::Query, viewer: &Viewer| {
        let all = query.pending()?;
        let found: Vec<_> = all.iter().filter(|pending| search::finds_request(&q, pending)).collect();
        let start = from.min(found.len().saturating_sub(1) / ROWS * ROWS);
        let link =
            |from: usize| Filter::default().with("q", &q).with("from", &from.to_string()).link("/enrolments");
        Ok(html! {
            div.top #top {
                h1 { @if found.len() < all.len() { (found.len()) " of " } (counted(all.len(), "request")) " to join" }
                form #filter role="search" action="/enrolments" {
                    input #q type="search" name="q" value=(q) aria-label="Search" placeholder="Search by id, model or fingerprint" autocomplete="off";
                }
            }
            p.lead {
                "A device joins by a signed commit. Compare its fingerprint with the one in the device's log, run its command in the fleet's repo with your token in " code { "TRIMTAB_TOKEN" } ", and push."
            }
            ul.card.rows #requests {
                @for pending in found.iter().skip(start).take(ROWS) { (row(pending, viewer)) }
                @if found.is_empty() { li.muted { (if all.is_empty() { "No device asks to join." } else { "No request matches." }) } }
            }
            nav.pages aria-label="Pages" {
                @if start > 0 { a href=(link(start.saturating_sub(ROWS))) { "Previous" } }
                @if start + ROWS < found.len() { a href=(link(start + ROWS)) { "Next" } }
            }
        })
    };
    viewer.page(Section::Enrolments, "Enrolments", body).await
}

fn row(
    Pending { enrolment, fingerprint, first_seen, last_seen, replaces, cloned_from }: &Pending,
    viewer: &Viewer,
) -> Markup {
    let id = &enrolment.device;
    let reject = Control {
        fields: vec![("fingerprint", fingerprint)],
        question: Some(format!("Reject {id}? It asks again if it still has the join token.")),
        ..Control::new(Permission::RejectEnrolments, format!("/enrolments/{id}/reject"), "Reject")
    };
    html! { li data-key={ (id) " " (fingerprint) } {
        div.head {
            p.grow {
                strong { (id) } " "
                span.muted { (enrolment.facts.known().map(|(_, value)| value).collect::<Vec<_>>().join(" · ")) }
                @if *replaces { " " span.pill.warn { "new key" } }
            }
            (reject.shown_to(viewer))
        }
        p.names { code { (fingerprint) } }
        p.names.muted { "First asked " (time(*first_seen)) ", and last " (ago(*last_seen)) "." }
        @if let Some(other) = cloned_from {
            p { span.pill.bad { "cloned" } " It has the key of " (other) ". Run " code { "trimtab-agent identity --reset" } " on it, and reject this request." }
        } @else {
            pre.output.command {
                "trimtab device accept " (id) " --key " (fingerprint) @if *replaces { " --replace" } " --commit"
                @if let Some(origin) = &viewer.origin { " --server '" (origin) "'" }
            }
        }
    } }
}
