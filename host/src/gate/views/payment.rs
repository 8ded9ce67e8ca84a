//! One payment: in a line, and with all that helps to judge it.

use serde_json::{Value, json};
use uuid::Uuid;

use super::Look;
use crate::action::{Amount, Asset, Effect};
use crate::decision::Decision;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::facts::{Measure, Question, Scope};
use crate::keys::PublicKey;
use crate::payment::{Payment, State};
use crate::record::Record;
use crate::report::{self, merged};
use crate::text::clipped;

const MOST_STEPS: usize = 50;
const MOST_PAYEES: usize = 8;
const MOST_PAST: usize = 5;
const BRIEF_BYTES: usize = 200;
const DETAIL_BYTES: usize = 1000;
const COIN_DECIMALS: u8 = 18;

fn money(asset: &Asset, amount: Amount) -> Value {
    let token = asset.token.map(|token| token.to_string());
    json!({ "amount": amount.in_whole_units(asset.decimals), "symbol": asset.symbol, "token": token })
}

fn effect(effect: &Effect) -> Value {
    let Effect { class, chain_id, asset, counterparty, amount } = effect;
    let rest = json!({ "class": class, "chainId": chain_id.to_string(), "counterparty": counterparty.to_string() });
    merged([money(asset, *amount), rest])
}

/// Without the effects of zero that a call has for each contract that it touches, unless it has no other.
fn telling(effects: &[Effect]) -> Vec<&Effect> {
    let moves: Vec<_> = effects.iter().filter(|effect| !effect.spends() || !effect.amount.0.is_zero()).collect();
    if moves.is_empty() { effects.iter().collect() } else { moves }
}

/// All that is shown of a decision, from the decision alone.
pub fn particulars(decision: &Decision) -> Value {
    let (proposal, purpose) = (&decision.proposal, decision.request.purpose.as_ref());
    let failed = decision.checks.iter().filter(|check| !check.passed());
    let problems = failed.map(|check| json!({ "name": check.name, "detail": decision.explain(check) }));
    json!({
        "effects": telling(&decision.effects).into_iter().map(effect).collect::<Vec<_>>(),
        "consequences": report::consequences(&decision.effects, Some(proposal)),
        "to": proposal.to,
        "call": proposal.call,
        "signs": decision.request.signing.as_ref().map(|signing| signing.lines()),
        "problems": problems.collect::<Vec<_>>(),
        "agent": decision.request.agent(),
        "reason": decision.request.reason(),
        "epoch": purpose.and_then(|purpose| purpose.epoch.as_ref()),
        "quorum": decision.quorum,
        "actionHash": decision.action_hash,
        "policyVersion": decision.policy_version,
    })
}

/// A record in a line. One that was altered says so in place of its event.
pub(super) fn step(seq: u64, line: &str) -> (Option<Uuid>, Value) {
    let record = match Record::parse(line) {
        Ok(record) => record,
        Err(cause) => return (None, json!({ "seq": seq, "at": null, "event": "altered", "detail": cause })),
    };
    let members: Value = serde_json::from_str(line).unwrap_or_default();
    let text = |name: &str| members.get(name).and_then(Value::as_str);
    let detail = match &record.event {
        Event::Proposed(decision) | Event::Rechecked(decision) => match decision.reasons.join(", ") {
            _ if !decision.approved_by.is_empty() => "cleared by approval".to_owned(),
            reasons if reasons.is_empty() => "allowed".to_owned(),
            reasons => reasons,
        },
        Event::Approved { grant, .. } => format!("as “{}”, with key {}", grant.approver, grant.approver_key),
        Event::Activated { name, version, .. } => format!("{name}, version {version}"),
        Event::Trusted { keys, threshold } => format!("{threshold} of {} keys sign bundles", keys.len()),
        _ => ["detail", "name", "file"].into_iter().find_map(text).unwrap_or_default().to_owned(),
    };
    let detail = clipped(&detail, DETAIL_BYTES);
    (record.id, json!({ "seq": seq, "at": record.at, "event": text("event"), "detail": detail }))
}

