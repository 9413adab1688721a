//! Signing in. The API takes a token as a bearer token; a browser trades it for a cookie.

use std::sync::Arc;

use axum::{
    Extension, Form,
    extract::{Query, Request, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use trimtab_fleet::Digest;

use crate::{
    app::{App, Failure},
    dashboard,
    limits::Door,
    listener::Peer,
    tokens::{Tokens, is_same, mac},
};

const SESSION_SECONDS: u32 = 30 * 86_400;

pub struct Auth {
    pub tokens: Tokens,
    /// Browsers share cookies between ports, so each fleet has a name of its own.
    cookie_name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader,
    Operator,
}

/// Who is looking at a page.
#[derive(Clone)]
pub struct Visitor {
    pub role: Role,
    /// Every form that changes something carries it, and no other site can read it.
    pub csrf: String,
}

#[derive(Deserialize)]
pub struct Offer {
    token: String,
    /// The page that was asked for.
    then: Option<String>,
}

#[derive(Deserialize)]
pub struct Proof {
    #[serde(default)]
    csrf: String,
}

impl Visitor {
    pub fn check(&self, csrf: &str) -> Result<(), Failure> {
        match is_same(&self.csrf, csrf) {
            true => Ok(()),
            false => Err(Failure(
                StatusCode::FORBIDDEN,
                "this form is not from the dashboard, or is old: reload the page".into(),
            )),
        }
    }
}

impl Role {
    pub fn may_change(self) -> Result<(), Failure> {
        match self {
            Self::Operator => Ok(()),
            Self::Reader => {
                Err(Failure(StatusCode::FORBIDDEN, "this token may only read: use the operator's".into()))
            }
        }
    }
}

fn texts(headers: &HeaderMap, name: header::HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

/// What follows `scheme` in the `Authorization` header.
pub fn credential<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credential) = texts(headers, header::AUTHORIZATION).next()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}

impl Auth {
    pub fn new(tokens: Tokens, fleet: Digest) -> Self {
        Self { tokens, cookie_name: format!("trimtab-{}", fleet.short()) }
    }

    fn token(&self, role: Role) -> &str {
        match role {
            Role::Reader => &self.tokens.reader,
            Role::Operator => &self.tokens.operator,
        }
    }

    /// Derived from the role's token, so that a new token signs its holders out.
    fn derive(&self, purpose: &str, role: Role) -> String {
        hex::encode(mac(&self.tokens.cookie, format!("{purpose} {}", self.token(role))))
    }

    fn role_of_cookie(&self, headers: &HeaderMap) -> Option<Role> {
        let cookies = texts(headers, header::COOKIE).flat_map(|line| line.split(';'));
        let mut own = cookies
            .filter_map(|cookie| cookie.trim().split_once('='))
            .filter(|(name, _)| *name == self.cookie_name);
        own.find_map(|(_, value)| {
            [Role::Operator, Role::Reader]
                .into_iter()
                .find(|role| is_same(self.derive("session", *role), value))
        })
    }

    fn set_cookie(&self, role: Option<Role>, peer: Peer, request: &HeaderMap, then: &str) -> Response {
        let is_secure = peer.tls || request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let (value, seconds) =
            role.map_or((String::new(), 0), |role| (self.derive("session", role), SESSION_SECONDS));
        let cookie = format!(
            "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{}",
            self.cookie_name,
            if is_secure { "; Secure" } else { "" }
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
    }
}

fn role_of_token(app: &App, peer: Peer, token: &str) -> Result<Option<Role>, Failure> {
    let tokens = [Role::Operator, Role::Reader].map(|role| (role, app.auth.token(role)));
    app.limits.guess(Door::SignIn, peer, tokens.into_iter().find(|(_, own)| is_same(own, token.trim())))
}

fn role_of_request(
    app: &App,
    peer: Peer,
    headers: &HeaderMap,
    with_cookie: bool,
) -> Result<Option<Role>, Failure> {
    match credential(headers, "bearer") {
        Some(token) => role_of_token(app, peer, token),
        None => Ok(app.auth.role_of_cookie(headers).filter(|_| with_cookie)),
    }
}

/// A cookie may only read, since a browser sends it along wherever the request came from.
pub async fn require_token(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let Some(role) = role_of_request(&app, peer, request.headers(), only_reads)? else {
        let failure = Failure(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong: send `Authorization: Bearer TOKEN`".into(),
        );
        return Ok(([(header::WWW_AUTHENTICATE, "Bearer")], failure).into_response());
    };
    if !only_reads {
        role.may_change()?;
    }
    Ok(next.run(request).await)
}

/// A link with `?token=` signs in, and the redirect takes the token out of the address bar.
pub async fn require_session(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    let then = if request.method() == Method::GET { without_token(request.uri()) } else { "/".into() };
    if let Ok(Query(Offer { token, .. })) = Query::try_from_uri(request.uri()) {
        return answer(&app, peer, request.headers(), &token, &then);
    }
    match role_of_request(&app, peer, request.headers(), true) {
        Ok(Some(role)) => {
            request.extensions_mut().insert(Visitor { role, csrf: app.auth.derive("csrf", role) });
            next.run(request).await
        }
        Ok(None) => dashboard::sign_in(StatusCode::UNAUTHORIZED, None, &then),
        Err(Failure(code, message)) => dashboard::sign_in(code, Some(&message), &then),
    }
}

fn without_token(uri: &Uri) -> String {
    let pairs = uri.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs.filter(|pair| !pair.is_empty() && !pair.starts_with("token=")).collect();
    if kept.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), kept.join("&")) }
}

fn answer(app: &App, peer: Peer, headers: &HeaderMap, token: &str, then: &str) -> Response {
    let is_own_page = then.starts_with('/')
        && !then.starts_with("//")
        && then.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let then = if is_own_page { then } else { "/" };
    match role_of_token(app, peer, token) {
        Ok(Some(role)) => app.auth.set_cookie(Some(role), peer, headers, then),
        Ok(None) => dashboard::sign_in(
            StatusCode::UNAUTHORIZED,
            Some("That is not one of the server's tokens."),
            then,
        ),
        Err(Failure(code, message)) => dashboard::sign_in(code, Some(&message), then),
    }
}

pub async fn sign_in(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    Form(offer): Form<Offer>,
) -> Response {
    answer(&app, peer, &headers, &offer.token, offer.then.as_deref().unwrap_or("/"))
}

pub async fn sign_out(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    Form(proof): Form<Proof>,
) -> Result<Response, Failure> {
    visitor.check(&proof.csrf).map(|()| app.auth.set_cookie(None, peer, &headers, "/"))
}
