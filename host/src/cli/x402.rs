//! `x402`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use spendgate::x402::{self, CHALLENGE_BYTES};
use spendgate::{Error, Gate, Purpose, Remote, Result, Variables};

use super::args::Place;
use super::output::{self, Exit, Output};
use super::{block_on, client, settings, shown};

#[derive(clap::Args)]
pub struct Args {
    /// The 402 response, its PAYMENT-REQUIRED header or its JSON body [default: stdin]
    file: Option<PathBuf>,
    /// What is bought. Keep it the same on a retry: it is part of the idempotency key
    #[arg(long, value_name = "TEXT", required_unless_present = "epoch")]
    reason: Option<String>,
    /// Names this purchase, among others at the same price
    #[arg(long, value_name = "TEXT")]
    epoch: Option<String>,
    /// Who is asking [default: cli]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, out: &mut Output) -> Result<Exit> {
    let challenge = read(args.file.as_deref())?;
    if let Some(remote) = Remote::named_by(&Variables::of_process())? {
        client::refuse(&args.place)?;
        if args.agent.is_some() {
            return Err(Error::Usage("with SPENDGATE_URL the token says who is asking; leave out --agent".to_owned()));
        }
        let body = json!({ "challenge": challenge, "reason": args.reason, "epoch": args.epoch });
        return client::ask(&remote, &["v1", "x402"], Some(&body), out, |json, out| show(json, true, out));
    }
    let settings = settings(&args.place)?;
    let agent = args.agent.or_else(|| settings.agent.clone()).unwrap_or_else(|| "cli".to_owned());
    let (gate, purpose) = (Gate::open(settings)?, Purpose::new(agent, args.reason.as_deref(), args.epoch.as_deref()));
    let answer = block_on(async {
        // No process may be left to see that earlier authorizations were used, or have expired.
        if gate.wallet().is_some() {
            gate.reconcile_round(0).await?;
        }
        x402::pay(&gate, &challenge, &purpose).await
    })?;
    let json = json!(answer.report());
    out.either(&json, |out| show(&json, answer.header.is_some() || !gate.approvers()?.is_empty(), out))?;
    Ok(answer.upshot().into())
}

/// One byte more than the limit, which is enough to have it refused.
fn read(file: Option<&Path>) -> Result<String> {
    let file = file.filter(|path| *path != Path::new("-"));
    let unreadable =
        |error| Error::Usage(format!("cannot read {}: {error}", file.unwrap_or(Path::new("stdin")).display()));
    let source: Box<dyn Read> = match file {
        Some(path) => Box::new(File::open(path).map_err(unreadable)?),
        None => Box::new(std::io::stdin()),
    };
    let mut bytes = Vec::new();
    source.take(CHALLENGE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A header is all of stdout, as `curl --header` takes it.
fn show(json: &Value, has_approver: bool, out: &mut Output) -> Result<()> {
    let text = |pointer| json.pointer(pointer).and_then(Value::as_str);
    let (Some(name), Some(value)) = (text("/header/name"), text("/header/value")) else {
        return shown::outcome(json, has_approver, out);
    };
    let word = match (text("/state"), json.get("deduplicated")) {
        (Some("settled"), _) => "already paid with this header",
        (_, Some(Value::Bool(true))) => "signed earlier",
        _ => "signed",
    };
    output::note(format_args!("{word}: {}", text("/summary").unwrap_or_default()));
    out.line(format_args!("{name}: {value}"))
}
