//! One remote service, reached with no redirect, no hidden retry and no secret in any error.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::error::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For requests that move nothing, and so can be given up on.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(30);
pub(crate) const REPLY_BYTES: usize = 4 << 20;
/// How many requests that wait for their turn are under way at once.
const TURNS: usize = 16;

/// A URL that is https or loopback. It may hold a secret, so it has no printable form.
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    client: OnceLock<Result<Client, String>>,
    turns: Arc<Semaphore>,
}

pub(crate) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null unless the body is JSON.
    pub body: Value,
}

pub(crate) struct NoAnswer {
    /// Whether any byte of the request may have left.
    pub may_have_left: bool,
    pub cause: String,
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

impl Endpoint {
    /// Reads the URL given for `setting`.
    pub fn parse(setting: &str, url: &str) -> Result<Self> {
        let url = Url::parse(url.trim()).map_err(|cause| Error::Config(format!("{setting} is not a URL: {cause}")))?;
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
            return Err(Error::Config(format!("{setting} must be an https URL, or http on loopback")));
        }
        Ok(Self { url, client: OnceLock::new(), turns: Arc::new(Semaphore::new(TURNS)) })
    }

    /// The scheme, host and port alone.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// The parts of the URL that may be credentials.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let parts = [Some(self.url.path()), self.url.query(), Some(self.url.username()), self.url.password()]
            .into_iter()
            .flatten();
        parts.flat_map(|part| part.split(['/', '&', '='])).filter(|part| part.len() >= 8)
    }

    /// Held during a request, it keeps a burst of payments from opening a connection each.
    pub(crate) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }

    fn client(&self) -> Result<&Client, NoAnswer> {
        let client = self.client.get_or_init(|| {
            let mut builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .user_agent(concat!("spendgate/", env!("CARGO_PKG_VERSION")));
            if is_loopback(&self.url) {
                builder = builder.no_proxy();
            }
            if self.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(cause)
        });
        client.as_ref().map_err(|cause| NoAnswer { may_have_left: false, cause: cause.clone() })
    }

    /// Makes one request to the URL with `path` added, as `finish` completes it.
    pub(crate) async fn ask(
        &self,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, NoAnswer> {
        self.ask_up_to(REPLY_BYTES, method, path, finish).await
    }

    /// Like [`Self::ask`], with another limit on the reply.
    pub(crate) async fn ask_up_to(
        &self,
        reply_bytes: usize,
        method: Method,
        path: &[&str],
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Answer, NoAnswer> {
        let mut url = self.url.clone();
        if !path.is_empty()
            && let Ok(mut segments) = url.path_segments_mut()
        {
            segments.pop_if_empty().extend(path);
        }
        let failed = |error: reqwest::Error| NoAnswer {
            may_have_left: !error.is_connect() && !error.is_builder(),
            cause: cause(error),
        };
        let request = self.client()?.request(method, url).header("content-type", "application/json");
        let mut response = finish(request).send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > reply_bytes {
                return Err(NoAnswer { may_have_left: true, cause: format!("the reply is over {reply_bytes} bytes") });
            }
        }
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        Ok(Answer { status, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
    }
}

fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let innermost = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
    innermost.map(ToString::to_string).unwrap_or_default()
}

/// Hides a secret wherever a service has echoed it.
pub(crate) fn redact(value: &mut Value, secret: &str) {
    match value {
        Value::String(text) if text.contains(secret) => *text = text.replace(secret, "[secret]"),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, secret)),
        Value::Object(members) => members.values_mut().for_each(|member| redact(member, secret)),
        _ => {}
    }
}

/// The string at a JSON pointer.
pub(crate) fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

/// The flag at a JSON pointer.
pub(crate) fn flag(value: &Value, pointer: &str) -> Option<bool> {
    value.pointer(pointer)?.as_bool()
}

/// The items of the array at a JSON pointer.
pub(crate) fn items<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
