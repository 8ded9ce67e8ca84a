//! `propose`, `pay` and `execute`.

use spendgate::{
    Decision, Error, Gate, Location, Mode, Outcome, Payload, Purpose, Request, Result, State, Verdict, report,
};

use super::args::{Execute, Propose};
use super::output::{self, BAD, Exit, GOOD, Output, WAIT};
use super::{block_on, settings};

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
    Ok(match outcome.payment.state {
        State::Rejected => Exit::Blocked,
        _ if is_blocked(&outcome) => Exit::Blocked,
        state if state.is_open() => Exit::Unknown,
        _ => Exit::Done,
    })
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

fn is_blocked(outcome: &Outcome) -> bool {
    outcome.payment.decision.as_ref().is_some_and(|decision| decision.verdict == Verdict::Block)
}

fn conclude(gate: &Gate, paying: impl Future<Output = Result<Outcome>>, out: &mut Output) -> Result<Exit> {
    let spinner = (gate.location().mode == Mode::Live).then(|| output::waiting("paying"));
    let outcome = block_on(paying)?;
    drop(spinner);
    show(gate, &outcome, out)?;
    Ok(match outcome.payment.state {
        State::Settled => Exit::Done,
        _ if is_blocked(&outcome) => Exit::Blocked,
        State::Reserved if gate.location().mode == Mode::Live => Exit::Unknown,
        state if state.is_open() => Exit::Unknown,
        _ => Exit::Refused,
    })
}

pub fn show(gate: &Gate, outcome: &Outcome, out: &mut Output) -> Result<()> {
    let (mode, payment) = (gate.location().mode, &outcome.payment);
    out.either(&report::outcome(outcome, mode), |out| {
        let (style, word) = match payment.state {
            _ if is_blocked(outcome) => (BAD, "BLOCK"),
            State::Reserved => (GOOD, "ALLOW"),
            State::Held => (WAIT, "NEEDS APPROVAL"),
            State::Settled if mode == Mode::Live => (GOOD, "PAID"),
            State::Settled => (GOOD, "EXECUTED"),
            State::Failed => (BAD, "FAILED"),
            State::Rejected => (BAD, "REJECTED"),
            State::Lapsed | State::Blocked => (BAD, "LAPSED"),
            State::Sending | State::Sent | State::Unknown => (WAIT, "NOT YET KNOWN"),
        };
        let mut consequences = payment.consequences().into_iter();
        out.headline(style, word, consequences.next().unwrap_or_else(|| "the request cannot be read".to_owned()))?;
        consequences.try_for_each(|line| out.line(format_args!("   {line}")))?;
        if let Some(decision) = payment.decision.as_ref().filter(|_| payment.state.is_waiting() || is_blocked(outcome))
        {
            show_checks(decision, out)?;
        }
        let receipt = &payment.receipt;
        let facts = [
            ("cause", Some(&payment.detail)),
            ("transaction", receipt.transaction_hash.as_ref()),
            ("link", receipt.transaction_link.as_ref()),
        ];
        for (name, value) in facts {
            value.filter(|value| !value.is_empty()).map_or(Ok(()), |value| out.field(name, value))?;
        }
        out.field("receipt", payment.id)?;
        if outcome.deduplicated {
            let state =
                if payment.state == State::Settled && mode == Mode::Live { "paid" } else { payment.state.name() };
            out.field(
                "replayed",
                format_args!("this decision was {state} at {}; this request added no payment", payment.since),
            )?;
        }
        advise(gate, outcome, out)
    })
}

pub fn show_checks(decision: &Decision, out: &mut Output) -> Result<()> {
    decision.checks.iter().try_for_each(|check| {
        let mark = if check.passed() { '✓' } else { '✗' };
        out.line(format_args!("   {mark} {}: {}", check.name, decision.explain(check)))
    })
}

fn advise(gate: &Gate, outcome: &Outcome, out: &mut Output) -> Result<()> {
    let (id, payment) = (outcome.payment.id, &outcome.payment);
    match payment.state {
        State::Reserved if gate.location().mode == Mode::Live && !is_blocked(outcome) => {
            out.field("send with", format_args!("spendgate execute {id}"))?;
            payment.expires_at.map_or(Ok(()), |expiry| out.field("lapses at", expiry))
        }
        State::Held => {
            if !payment.grants.is_empty() {
                out.field("grants", format_args!("{}; `spendgate execute {id}` spends them", payment.grants.len()))?;
            }
            if gate.approvers()?.is_empty() {
                out.field("first", spendgate::NO_APPROVER)?;
            }
            out.field("approve with", format_args!("spendgate approve {id}"))?;
            payment.expires_at.map_or(Ok(()), |expiry| out.field("lapses at", expiry))
        }
        State::Settled if gate.location().mode == Mode::DryRun => out.field("dry-run", "nothing was sent, and no funds moved"),
        State::Failed => out.field("next", "no money moved; the same request may be tried again"),
        state if state.is_open() => {
            out.field("next", "it may have been paid, and counts as spent. Repeat it unchanged or run `spendgate reconcile`; never reword it")
        }
        _ => Ok(()),
    }
}
