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
    error::{Error, Result},
    http::{
        access::{attempt, identify},
        failure::Failure,
        operator::OperatorService,
        parameters::OrderParameters,
        peer::Peer,
    },
    sessions::Cookie,
};

const SESSION_ENDED: &str =
    "nothing was done, because your session has ended: sign in, and give the order again";
const WITH_TOKEN: &str = "sign in with a token";

#[derive(Deserialize)]
pub struct SignInForm {
    token: String,
    /// The page that was asked for.
    then: Option<String>,
}

#[derive(Deserialize)]
pub struct Destination {
    pub then: Option<String>,
}

/// A link with `?token=` signs in, and the redirect takes the token out of the address bar.
pub async fn require(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let then = if request.method() == Method::GET { without_token(request.uri()) } else { "/".into() };
    if let Ok(Query(SignInForm { token, .. })) = Query::try_from_uri(request.uri()) {
        return start(&service, peer, request.headers(), token, &then).await;
    }
    match identify(&service, peer, request.headers(), attempt(&request)).await {
        Ok(Some(identity)) => {
            let viewer = Viewer::new(identity.caller(), peer.origin(request.headers()));
            request.extensions_mut().insert(viewer);
            next.run(request).await
        }
        Ok(None) if request.method() == Method::GET => {
            sign_in_page(&service, StatusCode::UNAUTHORIZED, None, &then)
        }
        Ok(None) => {
            let (what, why) = (attempt(&request), Error::Unauthenticated(SESSION_ENDED.into()));
            refuse(
                &service,
                service.sessions(move |sessions| sessions.refuse_stranger(peer.address, &what, why)).await,
                &then,
            )
        }
        Err(error) => refuse(&service, error, &then),
    }
}

pub async fn page(
    State(service): State<Arc<OperatorService>>,
    Query(Destination { then }): Query<Destination>,
) -> Response {
    sign_in_page(&service, StatusCode::OK, None, own_page(then.as_deref().unwrap_or("/")))
}

pub async fn sign_in(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Form(form): Form<SignInForm>,
) -> Response {
    start(&service, peer, &headers, form.token, form.then.as_deref().unwrap_or("/")).await
}

pub async fn sign_out(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    Extension(viewer): Extension<Viewer>,
    headers: HeaderMap,
    Form(form): Form<OrderParameters>,
) -> Result<Response> {
    let operator = viewer.sender_of_form(form.get("csrf")).await?.operator;
    service.sessions(move |sessions| sessions.end(&operator)).await?;
    Ok(set_cookie(&service, Cookie { value: String::new(), seconds: 0 }, peer.is_secure(&headers), "/"))
}

fn without_token(uri: &Uri) -> String {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("token=")).collect();
    if kept.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), kept.join("&")) }
}

/// So that no link can lead through the sign-in to another site.
pub fn own_page(then: &str) -> &str {
    let is_own = then.starts_with('/')
        && !then.starts_with("//")
        && then.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_own { then } else { "/" }
}

async fn start(
    service: &Arc<OperatorService>,
    peer: Peer,
    headers: &HeaderMap,
    token: String,
    then: &str,
) -> Response {
    let cookie = service.sessions(move |sessions| {
        sessions.begin(&sessions.with_token(peer.address, &token, WITH_TOKEN)?, WITH_TOKEN, u32::MAX)
    });
    match cookie.await {
        Ok(cookie) => set_cookie(service, cookie, peer.is_secure(headers), own_page(then)),
        Err(error) => refuse(service, error, own_page(then)),
    }
}

pub fn refuse(service: &OperatorService, error: Error, then: &str) -> Response {
    let Failure(code, message) = error.into();
    sign_in_page(service, code, Some(&message), then)
}

pub fn set_cookie(
    service: &OperatorService,
    Cookie { value, seconds }: Cookie,
    is_secure: bool,
    then: &str,
) -> Response {
    let cookie = format!(
        "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
        service.auth().cookie_name,
        if is_secure { "; Secure" } else { "" }
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}
