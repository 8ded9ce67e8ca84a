//! Payments and the status as text. It is made from their JSON, which a home and a server both give.

use serde::Deserialize;
use serde_json::Value;
use spendgate::{Error, Mode, Result, State, Verdict};

use super::output::{BAD, GOOD, Output, PLAIN, WAIT};

pub const NEXT_FOR_OPEN: &str = "open payments count as spent; run `spendgate reconcile`, or check the wallet and run `spendgate resolve ID --paid` or `--unpaid`";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payment {
    id: String,
    state: State,
    since: String,
    expires_at: Option<String>,
    summary: String,
    reasons: Vec<String>,
    transaction_hash: Option<String>,
    transaction_link: Option<String>,
    detail: Option<String>,
}

#[derive(Deserialize)]
struct Check {
    name: String,
    pass: bool,
    detail: String,
}

#[derive(Deserialize)]
struct Outcome {
    #[serde(flatten)]
    payment: Payment,
    decision: Verdict,
    #[serde(default)]
    checks: Vec<Check>,
    deduplicated: bool,
    mode: Mode,
    grants: usize,
}

#[derive(Deserialize)]
struct Budget {
    summary: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    mode: Mode,
    gate_public_key: String,
    records: u64,
    policy_version: String,
    frozen_because: Option<String>,
    budgets: Vec<Budget>,
    held: Value,
    reserved: Value,
    open: Value,
}

fn read<'a, T: Deserialize<'a>>(json: &'a Value) -> Result<T> {
    T::deserialize(json).map_err(|error| Error::Fault(format!("the gate's answer cannot be read: {error}")))
}

/// A request's result, and what to do next.
pub fn outcome(json: &Value, has_approver: bool, out: &mut Output) -> Result<()> {
    let Outcome { payment, decision, checks, deduplicated, mode, grants } = read(json)?;
    let (id, state, is_live) = (&payment.id, payment.state, mode == Mode::Live);
    let is_blocked = decision == Verdict::Block && state != State::Rejected;
    let (style, word) = match state {
        _ if is_blocked => (BAD, "BLOCK"),
        State::Reserved => (GOOD, "ALLOW"),
        State::Held => (WAIT, "NEEDS APPROVAL"),
        State::Settled if is_live => (GOOD, "PAID"),
        State::Settled => (GOOD, "EXECUTED"),
        State::Failed => (BAD, "FAILED"),
        State::Rejected => (BAD, "REJECTED"),
        State::Lapsed | State::Blocked => (BAD, "LAPSED"),
        State::Sending | State::Sent | State::Unknown => (WAIT, "NOT YET KNOWN"),
    };
    let mut consequences = payment.summary.split("; ").filter(|line| !line.is_empty());
    out.headline(style, word, consequences.next().unwrap_or("the request cannot be read"))?;
    consequences.try_for_each(|line| out.line(format_args!("   {line}")))?;
    for Check { name, pass, detail } in checks.iter().filter(|_| state.is_waiting() || is_blocked) {
        out.line(format_args!("   {} {name}: {detail}", if *pass { '✓' } else { '✗' }))?;
    }
    let facts =
        [("cause", &payment.detail), ("transaction", &payment.transaction_hash), ("link", &payment.transaction_link)];
    facts.into_iter().try_for_each(|(name, value)| value.iter().try_for_each(|value| out.field(name, value)))?;
    out.field("receipt", id)?;
    if deduplicated {
        let (state, since) = (if state == State::Settled && is_live { "paid" } else { state.name() }, &payment.since);
        out.field("replayed", format_args!("this decision was {state} at {since}; this request added no payment"))?;
    }
    match state {
        State::Reserved if is_live && !is_blocked => out.field("send with", format_args!("spendgate execute {id}"))?,
        State::Held => {
            if grants > 0 {
                out.field("grants", format_args!("{grants}; `spendgate execute {id}` spends them"))?;
            }
            if !has_approver {
                out.field("first", spendgate::NO_APPROVER)?;
            }
            out.field("approve with", format_args!("spendgate approve {id}"))?;
        }
        State::Settled if !is_live => out.field("dry-run", "nothing was sent, and no funds moved")?,
        State::Failed => out.field("next", "no money moved; the same request may be tried again")?,
        _ if state.is_open() => out.field(
            "next",
            "it may have been paid, and counts as spent. Repeat it unchanged or run `spendgate reconcile`; never reword it",
        )?,
        _ => {}
    }
    payment.expires_at.iter().try_for_each(|expiry| out.field("lapses at", expiry))
}

/// Payments under a title, if there are any. Returns how many.
pub fn list(title: &str, json: &Value, out: &mut Output) -> Result<usize> {
    let payments: Vec<Payment> = read(json)?;
    if !payments.is_empty() {
        out.headline(WAIT, title, payments.len())?;
    }
    for payment in &payments {
        out.line(format_args!("   {}  {}  {}", payment.id, payment.state.name(), payment.summary))?;
        let why = match (payment.state, &payment.expires_at, &payment.detail) {
            (State::Held, Some(expiry), _) => format!("{}; lapses at {expiry}", payment.reasons.join(", ")),
            (State::Unknown, _, None) => "imported; the predecessor's log does not say how it ended".to_owned(),
            (_, _, detail) => detail.clone().unwrap_or_default(),
        };
        let hash = payment.transaction_hash.as_deref().unwrap_or_default();
        out.line(format!("      since {}  {why}  {hash}", payment.since).trim_end())?;
    }
    Ok(payments.len())
}

/// The status of the gate at `place`.
pub fn status(json: &Value, place: &str, out: &mut Output) -> Result<()> {
    let status: Status = read(json)?;
    out.headline(PLAIN, status.mode.name(), format_args!("{place}, {} records", status.records))?;
    out.field("gate", &status.gate_public_key)?;
    out.field("policy", &status.policy_version)?;
    status.frozen_because.iter().try_for_each(|words| out.headline(BAD, "FROZEN", words))?;
    status.budgets.iter().try_for_each(|budget| out.field("budget", &budget.summary))?;
    list("held", &status.held, out)?;
    list("reserved", &status.reserved, out)?;
    if list("open", &status.open, out)? > 0 { out.field("next", NEXT_FOR_OPEN) } else { Ok(()) }
}
