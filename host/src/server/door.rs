//! What every request passes: the checks on Host and Origin, the count and the log.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::caller::Named;
use super::failure::{Cause, Failure};
use super::{App, Options};
use crate::error::{Error, Result};
use crate::mcp::transport::MESSAGE_BYTES;
use crate::text::clipped;

const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// The names that the server answers to. A page that has pointed its own name at the server's
/// address still sends that name.
pub(super) struct Hosts(Vec<String>);

fn bare(authority: &Authority) -> &str {
    authority.host().trim_matches(['[', ']'])
}

impl Hosts {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let unusable = |host| Error::Config(format!("`{host}` is not a host name; give one such as gate.example.com"));
        let read =
            |host: &String| host.trim().parse().map(|host| bare(&host).to_owned()).map_err(|_| unusable(host.clone()));
        let mut hosts = options.hosts.iter().map(read).collect::<Result<Vec<_>>>()?;
        if hosts.is_empty() && options.listen.ip().is_unspecified() {
            return Err(Error::Config("give each name by which clients reach this server with --host".to_owned()));
        }
        hosts.extend(["localhost".to_owned(), options.listen.ip().to_string()]);
        Ok(Self(hosts))
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        let refuse = |code, message: String| Err(Failure::new(StatusCode::FORBIDDEN, code, message));
        let in_header = || Authority::try_from(request.headers().get(header::HOST)?.as_bytes()).ok();
        let authority = request.uri().authority().cloned().or_else(in_header);
        let host = authority.as_ref().map_or("", bare);
        let is_loopback = || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if !self.0.iter().any(|known| known.eq_ignore_ascii_case(host)) && !is_loopback() {
            let host = clipped(host, 100);
            return refuse(
                "bad_host",
                format!("this server does not answer to `{host}`; its operator adds names with --host"),
            );
        }
        let Some(origin) = request.headers().get(header::ORIGIN) else { return Ok(()) };
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://")?.1.parse().ok());
        if origin == authority {
            Ok(())
        } else {
            refuse("bad_origin", "pages of other sites may not call this server".to_owned())
        }
    }
}

pub(super) async fn enter(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let (start, named) = (Instant::now(), Named::default());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    request.extensions_mut().insert(named.clone());
    let response = match app.hosts.check(&request) {
        Ok(()) => next.run(request).await,
        Err(failure) => failure.into_response(),
    };
    let (status, took) = (response.status(), start.elapsed());
    app.metrics.count_request(route, status, took);
    let (agent, cause) = (named.get().map(|name| &**name), response.extensions().get::<Cause>().map(|cause| &*cause.0));
    let (status, ms) = (status.as_u16(), took.as_micros() as f64 / 1000.0);
    // A caller can ask without end, and must not fill the disk through the log.
    if status < 400 && agent.is_some() && app.metrics.may_log(false) {
        tracing::info!(route, status, agent, ms, "request");
    } else if status >= 400 && app.metrics.may_log(true) {
        tracing::warn!(route, status, agent, ms, cause, "request");
    }
    response
}

/// Parsed, each small value takes a hundred times its text.
const MOST_VALUES: usize = 16_384;

/// A request's body, unless it is too large or too slow in coming.
pub(crate) async fn read(body: Body) -> Result<Bytes, Failure> {
    match tokio::time::timeout(BODY_PATIENCE, axum::body::to_bytes(body, MESSAGE_BYTES)).await {
        Ok(Ok(bytes)) if bytes.iter().filter(|byte| b"{[,".contains(byte)).count() > MOST_VALUES => Err(Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            format!("the request is over the limit of {MOST_VALUES} brackets and commas"),
        )),
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "too_large",
            format!("the request was cut short, or is over the limit of {MESSAGE_BYTES} bytes"),
        )),
        Err(_) => {
            Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "too_slow", "the request's body did not arrive in time"))
        }
    }
}
