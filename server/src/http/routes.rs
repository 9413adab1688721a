//! The three groups of routes, and what applies to all of them.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, MatchedPath, Request},
    http::{HeaderValue, StatusCode, header},
    middleware::{Next, from_fn, from_fn_with_state, map_request_with_state, map_response},
    response::Response,
};
use tracing::Instrument;

use super::{
    api, dashboard,
    device::{self, DeviceService},
    failure::Failure,
    limits,
    operator::OperatorService,
    peer::Peer,
    proxies::{self, TrustedProxy},
};
use crate::error::Error;

const LARGEST_BODY: usize = 16 << 10;

pub fn router(devices: DeviceService, operators: OperatorService, proxies: Vec<TrustedProxy>) -> Router {
    let operators = Arc::new(operators);
    let personal = api::routes(&operators).merge(dashboard::routes(&operators)).layer(map_response(private));
    device::routes(devices)
        .merge(personal.merge(dashboard::assets()).with_state(operators.clone()))
        .fallback(async || Error::NotFound("there is no such route".into()))
        .method_not_allowed_fallback(async || {
            Failure(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method: use its button, or see the API's description".into(),
            )
        })
        .layer(from_fn_with_state(operators, dashboard::failures_as_pages))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(from_fn(limits::bound))
        .layer(from_fn(trace))
        .layer(map_request_with_state(Arc::from(proxies), proxies::resolve))
}

/// The span has the route's pattern and never the URL, which may hold a token.
async fn trace(Extension(peer): Extension<Peer>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("none", MatchedPath::as_str);
    let span = tracing::debug_span!("request", method = %request.method(), %route, from = %peer.address);
    let response = next.run(request).instrument(span.clone()).await;
    span.in_scope(|| tracing::debug!("answered {}", response.status()));
    response
}

async fn private(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
