//! The command-line front end: it parses, calls the library and prints.

mod anchor;
mod approve;
mod args;
mod bundles;
mod client;
mod console;
mod demo;
mod notify;
mod operate;
mod output;
mod pay;
mod records;
mod serve;
mod setup;
mod shown;
mod stateless;
mod verify;
mod x402;

use std::process::ExitCode;

use args::{Cli, Command, Place, PolicyCommand};
use clap::{CommandFactory, Parser};
use output::{Exit, Output};
use spendgate::{Error, Gate, Remote, Result, Settings, Variables};

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            return Output::new(true).finish(Err(Error::Usage(cause.split_whitespace().collect::<Vec<_>>().join(" "))));
        }
        Err(error) => error.exit(),
    };
    // The MCP server's stdout carries protocol and nothing else.
    let mut out = Output::new(cli.json && !matches!(cli.command, Command::Mcp(_)));
    let result = run(cli.command, &mut out);
    out.finish(result)
}

fn run(command: Command, out: &mut Output) -> Result<Exit> {
    let command = match Remote::named_by(&Variables::of_process())? {
        Some(remote) => match client::run(&remote, command, out)? {
            Ok(exit) => return Ok(exit),
            Err(command) => command,
        },
        None => command,
    };
    match command {
        Command::Demo => demo::run(out),
        Command::Init(args) => setup::init(&args, out),
        Command::Keygen(args) => setup::keygen(&args, out),
        Command::Doctor(place) => setup::doctor(&place, out),
        Command::Policy(PolicyCommand::Check { file }) => setup::check_policy(file, out),
        Command::Policy(PolicyCommand::Set { file }) => bundles::set_policy(file, out),
        Command::Propose(args) => pay::propose(args, out),
        Command::Pay(args) => pay::pay(args, out),
        Command::Execute(args) => pay::execute(&args, out),
        Command::Approve(args) => approve::approve(&args, out),
        Command::Reject(args) => approve::reject(&args, out),
        Command::Grants(args) => approve::grants(&args, out),
        Command::Status(place) => operate::status(&place, out),
        Command::Freeze(args) => operate::freeze(&args, out),
        Command::Unfreeze(args) => operate::unfreeze(&args, out),
        Command::Reconcile(place) => operate::reconcile(&place, out),
        Command::Resolve(args) => operate::resolve(&args, out),
        Command::Recover(args) => operate::recover(&args, out),
        Command::Receipts(args) => records::receipts(args, out),
        Command::Import(args) => records::import(&args, out),
        Command::Verify(args) => verify::verify(&args, out),
        Command::Backtest(args) => verify::backtest(&args, out),
        Command::Bundle(command) => bundles::bundle(command, out),
        Command::Trust(command) => bundles::trust(command, out),
        Command::Evaluate { policy } => stateless::evaluate(policy.as_deref(), out),
        Command::Serve(args) => serve::serve(args, out),
        Command::Agent(command) => serve::agent(command, out),
        Command::Anchor(args) => anchor::run(args, out),
        Command::Notify(args) => notify::run(args, out),
        Command::Console(args) => console::run(args, out),
        Command::X402(args) => x402::run(args, out),
        Command::Key => stateless::key(out),
        Command::Mcp(place) => {
            let server = spendgate::mcp::Server::new(settings(&place)?)?;
            output::note(server.greeting());
            block_on(server.serve_stdio()).map(|()| Exit::Done)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "spendgate", &mut script);
            let script = String::from_utf8_lossy(&script);
            out.either(&serde_json::json!({ "script": script }), |out| out.raw(script.as_bytes())).map(|()| Exit::Done)
        }
    }
}

fn settings(place: &Place) -> Result<Settings> {
    Settings::load(&Variables::of_process(), &place.flags())
}

/// The ledger that an operator's command most likely means, with a predecessor's history in it.
fn likeliest(settings: Settings) -> Result<Gate> {
    let candidates = settings.candidates()?;
    let location = candidates.first().ok_or_else(|| Error::Fault("no ledger fits".to_owned()))?;
    for other in candidates.iter().skip(1) {
        let rail = if other.mode == spendgate::Mode::Live { "keeperhub (or wallet)" } else { "dry-run" };
        output::note(format!("not shown: {}; choose it with SPENDGATE_RAIL={rail} and --log", other.path.display()));
    }
    if settings.named_log(location.mode).is_none() {
        return Gate::view(settings, location.clone());
    }
    let gate = Gate::inspect(settings, location.clone())?;
    gate.import_predecessor().map(|()| gate)
}

/// A sandbox for commands that need no home. They use its cache where it can be had.
fn sandbox() -> Result<spendgate::Sandbox> {
    Variables::of_process().home().map_or_else(|_| spendgate::Sandbox::new(None), |home| home.sandbox())
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::Fault(format!("the runtime cannot start: {error}")))?;
    let result = runtime.block_on(work);
    // A read of stdin that is still waiting would hold up an ordinary shutdown.
    runtime.shutdown_background();
    result
}
