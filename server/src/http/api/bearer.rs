//! Who may use the API.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{FromRequestParts, Request, State},
    http::{header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{
    error::{Error, Result},
    http::{
        access::{Identity, attempt, identify},
        operator::{Caller, OperatorService},
        peer::Peer,
    },
};

/// Whoever reads, with a token or a cookie.
pub struct Reader(pub Caller);

/// The sender of a command. The API has no forms to tell where a request came from, so a cookie does not make one.
pub struct Bearer(pub Caller);

fn challenge() -> Response {
    let error = Error::Unauthenticated(
        "the token is missing, wrong or expired: send `Authorization: Bearer TOKEN`".into(),
    );
    ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
}

pub async fn require_identity(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let identity = match identify(&service, peer, request.headers(), attempt(&request)).await {
        Ok(None) | Err(Error::Unauthenticated(_)) => return Ok(challenge()),
        Ok(Some(identity)) => identity,
        Err(error) => return Err(error),
    };
    request.extensions_mut().insert(identity);
    Ok(next.run(request).await)
}

impl<S: Send + Sync> FromRequestParts<S> for Reader {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        parts.extensions.remove::<Identity>().map(|identity| Self(identity.caller())).ok_or_else(challenge)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Bearer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        match parts.extensions.remove() {
            Some(Identity::Bearer(caller)) => Ok(Self(caller)),
            _ => Err(challenge()),
        }
    }
}
