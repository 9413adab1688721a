//! An error as an HTTP answer.

use axum::{
    Json,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::Error;

const LONGEST_TEXT: usize = 16 << 10;

pub struct Failure(pub StatusCode, pub String);

#[derive(Serialize, JsonSchema)]
pub struct ErrorBody {
    /// The cause and the fix, for a person to read.
    error: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Invalid(_) => StatusCode::BAD_REQUEST,
            Error::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::OverLimit(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Store(cause) => {
                tracing::error!("the database fails: {cause}");
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        Self(code, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { error: self.1 })).into_response()
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        Failure::from(self).into_response()
    }
}

/// What the framework refuses by itself, it refuses in plain text.
pub async fn in_json(response: Response) -> Response {
    let (code, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !code.is_client_error() || !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), LONGEST_TEXT).await.unwrap_or_default();
    let message = match code {
        StatusCode::PAYLOAD_TOO_LARGE => "the request is larger than the server takes".into(),
        _ => String::from_utf8_lossy(&text).into(),
    };
    Failure(code, message).into_response()
}
