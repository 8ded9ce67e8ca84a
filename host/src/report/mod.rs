//! The JSON that front ends give for decisions, payments and the gate's status.

mod status;

use std::borrow::Cow;

use alloy_primitives::Bytes;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use status::{Overview, budget};
use uuid::Uuid;

use crate::action::{Amount, Class, Effect};
use crate::decision::{Decision, Proposal, Verdict};
use crate::event::Mode;
use crate::gate::Outcome;
use crate::json::{self, Digest};
use crate::payment::{Payment, State};
use crate::time::Time;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Check")]
struct Checked<'a> {
    name: &'a str,
    pass: bool,
    detail: Cow<'a, str>,
}

/// What a decision rests on.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Grounds<'a> {
    checks: Vec<Checked<'a>>,
    proposal: &'a Proposal,
    decision_id: Option<Uuid>,
    policy_version: &'a str,
    action_hash: Digest,
    spent_today: Amount,
    spent_today_wei: Amount,
    evaluated_at: Time,
}

impl<'a> Grounds<'a> {
    fn new(decision: &'a Decision, id: Option<Uuid>) -> Self {
        let checks = decision.checks.iter().map(|check| Checked {
            name: &check.name,
            pass: check.passed(),
            detail: decision.explain(check),
        });
        let facts = decision.facts.as_ref();
        let spent = facts.and_then(|facts| facts.answers.first()).map(|answer| answer.total).unwrap_or_default();
        Self {
            checks: checks.collect(),
            proposal: &decision.proposal,
            decision_id: id,
            policy_version: &decision.policy_version,
            action_hash: decision.action_hash,
            spent_today: spent,
            spent_today_wei: if decision.proposal.token.is_none() { spent } else { Amount::default() },
            evaluated_at: facts.map_or_else(Time::now, |facts| facts.now),
        }
    }
}

/// A decision with pi-crypto-gate's fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided<'a> {
    decision: Verdict,
    reasons: &'a [String],
    #[serde(flatten)]
    grounds: Grounds<'a>,
    /// Left out where the proposal says it all.
    #[serde(skip_serializing_if = "Option::is_none")]
    effects: Option<&'a [Effect]>,
    expires_at: Option<Time>,
}

impl<'a> Decided<'a> {
    /// `id` is the payment's, if the decision is in a ledger.
    pub fn new(decision: &'a Decision, id: Option<Uuid>) -> Self {
        Self {
            decision: decision.verdict,
            reasons: &decision.reasons,
            grounds: Grounds::new(decision, id),
            effects: decision.proposal.call.as_ref().map(|_| decision.effects.as_slice()),
            expires_at: decision.expires_at,
        }
    }
}

/// The members of all the objects together. A later one wins.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let members =
        objects.into_iter().filter_map(|object| if let Value::Object(members) = object { Some(members) } else { None });
    Value::Object(members.flatten().collect())
}

/// What a payment does, in a line for each effect and each part that could not be read.
pub fn consequences(effects: &[Effect], proposal: Option<&Proposal>) -> Vec<String> {
    let call = proposal.and_then(|proposal| Some((proposal, proposal.call.as_ref()?)));
    let mut lines = Vec::new();
    if let Some((proposal, call)) = call {
        let function = call.function.as_deref().unwrap_or("an unknown function");
        lines.push(format!("call of {function} at {} on chain {}", proposal.to, proposal.chain_id.unwrap_or(0)));
    }
    // A call has an effect of zero for each contract that it touches, so that each is screened.
    let matters = |effect: &&Effect| call.is_none() || effect.class == Class::Allowance || !effect.amount.0.is_zero();
    lines.extend(effects.iter().filter(matters).map(Effect::to_string));
    lines.extend(call.iter().flat_map(|(_, call)| &call.unread).map(|part| format!("not read: {part}")));
    lines
}

impl Payment {
    /// What it does, in a line for each effect.
    pub fn consequences(&self) -> Vec<String> {
        if let Some(anchor) = self.anchor {
            return vec![format!("anchor of {} records on chain {}", anchor.head.count, anchor.chain_id)];
        }
        consequences(&self.effects, self.decision.as_ref().map(|decision| &decision.proposal))
    }
}

/// A payment in brief.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Payment")]
pub struct Brief<'a> {
    id: Uuid,
    state: State,
    /// When it entered that state.
    since: Time,
    /// When it lapses, while it is held or reserved.
    expires_at: Option<Time>,
    agent: &'a str,
    /// What it does, in whole units.
    summary: String,
    effects: &'a [Effect],
    /// The names of the checks that failed.
    reasons: Cow<'a, [String]>,
    decision_hash: Option<Digest>,
    idempotency_key: Option<Uuid>,
    execution_id: Option<&'a str>,
    transaction_hash: Option<&'a str>,
    transaction_link: Option<&'a str>,
    /// On the wallet rail, the network's fee in wei. Until the payment ends, the most that it can be.
    #[serde(skip_serializing_if = "Option::is_none")]
    fee: Option<Amount>,
    /// Whether the gate saw the outcome at a node of its own choosing.
    confirmed: bool,
    /// Why it failed, is unknown or was rejected.
    detail: Option<&'a str>,
}

