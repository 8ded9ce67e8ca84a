//! The commands as thin clients of the server that `SPENDGATE_URL` names.

use serde_json::{Value, json};
use spendgate::report::{Failure, Upshot};
use spendgate::{Error, Remote, Result};

use super::args::{BundleCommand, Command, Execute, Place, PolicyCommand, Propose};
use super::output::{self, Exit, Output};
use super::{block_on, shown};

/// Runs a command against the server, or hands back one that needs no gate or finds the server itself.
pub fn run(remote: &Remote, command: Command, out: &mut Output) -> Result<Result<Exit, Command>> {
    let ask = |path: &[&str], body, out: &mut Output| {
        ask(remote, path, Some(&body), out, |json, out| shown::outcome(json, true, out))
    };
    match command {
        Command::Propose(args) => ask(&["v1", "propose"], request(args)?, out),
        Command::Pay(args) => ask(&["v1", "pay"], request(args)?, out),
        Command::Execute(Execute { id, grant: None, place }) => {
            refuse(&place)?;
            ask(&["v1", "payments", &id.parse()?.to_string(), "execute"], json!({}), out)
        }
        Command::Status(place) => {
            refuse(&place)?;
            self::ask(remote, &["v1", "status"], None, out, |json, out| shown::status(json, &remote.origin(), out))
        }
        Command::Mcp(place) => {
            refuse(&place)?;
            let relay = spendgate::mcp::Relay::new(remote.clone())?;
            output::note(format_args!("spendgate {}: a client of {}", env!("CARGO_PKG_VERSION"), remote.origin()));
            block_on(relay.serve_stdio()).map(|()| Exit::Done)
        }
        Command::Freeze(args) => super::approve::freeze_remote(remote, &args, out),
        Command::Demo
        | Command::Keygen(_)
        | Command::Approve(_)
        | Command::Reject(_)
        | Command::Console(_)
        | Command::X402(_)
        | Command::Evaluate { .. }
        | Command::Key
        | Command::Completions { .. }
        | Command::Policy(PolicyCommand::Check { file: Some(_) })
        | Command::Verify(super::verify::Args { file: Some(_), .. })
        | Command::Bundle(BundleCommand::Build(_) | BundleCommand::Sign { .. } | BundleCommand::Inspect { .. }) => {
            return Ok(Err(command));
        }
        // Run on this machine's own home, it would seem to have worked.
        _ => Err(Error::Usage(
            "SPENDGATE_URL is set, and this is an operator's command, which runs where the gate's home is".to_owned(),
        )),
    }
    .map(Ok)
}

/// Refuses the flags that would choose a policy or a ledger.
pub fn refuse(place: &Place) -> Result<()> {
    if place.policy.is_some() || place.log.is_some() {
        return Err(Error::Usage(
            "with SPENDGATE_URL the server's policy and ledger apply; leave out --policy and --log".to_owned(),
        ));
    }
    Ok(())
}

fn request(args: Propose) -> Result<Value> {
    refuse(&args.place)?;
    if args.agent.is_some() {
        return Err(Error::Usage("with SPENDGATE_URL the token says who is asking; leave out --agent".to_owned()));
    }
    Ok(json!({
        "to": args.to, "amount": args.amount, "chainId": args.chain, "token": args.token, "action": args.action,
        "spender": args.spender, "data": args.data, "reason": args.reason, "epoch": args.epoch,
    }))
}

/// Asks as the agent, prints the answer and ends as the same command does on a home.
pub fn ask(
    remote: &Remote,
    path: &[&str],
    body: Option<&Value>,
    out: &mut Output,
    show: impl FnOnce(&Value, &mut Output) -> Result<()>,
) -> Result<Exit> {
    remote.check_token()?;
    let may_pay = body.is_some() && path.last() != Some(&"propose");
    let in_doubt = |message: &str, out: &mut Output| {
        let message = format!("{message}. It may have been paid: repeat it unchanged, and never reword it");
        out.failure("outcome_unknown", &message, &[], Exit::Unknown)
    };
    let (status, json) = match block_on(async { Ok(remote.ask(path, body).await) })? {
        Ok(answer) => answer,
        Err(unanswered) if unanswered.may_have_arrived && may_pay => return Ok(in_doubt(&unanswered.message, out)),
        Err(unanswered) => return Err(unanswered.into()),
    };
    let upshot = [Upshot::Done, Upshot::Blocked, Upshot::Refused, Upshot::Unknown]
        .into_iter()
        .find(|upshot| upshot.status() == status);
    match (serde_json::from_value::<Failure>(json.clone()), upshot) {
        (Ok(Failure { error, message, .. }), _) => Ok(match error.as_str() {
            _ if may_pay && status.is_server_error() => in_doubt(&message, out),
            "internal_fault" => out.failure(&error, &message, &[], Exit::Fault),
            "usage" | "bad_configuration" | "bad_policy" | "unauthorized" | "bad_host" | "no_route" | "too_large" => {
                out.failure(&error, &message, &[], Exit::Usage)
            }
            _ => out.failure(&error, &message, &[], Exit::Refused),
        }),
        (_, Some(upshot)) if json.get("mode").is_some() => {
            out.either(&json, |out| show(&json, out)).map(|()| upshot.into())
        }
        _ if may_pay => Ok(in_doubt(&format!("something else than the gate replied, with {status}"), out)),
        _ => Err(Error::Fault(format!("{} is not a spendgate server", remote.origin()))),
    }
}
