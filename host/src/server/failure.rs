//! The answer to a request that got no result.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::error::Error;
use crate::gate::LOOPING;
use crate::report;

pub(crate) struct Failure {
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::Usage(_) => StatusCode::BAD_REQUEST,
            Error::Refused { code: "unknown_payment", .. } => StatusCode::NOT_FOUND,
            Error::Refused { code: LOOPING, .. } => StatusCode::TOO_MANY_REQUESTS,
            Error::Refused { .. } => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error.code(), error.to_string())
    }
}

/// Left on a response for the log.
#[derive(Clone)]
pub(super) struct Cause(pub String);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self { status, code, message } = self;
        let cause = Cause(if status.is_server_error() { message.clone() } else { code.to_owned() });
        let hint = match status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, if code == LOOPING { "60" } else { "1" })]),
            _ => None,
        };
        let body = report::Failure { ok: false, error: code.to_owned(), message };
        (status, hint, axum::Extension(cause), Json(body)).into_response()
    }
}

pub(super) async fn no_route() -> Failure {
    Failure::new(StatusCode::NOT_FOUND, "no_route", "nothing is served here; see /openapi.json")
}