impl<'a> Brief<'a> {
    /// The payment as it stands.
    pub fn new(payment: &'a Payment) -> Self {
        let receipt = &payment.receipt;
        Self {
            id: payment.id,
            state: payment.state,
            since: payment.since,
            expires_at: payment.expires_at.filter(|_| payment.state.is_waiting()),
            agent: &payment.agent,
            summary: payment.consequences().join("; "),
            effects: &payment.effects,
            reasons: payment.decision.as_ref().map_or(&[][..], |decision| &decision.reasons).into(),
            decision_hash: payment.decision_hash,
            idempotency_key: payment.idempotency_key(),
            execution_id: receipt.execution_id.as_deref(),
            transaction_hash: receipt.transaction_hash.as_deref(),
            transaction_link: receipt.transaction_link.as_deref(),
            fee: payment.fee.map(|fee| fee.amount),
            confirmed: receipt.confirmed,
            detail: Some(payment.detail.as_str()).filter(|detail| !detail.is_empty()),
        }
    }
}

/// A payment in brief.
pub fn payment(payment: &Payment) -> Value {
    json::value(Brief::new(payment))
}

/// What was sent, in pi-crypto-gate's fields.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Sent<'a> {
    to: &'a str,
    value_wei: Amount,
    amount: Option<Amount>,
    chain_id: Option<u64>,
    token: Option<&'a str>,
    action: &'a str,
    spender: Option<&'a str>,
    #[schemars(with = "Option<String>")]
    data: Option<&'a Bytes>,
}

/// A request's result: its decision, its payment and, once it is executed, what was sent.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Outcome")]
pub struct Reported<'a> {
    decision: Verdict,
    #[serde(flatten)]
    payment: Brief<'a>,
    /// None if a predecessor made the payment.
    #[serde(flatten)]
    grounds: Option<Grounds<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tx: Option<Sent<'a>>,
    /// Whether this is an earlier request's result.
    deduplicated: bool,
    mode: Mode,
    /// Whether money has moved, or may have.
    broadcast: bool,
    /// How many grants are lodged for its hold.
    grants: usize,
}

impl<'a> Reported<'a> {
    /// `mode` is the ledger's.
    pub fn new(Outcome { payment, deduplicated }: &'a Outcome, mode: Mode) -> Self {
        let (mut brief, decision) = (Brief::new(payment), payment.decision.as_ref());
        let tx = decision.filter(|_| payment.state == State::Settled).map(|Decision { proposal, .. }| Sent {
            to: &proposal.to,
            value_wei: proposal.amount.filter(|_| proposal.token.is_none()).unwrap_or_default(),
            amount: proposal.amount,
            chain_id: proposal.chain_id,
            token: proposal.token.as_deref(),
            action: &proposal.action,
            spender: proposal.spender.as_deref(),
            data: proposal.call.as_ref().map(|call| &call.calldata),
        });
        // A rejected payment must not read as one that is allowed, nor an imported one as undecided.
        let mut verdict = decision.map_or(Verdict::Allow, |decision| decision.verdict);
        if payment.state == State::Rejected {
            (verdict, brief.reasons) = (Verdict::Block, vec!["rejected".to_owned()].into());
        }
        Self {
            decision: verdict,
            grounds: decision.map(|decision| Grounds::new(decision, Some(payment.id))),
            preview: tx.as_ref().map(|_| brief.summary.clone()),
            payment: brief,
            tx,
            deduplicated: *deduplicated,
            mode,
            broadcast: mode == Mode::Live && (payment.state == State::Settled || payment.state.is_open()),
            grants: payment.grants.len(),
        }
    }
}

/// A request's result.
pub fn outcome(outcome: &Outcome, mode: Mode) -> Value {
    json::value(Reported::new(outcome, mode))
}

/// What a result means for its caller, as an exit code or an HTTP status says it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upshot {
    /// Paid or, for a proposal, allowed or held.
    Done,
    /// The policy forbids it.
    Blocked,
    /// Not paid, for another cause.
    Refused,
    /// It may have been paid.
    Unknown,
}

impl Upshot {
    /// For a caller that only proposed.
    pub fn of_proposing(payment: &Payment) -> Self {
        match payment.state {
            State::Rejected => Self::Blocked,
            _ if is_blocked(payment) => Self::Blocked,
            state if state.is_open() => Self::Unknown,
            _ => Self::Done,
        }
    }

    /// For a caller that asked for the money to move.
    pub fn of_paying(payment: &Payment, mode: Mode) -> Self {
        match payment.state {
            State::Settled => Self::Done,
            _ if is_blocked(payment) => Self::Blocked,
            State::Reserved if mode == Mode::Live => Self::Unknown,
            state if state.is_open() => Self::Unknown,
            _ => Self::Refused,
        }
    }

    /// The HTTP status that stands for it.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Done => StatusCode::OK,
            Self::Blocked => StatusCode::FORBIDDEN,
            Self::Refused => StatusCode::CONFLICT,
            Self::Unknown => StatusCode::ACCEPTED,
        }
    }
}

fn is_blocked(payment: &Payment) -> bool {
    payment.decision.as_ref().is_some_and(|decision| decision.verdict == Verdict::Block)
}

/// Why a request got no result.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    /// Always false.
    pub ok: bool,
    /// A stable name for the cause.
    pub error: String,
    /// The cause, for a person.
    pub message: String,
}
