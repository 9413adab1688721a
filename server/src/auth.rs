//! Signing in. The API takes the token as a bearer token; a browser trades it for a cookie.

use std::{fs, io, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use axum::{
    Form,
    extract::{Query, Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use trimtab_fleet::Digest;
use trimtab_git::record;

use crate::{
    app::{App, Failure},
    dashboard,
};

const SESSION_SECONDS: u32 = 30 * 86_400;

pub struct Auth {
    token: Digest,
    /// Browsers share cookies between ports, so each fleet has a name of its own.
    cookie_name: String,
    /// Derived from the token, so that a new token signs everybody out.
    session: String,
}

#[derive(Deserialize)]
pub struct Offer {
    token: String,
}

impl Auth {
    /// Also returns the token if it was made just now.
    pub fn load(data: &Path, fleet: Digest) -> Result<(Self, Option<String>)> {
        let file = data.join("token");
        let (token, is_new) = match (std::env::var("TRIMTAB_TOKEN"), fs::read_to_string(&file)) {
            (Ok(token), _) => (token, false),
            (Err(_), Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                let mut bytes = [0; 20];
                aws_lc_rs::rand::fill(&mut bytes)?;
                let token = hex::encode(bytes);
                record::write_bytes(&file, format!("{token}\n").as_bytes())
                    .with_context(|| format!("cannot write {}", file.display()))?;
                (token, true)
            }
            (Err(_), stored) => {
                tracing::info!("the sign-in token is in {}", file.display());
                (stored.with_context(|| format!("cannot read {}", file.display()))?, false)
            }
        };
        let token = token.trim();
        ensure!(
            !token.is_empty(),
            "the sign-in token is empty: set TRIMTAB_TOKEN to a long random word, or unset it and delete {}",
            file.display()
        );
        let session =
            hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()), b"session"));
        let auth = Self {
            token: Digest::of(token.as_bytes()),
            cookie_name: format!("trimtab-{}", fleet.short()),
            session,
        };
        Ok((auth, is_new.then(|| token.into())))
    }

    fn is_token(&self, offered: &str) -> bool {
        verify_slices_are_equal(Digest::of(offered.trim().as_bytes()).as_bytes(), self.token.as_bytes())
            .is_ok()
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        let texts = |name| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
        let mut bearers = texts(header::AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let mut cookies = texts(header::COOKIE)
            .flat_map(|line| line.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='));
        bearers.any(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(token))
            || cookies.any(|(name, value)| {
                name == self.cookie_name
                    && verify_slices_are_equal(value.as_bytes(), self.session.as_bytes()).is_ok()
            })
    }

    fn set_cookie(&self, value: &str, seconds: u32, request: &HeaderMap, then: &str) -> Response {
        let secure = if request.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https") {
            "; Secure"
        } else {
            ""
        };
        let cookie = format!(
            "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
            self.cookie_name
        );
        ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
    }

    fn answer(&self, offer: &Offer, request: &HeaderMap, then: &str) -> Response {
        if self.is_token(&offer.token) {
            self.set_cookie(&self.session, SESSION_SECONDS, request, then)
        } else {
            dashboard::sign_in(true)
        }
    }
}

pub async fn require_token(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    if app.auth.admits(request.headers()) {
        return next.run(request).await;
    }
    let failure = Failure(
        StatusCode::UNAUTHORIZED,
        "the token is missing or wrong: send `Authorization: Bearer TOKEN`".into(),
    );
    ([(header::WWW_AUTHENTICATE, "Bearer")], failure).into_response()
}

/// A link with `?token=` signs in, and the redirect takes the token out of the address bar.
pub async fn require_session(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    match Query::<Offer>::try_from_uri(request.uri()) {
        Ok(Query(offer)) => app.auth.answer(&offer, request.headers(), request.uri().path()),
        Err(_) if app.auth.admits(request.headers()) => next.run(request).await,
        Err(_) => dashboard::sign_in(false),
    }
}

pub async fn sign_in(State(app): State<Arc<App>>, headers: HeaderMap, Form(offer): Form<Offer>) -> Response {
    app.auth.answer(&offer, &headers, "/")
}

pub async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    app.auth.set_cookie("", 0, &headers, "/")
}