impl Look<'_> {
    fn approved_by(&self, payment: &Payment) -> Result<Vec<PublicKey>> {
        Ok(match &payment.decision {
            _ if payment.state == State::Held => {
                self.gate.valid_grants(self.ledger, self.policy, payment, &self.approvers)?.0
            }
            decision => decision.iter().flat_map(|decision| decision.approved_by.clone()).collect(),
        })
    }

    /// A payment in a line.
    pub(super) fn brief(&self, payment: &Payment) -> Result<Value> {
        let (decision, effects) = (payment.decision.as_ref(), telling(&payment.effects));
        let brief = |text| clipped(text, BRIEF_BYTES);
        Ok(json!({
            "id": payment.id,
            "steps": payment.steps.len(),
            "state": payment.state,
            "inDoubt": self.is_in_doubt(payment),
            "since": payment.since,
            "expiresAt": payment.expires_at.filter(|_| payment.state.is_waiting()),
            "effect": effects.first().copied().map(effect),
            "effects": effects.len(),
            "isCall": decision.is_some_and(|decision| decision.proposal.call.is_some()),
            "isAnchor": payment.anchor.is_some(),
            "isSignature": decision.is_some_and(|decision| decision.request.signing.is_some()),
            "agent": brief(&payment.agent),
            "reason": decision.and_then(|decision| decision.request.reason()).map(brief),
            "epoch": brief(payment.epoch()),
            "heldFor": decision.map_or(&[][..], |decision| &decision.reasons),
            "approvedBy": self.approved_by(payment)?,
            "quorum": decision.map_or(0, |decision| decision.quorum),
        }))
    }

    pub(super) fn find(&self, id: Uuid) -> Result<Payment> {
        let payment = self.ledger.find_payment(id)?;
        payment.ok_or_else(|| Error::refused("unknown_payment", format!("there is no payment {id}")))
    }

    /// The line of the record that holds a held payment. Only grants can have followed it.
    fn hold_line(&self, payment: &Payment) -> Result<String> {
        let seq = payment.steps.iter().rev().nth(payment.grants.len()).filter(|_| payment.state == State::Held);
        self.ledger.stored_line(*seq.ok_or_else(|| payment.has_ended())?)
    }

    pub(super) fn hold(&self, id: Uuid) -> Result<Value> {
        Ok(json!({ "hold": self.hold_line(&self.find(id)?)? }))
    }

    /// What has been spent on an effect's counterparty, in all the ledger's life.
    fn past(&self, to: &Effect) -> Result<Value> {
        let question =
            |measure| Question { measure, scope: Scope::Counterparty(to.counterparty), window_seconds: u64::MAX };
        let spend = question(Measure::Spend { token: to.asset.token, chain_id: Some(to.chain_id) });
        let ever = |question: &Question| self.ledger.course(question, "", &[self.ledger.now()]);
        let count = ever(&question(Measure::Count))?;
        let latest = self.ledger.latest_spend(&spend, MOST_PAST)?.into_iter();
        let latest = latest.map(|(at, amount)| merged([money(&to.asset, amount), json!({ "at": at })]));
        Ok(json!({
            "counterparty": to.counterparty.to_string(),
            "count": count.used(),
            "pending": count.reserved,
            "total": money(&to.asset, ever(&spend)?.used()),
            "latest": latest.collect::<Vec<_>>(),
        }))
    }

    pub(super) fn payment(&self, id: Uuid) -> Result<Value> {
        let payment = self.find(id)?;
        let (decision, is_held) = (payment.decision.as_ref(), payment.state == State::Held);
        let steps = payment.steps.iter().skip(payment.steps.len().saturating_sub(MOST_STEPS));
        let steps = steps.map(|seq| Ok(step(*seq, &self.ledger.stored_line(*seq)?).1));
        let twins = decision.iter().flat_map(|decision| &decision.facts).flat_map(|facts| &facts.twins);
        let twins = twins.map(|twin| self.brief(&self.find(twin.id)?));
        let (mut payees, mut seen) = (telling(&payment.effects), std::collections::HashSet::new());
        payees.retain(|effect| seen.insert((effect.counterparty, effect.asset.token)));
        Ok(json!({
            "brief": self.brief(&payment)?,
            // A hold's are left for the approver's machine to read from the record that it signs.
            "particulars": decision.filter(|_| !is_held).map(particulars),
            "hold": is_held.then(|| self.hold_line(&payment)).transpose()?,
            "steps": steps.collect::<Result<Vec<_>>>()?,
            "twins": twins.collect::<Result<Vec<_>>>()?,
            "past": payees.iter().take(MOST_PAYEES).map(|effect| self.past(effect)).collect::<Result<Vec<_>>>()?,
            "payees": payees.len(),
            "fee": payment.fee.map(|fee| fee.amount.in_whole_units(COIN_DECIMALS)),
            "receipt": payment.receipt,
            "detail": payment.detail,
        }))
    }
}
