//! What is around every page, and the page for signing in.

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::parts::sentence;
use crate::{auth::Operator, http::operator::OperatorService, query::Query};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Cpath d='M3 1h5l5 14H3z' fill='%232563eb'/%3E%3C/svg%3E";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Overview,
    Devices,
    Rollouts,
    Enrolments,
    Activity,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "/", "Overview"),
    (Section::Devices, "/devices", "Devices"),
    (Section::Rollouts, "/rollouts", "Rollouts"),
    (Section::Enrolments, "/enrolments", "Enrolments"),
    (Section::Activity, "/activity", "Activity"),
];

pub struct Page<'a> {
    pub code: StatusCode,
    pub title: &'a str,
    /// It keeps itself up to date.
    pub is_live: bool,
    /// What follows the name in the header.
    pub header: Markup,
    pub body: Markup,
}

impl IntoResponse for Page<'_> {
    fn into_response(self) -> Response {
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Trimtab" }
                    link rel="icon" href=(ICON);
                    link rel="stylesheet" href="/style.css";
                    @if self.is_live { script type="module" src="/live.js" {} }
                }
                body {
                    header {
                        a.brand href="/" { svg viewBox="0 0 16 16" aria-hidden="true" { path d="M3 1h5l5 14H3z" {} } "Trimtab" }
                        (self.header)
                    }
                    main #page { (self.body) }
                    p #notice role="alert" {}
                }
            }
        };
        let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::REFERRER_POLICY, "no-referrer")];
        (self.code, headers, Html(document.into_string())).into_response()
    }
}

pub fn navigation(current: Section, query: &Query, Operator { person, .. }: &Operator, csrf: &str) -> Markup {
    html! {
        span.muted.fleet { (query.snapshot.repo.inventory.name) }
        nav.sections aria-label="Sections" { @for (section, path, name) in SECTIONS {
            a href=(path) aria-current=[(section == current).then_some("page")] { (name) }
        } }
        span #live role="status" {}
        span.muted.who title=(person.name) { (person.name) }
        span.pill.none { (person.role) }
        form method="post" action="/sign-out" {
            input type="hidden" name="csrf" value=(csrf);
            button.quiet { "Sign out" }
        }
    }
}

/// What is wrong with the server itself. It stands above every page.
pub fn banners(query: &Query) -> Markup {
    html! { div #banners {
        @if let Some(problem) = query.database_problem() {
            p.banner #database role="alert" { strong { "What you see may be out of date. " } (sentence(&problem)) }
        }
        @if let Some(problem) = query.snapshot.repo_problem() {
            p.banner role="alert" { strong { "The branch's tip is not in use. " } (sentence(problem)) }
        }
    } }
}

/// `back` is the page to go on to.
pub fn failure(code: StatusCode, message: &str, back: &str) -> Markup {
    html! { section #failure {
        h1 { (code.canonical_reason().unwrap_or("Error")) }
        p { (sentence(message)) }
        p { a href=(back) { (if back == "/" { "Back to the overview" } else { "Go back" }) } }
    } }
}

/// `then` is the page to go on to.
pub fn sign_in_page(
    service: &OperatorService,
    code: StatusCode,
    complaint: Option<&str>,
    then: &str,
) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/sign-in" {
            h1 { "Sign in" }
            @if let Some(complaint) = complaint { p.banner role="alert" { (sentence(complaint)) } }
            // A link, since the policy lets no form lead to another site.
            @if let Some(sso) = &service.sso { a #sso href=(sso.start_link(then)) { "Sign in with single sign-on" } }
            label for="token" { "Token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            input type="hidden" name="then" value=(then);
            button { "Sign in" }
            p.muted {
                "An admin makes you one with " code { "trimtab operator add" } ". The first admin's is "
                code { "TRIMTAB_TOKEN" } ", or the file " code { "token" } " in the server's data folder."
            }
        }
    };
    Page { code, title: "Sign in", is_live: false, header: html! {}, body }.into_response()
}
