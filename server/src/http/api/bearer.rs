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
    auth::Operator,
    error::{Error, Result},
    http::{
        access::{Identity, identify},
        operator::OperatorService,
        peer::Peer,
    },
};

/// The sender of a command. The API has no forms to tell where a request came from, so a cookie does not make one.
pub struct Bearer(pub Operator);

fn challenge() -> Response {
    let error =
        Error::Unauthenticated("the token is missing or wrong: send `Authorization: Bearer TOKEN`".into());
    ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response()
}

pub async fn require_identity(
    State(service): State<Arc<OperatorService>>,
    Extension(peer): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let Some(identity) = identify(&service.auth, peer, request.headers())? else { return Ok(challenge()) };
    request.extensions_mut().insert(identity);
    Ok(next.run(request).await)
}

impl<S: Send + Sync> FromRequestParts<S> for Bearer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        match (parts.extensions.get(), parts.extensions.get()) {
            (Some(&Identity::Bearer(role)), Some(&Peer { address, .. })) => {
                Ok(Self(Operator { role, address, name: None }))
            }
            _ => Err(challenge()),
        }
    }
}
