//! One gate for many agents, over HTTP. No agent's machine holds a secret, a policy or the ledger.

mod api;
mod caller;
pub(crate) mod door;
pub(crate) mod failure;
mod metrics;
mod openapi;
mod operator;
mod rpc;
mod tools;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use tokio::time::timeout;

use crate::error::{Error, Result};
use crate::gate::{Gate, REFUSAL_BYTES_PER_DAY};
use crate::home::Settings;
use crate::mcp;

/// Soon enough to take over a dead server's payments while they can still be resent.
const RECONCILE_EVERY: Duration = Duration::from_secs(5);
/// On top of the gate's wait, for answers to reach their clients.
const PARTING: Duration = Duration::from_secs(5);

/// How long a connection may wait for a request. Clients give up an idle one sooner, and so never
/// send a payment into one that is closing.
const IDLE: Duration = Duration::from_secs(120);

/// Where and how to serve.
#[derive(Clone, Debug)]
pub struct Options {
    /// Any address but loopback needs `tls` or `behind_proxy`.
    pub listen: SocketAddr,
    /// The PEM files of a certificate chain and of its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// The operator's word that a proxy ends TLS, and that nothing else can reach `listen`.
    pub behind_proxy: bool,
    /// The names by which clients reach the server, beside loopback's and its own address.
    pub hosts: Vec<String>,
    /// For each agent, which may save up a few seconds' worth.
    pub requests_per_second: u32,
    /// See [`Gate::limit_refusals`].
    pub refusal_bytes_per_day: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8402).into(),
            tls: None,
            behind_proxy: false,
            hosts: Vec::new(),
            requests_per_second: 1000,
            refusal_bytes_per_day: REFUSAL_BYTES_PER_DAY,
        }
    }
}

/// What every route can reach.
struct Served {
    gate: Gate,
    tools: mcp::Server,
    hosts: door::Hosts,
    callers: caller::Callers,
    metrics: metrics::Metrics,
}

type App = Arc<Served>;

/// A server that has its port, and answers once it is run.
pub struct Server {
    app: App,
    listener: TcpListener,
    tls: Option<RustlsConfig>,
}

impl Server {
    /// Opens the gate and takes the port, or refuses settings under which it could not pay safely.
    pub async fn bind(settings: Settings, options: Options) -> Result<Self> {
        let listen = options.listen;
        if !listen.ip().is_loopback() && options.tls.is_none() && !options.behind_proxy {
            return Err(Error::Config(format!(
                "on {listen} tokens would cross the network in the clear; give --tls-cert and --tls-key, or --behind-proxy if a proxy ends TLS"
            )));
        }
        let hosts = door::Hosts::new(&options)?;
        let read_pem = |path| crate::files::read(path, 1 << 20);
        let tls = match &options.tls {
            Some((cert, key)) => {
                Some(RustlsConfig::from_pem(read_pem(cert)?, read_pem(key)?).await.map_err(|error| {
                    Error::Config(format!(
                        "{} and {} are no certificate and key: {error}",
                        cert.display(),
                        key.display()
                    ))
                })?)
            }
            None => None,
        };
        let tools = mcp::Server::new(settings)?;
        let gate = tools.gate().clone();
        gate.settings().home.agents()?;
        gate.group_commits();
        gate.limit_refusals(options.refusal_bytes_per_day);
        let listener = TcpListener::bind(listen).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        let listener = listener.map_err(|error| Error::Config(format!("cannot listen on {listen}: {error}")))?;
        let callers = caller::Callers::new(options.requests_per_second);
        Ok(Self { app: Arc::new(Served { gate, tools, hosts, callers, metrics: Default::default() }), listener, tls })
    }

    /// The gate behind it.
    pub fn gate(&self) -> &Gate {
        &self.app.gate
    }

    /// Where it listens, with the port that it was given if it asked for 0.
    pub fn url(&self) -> Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.listener.local_addr().map_err(broken)?))
    }

    /// Serves until SIGTERM or SIGINT, which it catches from this call on. It then takes no new
    /// request, answers those under way and gives their payments the gate's usual wait to end.
    pub fn run(self) -> Result<impl Future<Output = Result<()>>> {
        let stop = mcp::transport::told_to_stop()?;
        let (gate, handle) = (self.app.gate.clone(), axum_server::Handle::new());
        let service = routes(self.app).into_make_service();
        let mut server = axum_server::from_tcp(self.listener).map_err(broken)?.handle(handle.clone());
        server.http_builder().http1().header_read_timeout(IDLE);
        let serving = tokio::spawn(async move {
            match self.tls {
                Some(tls) => server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await,
                None => server.acceptor(NoDelayAcceptor).serve(service).await,
            }
        });
        Ok(async move {
            tokio::select! {
                () = gate.attend(RECONCILE_EVERY) => {}
                () = crate::notify::run(gate.clone()) => {}
                () = stop => {}
            }
            tracing::info!("stopping");
            handle.graceful_shutdown(Some(gate.settings().wait + PARTING));
            let served = serving.await.map_err(|error| broken(error.into()))?;
            drop(timeout(gate.settings().wait, gate.finish()).await);
            served.map_err(broken)
        })
    }
}

fn broken(error: std::io::Error) -> Error {
    Error::Fault(format!("the server failed: {error}"))
}

fn routes(app: App) -> Router {
    Router::new()
        .merge(api::routes())
        .merge(rpc::routes())
        .merge(operator::routes())
        .route("/mcp", any(tools::serve))
        .route("/openapi.json", get(openapi::serve))
        .route("/healthz", get(metrics::health))
        .route("/metrics", get(metrics::serve))
        .fallback(failure::no_route)
        .layer(from_fn_with_state(Arc::clone(&app), door::enter))
        .with_state(app)
}
