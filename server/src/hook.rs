//! `POST /hooks/git`: a forge says that something was pushed. The payload is checked, and never read.

use std::sync::Arc;

use axum::{
    Extension,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use trimtab_fleet::report::{from_header, to_header};

use crate::{
    app::{App, Failure},
    limits::Door,
    listener::Peer,
    tokens::{is_same, mac},
};

fn is_genuine(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let signed = hex::encode(mac(secret, body));
    let github = header("x-hub-signature-256").and_then(|value| value.strip_prefix("sha256="));
    let mut in_hex =
        [github, header("x-gitea-signature"), header("x-forgejo-signature")].into_iter().flatten();
    // GitLab's signing token follows Standard Webhooks. Its older secret token is sent as it is.
    let standard = || {
        let key = from_header(secret.strip_prefix("whsec_")?.as_bytes());
        let start = format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?);
        let expected = format!("v1,{}", to_header(mac(&key, [start.as_bytes(), body].concat()).as_ref()));
        Some(
            !key.is_empty()
                && header("webhook-signature")?.split(' ').any(|signature| is_same(signature, &expected)),
        )
    };
    in_hex.any(|signature| is_same(signature.to_ascii_lowercase(), &signed))
        || header("x-gitlab-token").is_some_and(|token| is_same(token, secret))
        || standard().unwrap_or(false)
}

pub async fn receive(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, &'static str), Failure> {
    let secret = app.auth.tokens.hook.as_str();
    let genuine =
        app.limits.guess(Door::Hook, peer, is_genuine(secret, &headers, &body).then_some(((), secret)))?;
    genuine.ok_or_else(|| {
        let message = "the webhook's signature is missing or wrong: give the forge TRIMTAB_HOOK_SECRET, or the file hook-secret, as its secret";
        Failure(StatusCode::UNAUTHORIZED, message.into())
    })?;
    app.bell.ring();
    Ok((StatusCode::ACCEPTED, "ok\n"))
}
