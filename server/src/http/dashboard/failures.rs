//! Whatever fails, a browser gets a page with the reason and a way on.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use maud::html;

use super::layout::{Page, failure, sign_in_page};
use crate::http::{operator::OperatorService, peer::accepts};

const LONGEST: usize = 16 << 10;

pub async fn failures_as_pages(
    State(service): State<Arc<OperatorService>>,
    request: Request,
    next: Next,
) -> Response {
    if !accepts(request.headers(), "text/html") {
        return next.run(request).await;
    }
    let then =
        request.uri().path_and_query().filter(|_| request.method() == Method::GET).map(ToString::to_string);
    let response = next.run(request).await;
    let (code, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if code.as_u16() < 400 || kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html")) {
        return response;
    } else if code == StatusCode::UNAUTHORIZED {
        return sign_in_page(&service, code, None, then.as_deref().unwrap_or("/"));
    }
    let text = axum::body::to_bytes(response.into_body(), LONGEST).await.unwrap_or_default();
    let json = serde_json::from_slice::<serde_json::Value>(&text).unwrap_or_default();
    let message = json["error"].as_str().map_or(String::from_utf8_lossy(&text), Into::into);
    let title = code.canonical_reason().unwrap_or("Error");
    Page { code, title, is_live: false, header: html! {}, body: failure(code, &message, "/") }.into_response()
}
