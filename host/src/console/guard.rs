//! What keeps other local processes and other sites out of the console.
//!
//! The code is typed into the page, and comes back in a header. It is never part of a URL, which
//! would put it in a browser's arguments and history, nor a cookie, which every loopback port gets.

use alloy_primitives::hex;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use secrecy::SecretString;

use crate::error::{Error, Result};
use crate::json::Digest;
use crate::server::failure::Failure;

const CODE_BYTES: usize = 12;
const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// Knows the code when it sees it. Comparing digests takes a time that tells nothing of the code.
pub(super) struct Lock(Digest);

fn digest(code: &str) -> Digest {
    Digest::of(code.to_ascii_lowercase().replace(['-', ' '], ""))
}

impl Lock {
    /// A lock, and the code that opens it.
    pub(super) fn new() -> Result<(Self, SecretString)> {
        let mut secret = [0; CODE_BYTES];
        getrandom::fill(&mut secret).map_err(|error| Error::Fault(format!("no randomness: {error}")))?;
        let code = secret.chunks(2).map(hex::encode).collect::<Vec<_>>().join("-");
        Ok((Self(digest(&code)), code.into()))
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let code = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let wrong = "that is not the code that `spendgate console` printed in its terminal";
        let opens = code.map(digest) == Some(self.0);
        opens.then_some(()).ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "wrong_code", wrong))
    }
}

fn check_site(headers: &HeaderMap) -> Result<(), Failure> {
    let refuse = |code, message| Err(Failure::new(StatusCode::FORBIDDEN, code, message));
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // Any port, so that an SSH tunnel can lead here.
    let Some(host) = host.filter(|host| matches!(host.host(), "127.0.0.1" | "localhost")) else {
        return refuse("bad_host", "the console answers only to 127.0.0.1 and localhost");
    };
    match headers.get(header::ORIGIN) {
        Some(origin) if *origin != format!("http://{host}") => {
            refuse("bad_origin", "pages of other sites may not call the console")
        }
        _ => Ok(()),
    }
}

pub(super) async fn enter(request: Request, next: Next) -> Response {
    let mut response = match check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
