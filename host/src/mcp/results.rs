//! What a model is told: keeperguard's fields, and what happened and what to do next.

use serde_json::{Value, json};

use crate::decision::{Check, Decision, Verdict};
use crate::error::{Error, Result};
use crate::event::Mode;
use crate::facts::Scope;
use crate::gate::{Gate, Outcome};
use crate::grant::NO_APPROVER;
use crate::module::{Description, MODULE_FAULT};
use crate::payment::State;
use crate::report::merged;
use crate::request::Request;
use crate::x402::Answer;

/// A tool's payload, which is an error if it has the member `error`.
pub(super) fn failure(error: &Error) -> Value {
    let next = match error {
        Error::Usage(_) => "Nothing was sent. Correct the arguments and call again.",
        // The fault may have come after the payment left.
        _ => {
            "Stop and tell the operator. Do not change the request: once the gate works again, repeating it unchanged is safe, and tells whether it was paid."
        }
    };
    json!({ "error": "execution_failed", "detail": error.to_string(), "next": next })
}

/// For a call that may have reached a server, whose answer did not come back.
pub(super) fn unanswered(detail: &str) -> Value {
    let next =
        "Do not change the request, and do not pay another way: it may have been paid. Repeat this call unchanged.";
    json!({ "error": "outcome_unknown", "phase": "unknown", "detail": detail, "next": next })
}

/// The policy in keeperguard's terms.
fn policy(gate: &Gate, description: &Description) -> Value {
    let native = description.budgets.first();
    let from_policy = || {
        native
            .map(|budget| [budget.per_payment, budget.per_window].map(|cap| cap.in_whole_units(budget.asset.decimals)))
    };
    let [per_action, per_day] = gate.settings().caps.clone().or_else(from_policy).unwrap_or_default();
    let destinations: Vec<_> = description.allowlist.iter().map(ToString::to_string).collect();
    let destinations = (!destinations.is_empty()).then(|| json!({ "allowedDestinations": destinations }));
    merged([
        json!({ "allowedChainIds": description.chain_ids, "maxValuePerAction": per_action, "maxValuePerDay": per_day }),
        json!(destinations),
    ])
}

/// A failed check in keeperguard's words where it had any, and otherwise in the module's.
fn problem(check: &Check, decision: &Decision, policy: &Value) -> String {
    let proposal = &decision.proposal;
    let native = check
        .figures
        .filter(|figures| decision.effects.get(figures.effect).is_some_and(|effect| effect.asset.token.is_none()));
    let listed = |name: &str| policy.get(name).unwrap_or(&Value::Null);
    let is_cap = |name, limit: crate::Amount| {
        let spelled = listed(name).as_str().unwrap_or_default();
        (spelled.trim_end_matches(['0', '.']) == limit.in_whole_units(18).trim_end_matches(['0', '.']))
            .then_some(spelled)
    };
    match (check.name.as_str(), native) {
        ("chain-not-allowed", _) => {
            format!("chain {} not in allowedChainIds {}", proposal.chain_id.unwrap_or(0), listed("allowedChainIds"))
        }
        ("recipient-not-allowlisted", _)
            if decision.effects.iter().all(|effect| proposal.to.parse() == Ok(effect.counterparty)) =>
        {
            format!("destination {} not on allowlist", proposal.to)
        }
        ("per-tx-cap-exceeded", Some(figures)) => {
            let spelled = proposal.amount_input.clone().filter(|_| proposal.amount == Some(figures.amount));
            let cap = is_cap("maxValuePerAction", figures.limit)
                .map_or_else(|| figures.limit.in_whole_units(18), str::to_owned);
            format!(
                "value {} exceeds maxValuePerAction {cap}",
                spelled.unwrap_or_else(|| figures.amount.in_whole_units(18))
            )
        }
        ("daily-cap-exceeded", Some(figures)) => {
            format!(
                "rolling 24h spend would reach {} wei, over maxValuePerDay {} wei",
                figures.spent.saturating_add(figures.amount),
                figures.limit
            )
        }
        _ => format!("{}: {}", check.name, decision.explain(check)),
    }
}

fn problems(decision: &Decision, policy: &Value) -> Vec<String> {
    decision.checks.iter().filter(|check| !check.passed()).map(|check| problem(check, decision, policy)).collect()
}

/// Whether it was blocked for being unreadable, which keeperguard did not call a violation.
fn is_unreadable(decision: &Decision) -> bool {
    decision.reasons.iter().any(|reason| reason.starts_with("invalid-"))
}

fn blocked(gate: &Gate, decision: &Decision) -> Result<Value> {
    let detail = decision.problems().join("; ");
    if is_unreadable(decision) {
        return Ok(merged([failure(&Error::Usage(detail)), json!({ "reasons": decision.reasons })]));
    }
    let has = |name: &str| decision.reasons.iter().any(|reason| reason == name);
    let next = match decision.reasons.as_slice() {
        [only] if only == "daily-cap-exceeded" => {
            "Nothing was sent. Wait until budget frees up and then repeat this call, or tell the operator."
        }
        _ if has("asset-not-configured") && gate.settings().caps.is_some() => {
            "Nothing was sent. Stop, and show the operator `detail`: they run `spendgate init` with this server's KEEPERGUARD_* variables, add that entry to the policy file it writes, and remove the variables."
        }
        _ if has("asset-not-configured") || has(MODULE_FAULT) => {
            "Nothing was sent. Stop, and show the operator `detail`."
        }
        _ => {
            "Nothing was sent. Stop: rewording or splitting the payment is not allowed, and only the operator can change the policy."
        }
    };
    let policy = policy(gate, &gate.describe()?.1);
    Ok(
        json!({ "error": "policy_violation", "problems": problems(decision, &policy), "policy": policy, "reasons": decision.reasons, "detail": detail, "next": next }),
    )
}

