//! The two routes of single sign-on: off to the provider, and back from it.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Query, State},
    http::{HeaderMap, header},
    response::{AppendHeaders, IntoResponse, IntoResponseParts, Redirect, Response},
};
use serde::Deserialize;
use trimtab_protocol::text::clipped;

use super::session::{Destination, own_page, refuse, set_cookie};
use crate::{
    auth::{Credential, Operator},
    clock::now,
    error::{Error, Result},
    http::{access::cookies, operator::OperatorService, peer::Peer},
    sso::{Attempt, CALLBACK_PATH, SingleSignOn},
};

const WHAT: &str = "sign in with single sign-on";
/// In seconds. The provider is not asked again, so this bounds how long someone keeps a role that it has taken away.
const LONGEST_SESSION: u32 = 12 * 3600;

/// What the provider sends back through the browser.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    state: String,
    code: Option<String>,
    error: Option<String>,
}

fn configured(service: &OperatorService) -> Result<&SingleSignOn> {
    let why = "this server has no single sign-on: use a token, or ask an admin to set --oidc-issuer";
    service.sso.as_ref().ok_or_else(|| Error::NotFound(why.into()))
}

fn cookie_name(service: &OperatorService) -> String {
    format!("{}-sso", service.auth().cookie_name)
}

/// With `Strict`, the browser would not send it when it comes back from the provider's site.
fn attempt_cookie(
    service: &OperatorService,
    value: &str,
    seconds: u32,
    is_secure: bool,
) -> impl IntoResponseParts + use<> {
    let (name, secure) = (cookie_name(service), if is_secure { "; Secure" } else { "" });
    let cookie =
        format!("{name}={value}; Path={CALLBACK_PATH}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    AppendHeaders([(header::SET_COOKIE, cookie)])
}

pub async fn start(
    State(service): State<Arc<OperatorService>>,
    Query(Destination { then }): Query<Destination>,
) -> Response {
    let then = own_page(then.as_deref().unwrap_or("/"));
    let redirect = async {
        let sso = configured(&service)?;
        let (attempt, value) = Attempt::begin(service.auth(), then, now())?;
        let url = sso.authorization_url(&attempt).await?;
        let cookie = attempt_cookie(&service, &value, Attempt::SECONDS, sso.is_secure());
        Ok((cookie, Redirect::to(url.as_str())).into_response())
    };
    redirect.await.unwrap_or_else(|error| refuse(&service, error, then))
}

pub async fn callback(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Query(answer): Query<Answer>,
) -> Response {
    let sso = match configured(&service) {
        Ok(sso) => sso,
        Err(error) => return refuse(&service, error, "/"),
    };
    let attempt = cookies(&headers, &cookie_name(&service))
        .find_map(|cookie| Attempt::resume(service.auth(), cookie, &answer.state, now()));
    let person = match (&attempt, answer.code, answer.error) {
        (None, ..) => Err(Error::Unauthenticated(
            "this sign-in took over 10 minutes, or is not the last one that this browser began: try again"
                .into(),
        )),
        (Some(attempt), Some(code), None) => sso.person(attempt, &code).await,
        (Some(_), _, error) => Err(Error::Unauthenticated(format!(
            "the provider has not signed you in ({}): try again, or ask its admin",
            clipped(error.as_deref().unwrap_or("it gives no reason"), 60)
        ))),
    };
    let session = service.sessions(move |sessions| {
        let person = person.map_err(|why| sessions.refuse_stranger(peer.address, WHAT, why))?;
        let operator = Operator::new(person.clone(), Credential::Provider(person), peer.address);
        sessions.begin(&operator, WHAT, LONGEST_SESSION)
    });
    let then = attempt.as_ref().map_or("/", |attempt| &attempt.then);
    let response = match session.await {
        Ok(cookie) => set_cookie(&service, cookie, sso.is_secure() || peer.is_secure(&headers), then),
        Err(error) => refuse(&service, error, then),
    };
    // An answer that belongs to no attempt must not end the one that is under way.
    (attempt.is_some().then(|| attempt_cookie(&service, "", 0, sso.is_secure())), response).into_response()
}
