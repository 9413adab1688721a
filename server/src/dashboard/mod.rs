//! The pages. They are plain HTML with no script, and maud escapes every text that goes into them.

mod device;
mod fleet;
mod parts;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

pub use self::{device::device, fleet::fleet};
use crate::{app::Failure, follow::Repo};

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M3 1h5l5 14H3z' fill='%232563eb'/%3E%3C/svg%3E";
const REFRESH_SECONDS: u32 = 5;

pub async fn style() -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/css; charset=utf-8"), (header::CACHE_CONTROL, "max-age=300")],
        include_str!("style.css"),
    )
}

/// With `repo`, it is a page for someone who is signed in, and it keeps itself up to date.
fn page(code: StatusCode, title: &str, repo: Option<&Repo>, body: Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if repo.is_some() { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
                title { (title) " · Trimtab" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href="/style.css";
            }
            body {
                header {
                    a.brand href="/" { "Trimtab" }
                    @if let Some(repo) = repo {
                        span.muted { (repo.inventory.name) }
                        form method="post" action="/sign-out" { button.quiet { "Sign out" } }
                    }
                }
                main {
                    @if let Some(problem) = repo.and_then(|repo| repo.problem.as_ref()) {
                        p.banner role="alert" { strong { "The branch's tip is not in use. " } (parts::sentence(problem)) }
                    }
                    (body)
                }
            }
        }
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (code, headers, Html(document.into_string())).into_response()
}

fn failure_page(repo: &Repo, Failure(code, message): Failure) -> Response {
    let title = code.canonical_reason().unwrap_or("Error");
    page(
        code,
        title,
        Some(repo),
        html! { h1 { (title) } p { (parts::sentence(&message)) } p { a href="/" { "Back to the fleet" } } },
    )
}

pub fn sign_in(after_failure: bool) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if after_failure { p.banner role="alert" { "That is not the server's token." } }
            label for="token" { "Token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            button { "Sign in" }
            p.muted { "It is " code { "TRIMTAB_TOKEN" } ", or the file " code { "token" } " in the server's data folder." }
        }
    };
    page(StatusCode::UNAUTHORIZED, "Sign in", None, body)
}
