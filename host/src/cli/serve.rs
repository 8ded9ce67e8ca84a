//! `serve` and `agent`.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Subcommand;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use secrecy::ExposeSecret;
use serde_json::json;
use spendgate::server::{Options, Server};
use spendgate::{Error, Result};

use super::args::Place;
use super::output::{BAD, Exit, GOOD, Output};
use super::settings;

#[derive(clap::Args)]
pub struct Args {
    /// The address and port. Any address but loopback needs TLS or --behind-proxy
    #[arg(long, value_name = "ADDR", default_value_t = Options::default().listen, value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Declare that a proxy ends TLS, and that nothing else can reach this address
    #[arg(long)]
    behind_proxy: bool,
    /// A name by which clients reach this server. Repeat it for each
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// Requests a second for each agent
    #[arg(long, value_name = "N", default_value_t = Options::default().requests_per_second, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    rate: u32,
    /// MiB a day that each agent may add to the ledger in blocks, holds, failures and replays
    #[arg(long, value_name = "MIB", default_value_t = Options::default().refusal_bytes_per_day >> 20, value_parser = clap::value_parser!(u64).range(1..=1 << 20))]
    refusals: u64,
    #[command(flatten)]
    place: Place,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replace("localhost", "127.0.0.1").parse().map_err(|_| "write an address and a port, such as 127.0.0.1:8402")
}

pub fn serve(args: Args, out: &mut Output) -> Result<Exit> {
    let settings = settings(&args.place)?;
    let options = Options {
        listen: args.listen,
        tls: args.tls_cert.zip(args.tls_key),
        behind_proxy: args.behind_proxy,
        hosts: args.host,
        requests_per_second: args.rate,
        refusal_bytes_per_day: args.refusals << 20,
    };
    let logs = tracing_subscriber::fmt().json().flatten_event(true).with_current_span(false).with_span_list(false);
    let own = tracing_subscriber::filter::Targets::new().with_target("spendgate", tracing::Level::INFO);
    let logs = logs.with_target(false).log_internal_errors(false).with_writer(std::io::stderr).finish();
    drop(tracing::subscriber::set_global_default(tracing_subscriber::layer::SubscriberExt::with(logs, own)));
    // Each connection is a file, and the usual soft limit is less than a fleet's.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    let runtime = tokio::runtime::Runtime::new();
    runtime.map_err(|error| Error::Fault(format!("the runtime cannot start: {error}")))?.block_on(async {
        let server = Server::bind(settings, options).await?;
        let (url, mode, gate) = (server.url()?, server.gate().location().mode, server.gate().public_key());
        let running = server.run()?;
        tracing::info!(url, mode = mode.name(), %gate, "listening");
        let listening = json!({ "url": url, "mode": mode, "gatePublicKey": gate });
        if out.json {
            out.line(listening)
        } else {
            out.headline(GOOD, "listening", format_args!("{url} ({})", mode.name()))
        }?;
        out.flush()?;
        running.await
    })?;
    Ok(Exit::Done)
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Add an agent and print its token, which is shown only now
    Add {
        /// Letters, digits, `-`, `_` and `.`
        name: String,
    },
    /// List the agents
    List,
    /// Stop an agent's token from working
    Revoke {
        /// The agent
        name: String,
    },
}

pub fn agent(command: AgentCommand, out: &mut Output) -> Result<Exit> {
    let settings = settings(&Place::default())?;
    match command {
        AgentCommand::Add { name } => {
            let token = spendgate::add_agent(&settings, &name)?;
            out.either(&json!({ "name": name, "token": token.expose_secret() }), |out| {
                out.headline(
                    GOOD,
                    "added",
                    format_args!("{name}; give it this as SPENDGATE_TOKEN. It is not shown again"),
                )?;
                out.line(format_args!("token: {}", token.expose_secret()))
            })
        }
        AgentCommand::List => {
            let agents = settings.home.agents()?;
            let listed = agents
                .iter()
                .map(|agent| json!({ "name": agent.name, "addedAt": agent.added_at, "revokedAt": agent.revoked_at }));
            out.either(&listed.collect::<Vec<_>>(), |out| {
                for agent in &agents {
                    let (state, since) = agent.revoked_at.map_or(("active", agent.added_at), |at| ("revoked", at));
                    out.line(format_args!("{state:7}  since {since}  {}", agent.name))?;
                }
                if agents.is_empty() { out.line("no agents; add one with `spendgate agent add NAME`") } else { Ok(()) }
            })
        }
        AgentCommand::Revoke { name } => {
            spendgate::revoke_agent(&settings, &name)?;
            out.either(&json!({ "name": name, "revoked": true }), |out| {
                out.headline(BAD, "revoked", format_args!("{name}; its payments stay in the ledger"))
            })
        }
    }
    .map(|()| Exit::Done)
}
