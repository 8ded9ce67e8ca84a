//! `propose`, `pay` and `execute`.

use spendgate::report::{self, Upshot};
use spendgate::{Error, Gate, Location, Mode, Outcome, Payload, Purpose, Request, Result, State};

use super::args::{Execute, Propose};
use super::output::{self, Exit, Output};
use super::{block_on, settings, shown};

fn open(args: Propose) -> Result<(Gate, Request)> {
    let settings = settings(&args.place)?;
    let agent = args.agent.or_else(|| settings.agent.clone()).unwrap_or_else(|| "cli".to_owned());
    let request = Request {
        chain_id: args.chain,
        to: args.to,
        amount: args.amount,
        token: args.token,
        class: args.action,
        spender: args.spender,
        payload: args.data.map(Payload::Calldata),
        purpose: Some(Purpose::new(agent, args.reason.as_deref(), args.epoch.as_deref())),
        ..Request::default()
    };
    Ok((Gate::open(settings)?, request))
}

pub fn propose(args: Propose, out: &mut Output) -> Result<Exit> {
    let (gate, request) = open(args)?;
    let outcome = gate.propose(&request)?;
    show(&gate, &outcome, out)?;
    Ok(Upshot::of_proposing(&outcome.payment).into())
}

pub fn pay(args: Propose, out: &mut Output) -> Result<Exit> {
    let (gate, request) = open(args)?;
    conclude(&gate, gate.pay(&request), out)
}

pub fn execute(args: &Execute, out: &mut Output) -> Result<Exit> {
    let (id, gate) = (args.id.parse()?, Gate::open(settings(&args.place)?)?);
    let payment = gate.payment(id)?;
    if payment.is_none()
        && let Ok(other) = Gate::holding(gate.settings(), id)
    {
        let Location { path, mode } = other.location();
        let (path, mode) = (path.display(), mode.name());
        let message = format!("payment {id} is in the {mode} ledger {path}; use the rail and --log that proposed it");
        return Err(Error::Refused { code: "unknown_payment", message });
    }
    if let Some(path) = &args.grant {
        let grant = super::approve::read_grant(path, id)?;
        // A grant for a payment that is past its hold changes nothing: `execute` says why.
        if payment.is_some_and(|payment| payment.state == State::Held) {
            gate.approve(&grant)?;
        }
    }
    conclude(&gate, gate.execute(id), out)
}

fn conclude(gate: &Gate, paying: impl Future<Output = Result<Outcome>>, out: &mut Output) -> Result<Exit> {
    let spinner = (gate.location().mode == Mode::Live).then(|| output::waiting("paying"));
    let outcome = block_on(paying)?;
    drop(spinner);
    show(gate, &outcome, out)?;
    Ok(Upshot::of_paying(&outcome.payment, gate.location().mode).into())
}

pub fn show(gate: &Gate, outcome: &Outcome, out: &mut Output) -> Result<()> {
    let json = report::outcome(outcome, gate.location().mode);
    out.either(&json, |out| {
        let has_approver = outcome.payment.state != State::Held || !gate.approvers()?.is_empty();
        shown::outcome(&json, has_approver, out)
    })
}
