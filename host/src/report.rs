//! The JSON that front ends give for decisions, payments and the gate's status.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::action::{Amount, Class, Effect};
use crate::decision::{Decision, Proposal, Verdict};
use crate::event::{Mode, Receipt};
use crate::gate::{BudgetUse, Outcome};
use crate::json::{self, Digest};
use crate::payment::{Payment, State};
use crate::time::Time;

#[derive(Serialize)]
struct Checked<'a> {
    name: &'a str,
    pass: bool,
    detail: Cow<'a, str>,
}

/// A decision with pi-crypto-gate's fields.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided<'a> {
    decision: Verdict,
    reasons: &'a [String],
    checks: Vec<Checked<'a>>,
    proposal: &'a Proposal,
    /// Left out where the proposal says it all.
    #[serde(skip_serializing_if = "Option::is_none")]
    effects: Option<&'a [Effect]>,
    decision_id: Option<Uuid>,
    policy_version: &'a str,
    action_hash: Digest,
    spent_today: Amount,
    spent_today_wei: Amount,
    evaluated_at: Time,
    expires_at: Option<Time>,
}

impl<'a> Decided<'a> {
    /// `id` is the payment's, if the decision is in a ledger.
    pub fn new(decision: &'a Decision, id: Option<Uuid>) -> Self {
        let checks = decision.checks.iter().map(|check| Checked {
            name: &check.name,
            pass: check.passed(),
            detail: decision.explain(check),
        });
        let facts = decision.facts.as_ref();
        let spent = facts.and_then(|facts| facts.answers.first()).map(|answer| answer.total).unwrap_or_default();
        Self {
            decision: decision.verdict,
            reasons: &decision.reasons,
            checks: checks.collect(),
            proposal: &decision.proposal,
            effects: decision.proposal.call.as_ref().map(|_| decision.effects.as_slice()),
            decision_id: id,
            policy_version: &decision.policy_version,
            action_hash: decision.action_hash,
            spent_today: spent,
            spent_today_wei: if decision.proposal.token.is_none() { spent } else { Amount::default() },
            evaluated_at: facts.map_or_else(Time::now, |facts| facts.now),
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
        consequences(&self.effects, self.decision.as_ref().map(|decision| &decision.proposal))
    }
}

/// A payment in brief.
pub fn payment(payment: &Payment) -> Value {
    let Receipt { execution_id, transaction_hash, transaction_link, confirmed } = &payment.receipt;
    json!({
        "id": payment.id,
        "state": payment.state,
        "since": payment.since,
        "expiresAt": payment.expires_at.filter(|_| payment.state.is_waiting()),
        "agent": payment.agent,
        "summary": payment.consequences().join("; "),
        "effects": payment.effects,
        "reasons": payment.decision.as_ref().map_or(&[][..], |decision| &decision.reasons),
        "decisionHash": payment.decision_hash,
        "idempotencyKey": payment.idempotency_key(),
        "executionId": execution_id,
        "transactionHash": transaction_hash,
        "transactionLink": transaction_link,
        "confirmed": confirmed,
        "detail": Some(&payment.detail).filter(|detail| !detail.is_empty()),
    })
}

/// A request's result: its decision, its payment and, once it is executed, what was sent.
pub fn outcome(outcome: &Outcome, mode: Mode) -> Value {
    let Outcome { payment: paid, deduplicated } = outcome;
    let decided = paid.decision.as_ref().map(|decision| json::value(Decided::new(decision, Some(paid.id))));
    let sent = paid.decision.as_ref().filter(|_| paid.state == State::Settled).map(|Decision { proposal, .. }| {
        let native = proposal.amount.filter(|_| proposal.token.is_none()).unwrap_or_default();
        let data = proposal.call.as_ref().map(|call| &call.calldata);
        json!({
            "preview": paid.consequences().join("; "),
            "tx": {
                "to": proposal.to, "valueWei": native, "amount": proposal.amount, "chainId": proposal.chain_id,
                "token": proposal.token, "action": proposal.action, "spender": proposal.spender, "data": data,
            },
        })
    });
    // A rejected payment must not read as one that is allowed, nor an imported one as undecided.
    let verdict = match paid.state {
        State::Rejected => Some(json!({ "decision": Verdict::Block, "reasons": ["rejected"] })),
        _ if paid.decision.is_none() => Some(json!({ "decision": Verdict::Allow })),
        _ => None,
    };
    let broadcast = mode == Mode::Live && (paid.state == State::Settled || paid.state.is_open());
    let own = json!({ "deduplicated": deduplicated, "mode": mode, "broadcast": broadcast });
    merged([decided, Some(payment(paid)), sent, verdict, Some(own)].into_iter().flatten())
}

/// A budget and its use, in base units and for people.
pub fn budget(used: &BudgetUse) -> Value {
    let BudgetUse { budget, used: answer } = used;
    json!({
        "asset": crate::action::asset_key(budget.asset.token),
        "symbol": budget.asset.symbol,
        "decimals": budget.asset.decimals,
        "chainIds": budget.chain_ids,
        "windowSeconds": budget.question.window_seconds,
        "cap": budget.per_window,
        "perPayment": budget.per_payment,
        "spent": answer.total,
        "left": used.left(),
        "freesAt": answer.frees_at,
        "summary": used.to_string(),
    })
}

impl std::fmt::Display for BudgetUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (asset, hours) = (&self.budget.asset, self.budget.question.window_seconds.div_ceil(3600));
        let [spent, cap, left] =
            [self.used.total, self.budget.per_window, self.left()].map(|amount| asset.show(amount));
        write!(f, "{spent} of {cap} used in {hours} h, {left} left")?;
        if !self.budget.chain_ids.is_empty() {
            write!(f, ", on chains {:?}", self.budget.chain_ids)?;
        }
        Ok(())
    }
}
