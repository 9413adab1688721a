//! Who is looking at a page, and making a page for them.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};

use super::layout::{Page, Section, banners, failure, navigation};
use crate::{
    auth::{Permission, is_same},
    error::{Error, Result},
    http::{failure::Failure, operator::Caller},
    order::{Action, Order},
    query::Query,
};

#[derive(Clone)]
pub struct Viewer {
    caller: Caller,
    /// Every form that changes something carries it.
    pub csrf: String,
    /// The server's address, for commands to paste.
    pub origin: Option<String>,
}

impl Viewer {
    pub fn new(caller: Caller, origin: Option<String>) -> Self {
        Self { csrf: caller.service.auth().csrf(&caller.operator), caller, origin }
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.caller.operator.may(permission)
    }

    /// The only way from a viewer to the sender of a command. `csrf` is the form's.
    pub async fn sender_of_form(&self, csrf: Option<&str>) -> Result<Caller> {
        if is_same(&self.csrf, csrf.unwrap_or_default()) {
            return Ok(self.caller.clone());
        }
        let why = Error::Forbidden("this form is not from the dashboard, or is old: reload the page".into());
        let refuse = self.caller.command(|commands, operator| {
            commands.refuse(&Order::new(operator, Action::Form, "send a form"), why)
        });
        Err(refuse.await)
    }

    pub async fn respond(self, make: impl FnOnce(&Query, &Self) -> Response + Send + 'static) -> Response {
        self.caller.clone().query(move |query| make(query, &self)).await
    }

    /// A page that keeps itself up to date, or else one that says what went wrong.
    pub async fn page(
        self,
        section: Section,
        title: impl AsRef<str> + Send + 'static,
        body: impl FnOnce(&Query, &Self) -> Result<Markup> + Send + 'static,
    ) -> Response {
        self.respond(move |query, viewer| match body(query, viewer) {
            Ok(body) => viewer.framed(query, section, title.as_ref(), body).into_response(),
            Err(error) => viewer.failed(query, section, error, "/"),
        })
        .await
    }

    pub fn framed<'t>(&self, query: &Query, section: Section, title: &'t str, body: Markup) -> Page<'t> {
        let header = navigation(section, query, &self.caller.operator, &self.csrf);
        Page { code: StatusCode::OK, title, is_live: true, header, body: html! { (banners(query)) (body) } }
    }

    /// `back` is the page to go on to.
    pub fn failed(&self, query: &Query, section: Section, error: Error, back: &str) -> Response {
        let Failure(code, message) = error.into();
        let page = self.framed(
            query,
            section,
            code.canonical_reason().unwrap_or("Error"),
            failure(code, &message, back),
        );
        Page { code, is_live: false, ..page }.into_response()
    }
}