pub(super) fn payment(gate: &Gate, outcome: &Outcome) -> Result<Value> {
    let Outcome { payment, deduplicated } = outcome;
    let (id, since, detail) = (payment.id, payment.since, &payment.detail);
    let is_dry_run = gate.location().mode == Mode::DryRun;
    let particular = match (payment.state, &payment.decision) {
        (State::Settled, _) => {
            let paid = if is_dry_run { "a dry run, which moved no money" } else { "paid" };
            let seq = payment.steps.last().copied().unwrap_or(0);
            let replay = deduplicated.then(|| json!({ "phase": "replayed", "detail": format!("replayed ledger seq {seq}"), "note": format!("This decision was {paid} at {since}. Nothing new was sent.") }));
            let dry_run = is_dry_run.then(|| json!({ "dryRun": true, "note": "This gate is on the dry-run rail: nothing was sent, and no money moved." }));
            merged([json!({ "phase": "settled", "settledAt": since }), json!(dry_run), json!(replay)])
        }
        (_, Some(decision)) if decision.verdict == Verdict::Block => {
            merged([blocked(gate, decision)?, json!({ "phase": "refused" })])
        }
        (State::Held, Some(decision)) => {
            let first = if gate.approvers()?.is_empty() { format!(" First, {NO_APPROVER}.") } else { String::new() };
            let next = format!(
                "Nothing was sent. Ask the operator to run `spendgate approve {id}`, then repeat this call unchanged and it will be paid.{first}"
            );
            json!({ "error": "approval_required", "phase": "held", "reasons": decision.reasons, "problems": decision.problems(), "detail": decision.problems().join("; "), "expiresAt": payment.expires_at, "next": next })
        }
        (State::Rejected, _) => {
            let problem = format!("an operator rejected this payment at {since}: {detail}");
            json!({ "error": "policy_violation", "phase": "refused", "problems": [problem], "policy": policy(gate, &gate.describe()?.1), "detail": problem, "next": "Nothing was sent. Stop: do not ask again in other words." })
        }
        (State::Failed | State::Lapsed | State::Blocked, _) => {
            let detail = if detail.is_empty() { "it lapsed before it was sent" } else { detail };
            json!({ "error": "execution_failed", "phase": "failed", "detail": detail, "next": "No money moved. Once the cause is mended, repeat this call unchanged." })
        }
        (_, decision) => {
            let cause = if decision.is_none() {
                "keeperguard sent it, and did not record how it ended"
            } else if detail.is_empty() {
                "it is still being sent"
            } else {
                detail
            };
            let next = format!(
                "Do not change the request, and do not pay another way: it may have been paid. Repeat this call unchanged later. If it stays unknown, ask the operator to check the wallet and run `spendgate resolve {id}`."
            );
            json!({ "error": "outcome_unknown", "phase": "unknown", "detail": format!("the outcome is not yet known: {cause}"), "next": next })
        }
    };
    Ok(merged([identity(outcome), json!(payment.receipt), particular]))
}

fn identity(Outcome { payment, deduplicated }: &Outcome) -> Value {
    json!({ "id": payment.id, "decisionHash": payment.decision_hash, "idempotencyKey": payment.idempotency_key(), "summary": payment.consequences().join("; "), "deduplicated": deduplicated })
}

pub(super) fn x402(gate: &Gate, Answer { outcome, header }: &Answer) -> Result<Value> {
    let Some(header) = header else { return payment(gate, outcome) };
    let next = match outcome.payment.state {
        State::Settled => "This header has already paid, and cannot pay again. Give a new `epoch` only to buy again.",
        _ => {
            "Repeat the HTTP request with this header. If that fails, send the same header again: it pays at most once."
        }
    };
    let phase = if outcome.deduplicated { "replayed" } else { "signed" };
    Ok(merged([identity(outcome), json!({ "phase": phase, "header": header, "next": next })]))
}

/// `probe` makes the request to check, given an address that the policy has nothing against.
pub(super) fn check(gate: &Gate, agent: &str, probe: impl FnOnce(String) -> Result<(Request, bool)>) -> Result<Value> {
    let (_, description) = gate.describe()?;
    let anyone = description.allowlist.first().copied().unwrap_or(crate::Address::repeat_byte(0x11));
    let (request, is_addressed) = probe(anyone.to_string())?;
    let decision = gate.probe_as(agent, &request)?;
    if is_unreadable(&decision) {
        return Err(Error::Usage(decision.problems().join("; ")));
    }
    let policy = policy(gate, &description);
    let token = decision.effects.first().and_then(|effect| effect.asset.token);
    let payee = decision.effects.first().filter(|_| is_addressed).map(|effect| effect.counterparty);
    let relevant = description.budgets_for(agent).into_iter().filter(|budget| {
        (budget.asset.token.is_none() || budget.asset.token == token)
            && !matches!(budget.question.scope, Scope::Counterparty(other) if Some(other) != payee)
    });
    let budgets = relevant.map(|budget| gate.budget_use_for(agent, budget)).collect::<Result<Vec<_>>>()?;
    let mut problems = problems(&decision, &policy);
    if !is_addressed && policy.get("allowedDestinations").is_some() {
        problems.push("no destination was given, and only those on the allowlist can be paid".to_owned());
    }
    Ok(json!({
        "allowed": problems.is_empty(), "decision": decision.verdict, "problems": problems, "policy": policy,
        "spentLast24hWei": budgets.first().map(|native| native.used.total).unwrap_or_default(),
        "budgets": budgets.iter().map(ToString::to_string).collect::<Vec<_>>(),
    }))
}
