//! What is around every page, and the page for signing in.

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{parts::sentence, viewer::Viewer};
use crate::{auth::Role, error::Result, http::failure::Failure, state::FleetSnapshot};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M3 1h5l5 14H3z' fill='%232563eb'/%3E%3C/svg%3E";

/// A page that `is_live` keeps itself up to date.
fn page(
    (code, is_live): (StatusCode, bool),
    title: &str,
    signed_in: Option<(&FleetSnapshot, &Viewer)>,
    body: Markup,
) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Trimtab" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href="/style.css";
                @if is_live { script type="module" src="/live.js" {} }
            }
            body {
                header {
                    a.brand href="/" { svg viewBox="0 0 16 16" aria-hidden="true" { path d="M3 1h5l5 14H3z" {} } "Trimtab" }
                    @if let Some((snapshot, viewer)) = signed_in {
                        span.muted.fleet { (snapshot.repo.inventory.name) }
                        span #live role="status" {}
                        @if viewer.role == Role::Reader { span.pill.none { "read-only" } }
                        form method="post" action="/sign-out" {
                            input type="hidden" name="csrf" value=(viewer.csrf);
                            button.quiet { "Sign out" }
                        }
                    }
                }
                main {
                    div { @if let Some(problem) = signed_in.and_then(|(snapshot, _)| snapshot.repo.problem.as_ref()) {
                        p.banner role="alert" { strong { "The branch's tip is not in use. " } (sentence(problem)) }
                    } }
                    (body)
                }
            }
        }
    };
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
    (code, headers, Html(document.into_string())).into_response()
}

/// The page with `body`, or else one that says what went wrong.
pub fn show(title: &str, snapshot: &FleetSnapshot, viewer: &Viewer, body: Result<Markup>) -> Response {
    match body.map_err(Failure::from) {
        Ok(body) => page((StatusCode::OK, true), title, Some((snapshot, viewer)), body),
        Err(Failure(code, message)) => {
            let title = code.canonical_reason().unwrap_or("Error");
            let body =
                html! { h1 { (title) } p { (sentence(&message)) } p { a href="/" { "Back to the fleet" } } };
            page((code, false), title, Some((snapshot, viewer)), body)
        }
    }
}

/// For what costs a device data each time that it is asked for.
pub fn show_once(title: &str, snapshot: &FleetSnapshot, viewer: &Viewer, body: Markup) -> Response {
    page((StatusCode::OK, false), title, Some((snapshot, viewer)), body)
}

/// `then` is the page to go on to.
pub fn sign_in_page(code: StatusCode, complaint: Option<&str>, then: &str) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(complaint) = complaint { p.banner role="alert" { (complaint) } }
            label for="token" { "Token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            input type="hidden" name="then" value=(then);
            button { "Sign in" }
            p.muted { "It is " code { "TRIMTAB_TOKEN" } ", or the file " code { "token" } " in the server's data folder." }
        }
    };
    page((code, false), "Sign in", None, body)
}
