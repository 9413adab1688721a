//! Signing in and out. A browser trades a token for a cookie.

use std::sync::Arc;

use axum::{
    Extension, Form,
    extract::{Query, Request, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;

use super::{layout::sign_in_page, viewer::Viewer};
use crate::{
    auth::{Auth, Role},
    error::{Error, Result},
    http::{
        access::{Identity, identify},
        failure::Failure,
        operator::OperatorService,
        peer::Peer,
    },
};

const SESSION_SECONDS: u32 = 30 * 86_400;

#[derive(Deserialize)]
pub struct SignInForm {
    token: String,
    /// The page that was asked for.
    then: Option<String>,
}

#[derive(Deserialize)]
pub struct SignOutForm {
    #[serde(default)]
    csrf: String,
}

/// A link with `?token=` signs in, and the redirect takes the token out of the address bar.
pub async fn require(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let auth = &service.auth;
    let then = if request.method() == Method::GET { without_token(request.uri()) } else { "/".into() };
    if let Ok(Query(SignInForm { token, .. })) = Query::try_from_uri(request.uri()) {
        return start(auth, peer, request.headers(), &token, &then);
    }
    match identify(auth, peer, request.headers()) {
        Ok(Some(Identity::Bearer(role) | Identity::Cookie(role))) => {
            request.extensions_mut().insert(Viewer { role, address: peer.address, csrf: auth.csrf(role) });
            next.run(request).await
        }
        Ok(None) => sign_in_page(StatusCode::UNAUTHORIZED, None, &then),
        Err(error) => refuse(error, &then),
    }
}

pub async fn sign_in(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Form(form): Form<SignInForm>,
) -> Response {
    start(&service.auth, peer, &headers, &form.token, form.then.as_deref().unwrap_or("/"))
}

pub async fn sign_out(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    Extension(viewer): Extension<Viewer>,
    headers: HeaderMap,
    Form(form): Form<SignOutForm>,
) -> Result<Response> {
    viewer.sender_of_form(&form.csrf).map(|_| set_cookie(&service.auth, None, peer, &headers, "/"))
}

fn without_token(uri: &Uri) -> String {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("token=")).collect();
    if kept.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), kept.join("&")) }
}

fn start(auth: &Auth, peer: Peer, headers: &HeaderMap, token: &str, then: &str) -> Response {
    let is_own_page = then.starts_with('/')
        && !then.starts_with("//")
        && then.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let then = if is_own_page { then } else { "/" };
    match auth.role_of_token(peer.address, token) {
        Ok(Some(role)) => set_cookie(auth, Some(role), peer, headers, then),
        Ok(None) => refuse(Error::Unauthenticated("That is not one of the server's tokens.".into()), then),
        Err(error) => refuse(error, then),
    }
}

fn refuse(error: Error, then: &str) -> Response {
    let Failure(code, message) = error.into();
    sign_in_page(code, Some(&message), then)
}

/// Without `role`, it clears the cookie.
fn set_cookie(auth: &Auth, role: Option<Role>, peer: Peer, request: &HeaderMap, then: &str) -> Response {
    let is_secure = peer.tls || request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    let (value, seconds) = role.map_or((String::new(), 0), |role| (auth.session(role), SESSION_SECONDS));
    let cookie = format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
        auth.cookie_name,
        if is_secure { "; Secure" } else { "" }
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}
