//! Judging a request against the ledger, inside the transaction that reserves for it.

mod fee;

use uuid::Uuid;

use super::{Gate, Outcome, policies};
use crate::action::Action;
use crate::decision::{Check, Decision, Verdict};
use crate::error::{Error, Result};
use crate::event::{Event, Mode};
use crate::facts::Facts;
use crate::grant::NO_APPROVER;
use crate::json::Digest;
use crate::keys::PublicKey;
use crate::ledger::Transaction;
use crate::module::{Identity, Policy, Prepared};
use crate::payment::{Counted, Payment, State};
use crate::request::{AmountStyle, Purpose, Request};

pub(crate) const FROZEN: &str = "gate-frozen";
pub(crate) const EXPIRED: &str = "bundle-expired";
pub(crate) const CHANGED: &str = "action-changed";

/// Leave to send one action. Only a decision that reserved for it makes one.
pub(super) struct Cleared {
    pub action: Action,
    /// The key for the rail.
    pub key: Uuid,
    pub policy_version: String,
}

impl Cleared {
    fn new(transaction: &Transaction, payment: &Payment, prepared: Prepared, policy: &Policy) -> Result<Option<Self>> {
        let clears = payment.state == State::Reserved && payment.decision.as_ref().is_some_and(Decision::clears);
        let (true, Ok(reading), Some(hash)) = (clears, prepared.outcome, payment.decision_hash) else {
            return Ok(None);
        };
        // The rail may remember a failure under the old key, and replay it.
        let key = match transaction.failures(hash)? {
            0 => hash.to_key(),
            failures => Digest::of(format!("{}:{}", hash.to_key(), failures + 1)).to_key(),
        };
        Ok(Some(Self { action: reading.action, key, policy_version: policy.version().to_owned() }))
    }
}

/// Asks the modules, answering them from the ledger. `own` is the payment, if it has begun.
pub(super) fn decide(
    transaction: &mut Transaction,
    policy: &mut Policy,
    request: &Request,
    prepared: &Prepared,
    id: Uuid,
    own: Option<&Payment>,
) -> Result<Decision> {
    let (now, terms) = (transaction.now(), policy.terms());
    let (ttl_seconds, window_seconds) = (terms.approval_ttl_seconds, terms.duplicate_window_seconds);
    let mut decision = policy.decide(request.clone(), prepared, Some(id.to_string()), |reading| {
        let answers = transaction.answers(&reading.questions, request.agent(), own)?;
        let twins =
            reading.fingerprint.map(|fingerprint| transaction.twins(fingerprint, request.epoch(), window_seconds, own));
        Ok(Facts { answers, now, twins: twins.transpose()?.unwrap_or_default() })
    })?;
    let lapses = decision.verdict == Verdict::NeedsApproval
        || decision.verdict == Verdict::Allow && transaction.mode() == Mode::Live;
    decision.expires_at = lapses.then(|| now.plus_seconds(ttl_seconds));
    Ok(decision)
}

/// The payment whose result a request replays.
fn known(
    transaction: &mut Transaction,
    request: &Request,
    identity: Identity,
    window_seconds: u64,
) -> Result<Option<Payment>> {
    let mut known = transaction.payment_with_key(identity.decision_hash)?;
    // In base units the same spelling is another amount than it was for keeperguard.
    if known.is_none()
        && identity.as_spelled_hash != identity.decision_hash
        && request.amount_style == AmountStyle::WholeUnits
    {
        known = transaction.payment_with_key(identity.as_spelled_hash)?.filter(|payment| payment.decision.is_none());
    }
    let is_forgotten = |payment: &Payment| {
        let since = if let Counted::From(time) = payment.counted { time } else { payment.since };
        let is_stated = request.purpose.as_ref().is_some_and(Purpose::is_stated);
        !is_stated && payment.state != State::Held && since.plus_seconds(window_seconds) <= transaction.now()
    };
    Ok(known.filter(|payment| !is_forgotten(payment)))
}

impl Gate {
    /// Why nothing may go ahead, whatever the policy says.
    pub(super) fn stop(&self, transaction: &Transaction, policy: &Policy) -> Result<Option<Check>> {
        if let Some(words) = self.frozen(transaction)? {
            let detail =
                format!("an operator has frozen this gate ({words}); nothing is paid until `spendgate unfreeze`");
            return Ok(Some(Check::block(FROZEN, detail)));
        }
        let expired = policy.bundle().check_expiry(transaction.now()).err();
        Ok(expired.map(|expired| Check::block(EXPIRED, format!("{expired}; the operator must install a newer one"))))
    }

    /// Like [`Self::stop`], as a refusal to execute.
    pub(super) fn check_may_execute(&self, transaction: &Transaction, policy: &Policy) -> Result<()> {
        match self.stop(transaction, policy)? {
            Some(stop) => {
                Err(Error::refused(if stop.name == FROZEN { "gate_frozen" } else { "bundle_expired" }, stop.detail))
            }
            None => transaction.check_clock(),
        }
    }

    /// Replays a known decision, or judges a new one and reserves for it if it is allowed.
    pub(super) fn admit(
        &self,
        transaction: &mut Transaction,
        policy: &mut Policy,
        request: &Request,
        stop: Option<Check>,
    ) -> Result<(Outcome, Option<Cleared>)> {
        let prepared = policy.prepare(request);
        let window_seconds = policy.terms().duplicate_window_seconds;
        let known = prepared
            .identity
            .map(|identity| known(transaction, request, identity, window_seconds))
            .transpose()?
            .flatten();
        // A stopped gate still tells what was paid, but repeats no `allow` that could be acted on.
        if let Some(payment) = known.filter(|payment| stop.is_none() || !payment.state.is_waiting()) {
            transaction.note(Some(payment.id), Event::Replayed {})?;
            return Ok((Outcome { payment, deduplicated: true }, None));
        }
        let id = Uuid::now_v7();
        let decision = match stop {
            Some(stop) => policy.draft(request.clone(), &prepared, Some(id.to_string())).conclude(vec![stop]),
            None => decide(transaction, policy, request, &prepared, id, None)?,
        };
        let payment = transaction.start(id, Event::Proposed(Box::new(decision)))?;
        let cleared = Cleared::new(transaction, &payment, prepared, policy)?;
        Ok((Outcome { payment, deduplicated: false }, cleared))
    }

    /// Judges a held or reserved payment again, under the policy and the spend of this moment, and
    /// spends its grants if it needs them. What this changes stays changed even if it refuses.
    pub(super) fn recheck(
        &self,
        transaction: &mut Transaction,
        policy: &mut Policy,
        payment: &mut Payment,
    ) -> Result<Cleared> {
        self.check_may_execute(transaction, policy)?;
        let before =
            payment.decision.clone().ok_or_else(|| Error::Fault("a waiting payment has no decision".to_owned()))?;
        let prepared = policy.prepare(&before.request);
        let mut decision = decide(transaction, policy, &before.request, &prepared, payment.id, Some(payment))?;
        if decision.verdict != Verdict::Block
            && (decision.action_hash != payment.action_hash || decision.decision_hash != payment.decision_hash)
        {
            let detail = "the policy now reads this request as another action than the one proposed; propose it again";
            decision = Decision { expires_at: None, ..decision.conclude(vec![Check::block(CHANGED, detail)]) };
        }
        let was_shown = before.verdict == Verdict::NeedsApproval
            && decision.reasons.iter().all(|reason| before.reasons.contains(reason));
        if decision.verdict == Verdict::NeedsApproval && was_shown {
            let approvers = policies::approvers(policy, self.settings())?;
            decision.approved_by = match payment.state {
                State::Held => self.granted(transaction, policy, payment, &approvers, decision.quorum)?,
                _ => still_approving(&before.approved_by, &approvers, decision.quorum),
            };
        }
        if payment.state == State::Reserved && decision.clears() {
            decision.expires_at = payment.expires_at;
        }
        let refusal = match decision.verdict {
            Verdict::Block => Error::refused(
                "now_blocked",
                format!("payment {} is now blocked: {}", payment.id, decision.problems().join("; ")),
            ),
            _ => Error::refused(
                "grant_missing",
                format!("payment {} is held, and needs approval for: {}", payment.id, decision.problems().join("; ")),
            ),
        };
        transaction.step(payment, Event::Rechecked(Box::new(decision)))?;
        Cleared::new(transaction, payment, prepared, policy)?.ok_or(refusal)
    }

    /// The distinct approvers whose grants lift a payment's hold.
    fn granted(
        &self,
        transaction: &Transaction,
        policy: &Policy,
        payment: &Payment,
        approvers: &[PublicKey],
        quorum: u32,
    ) -> Result<Vec<PublicKey>> {
        let (valid, fault) = self.valid_grants(transaction, policy, payment, approvers)?;
        if valid.len() >= quorum as usize {
            return Ok(valid);
        }
        let (id, have) = (payment.id, valid.len());
        let advice = if approvers.is_empty() {
            NO_APPROVER.to_owned()
        } else {
            format!("an approver runs `spendgate approve {id}`")
        };
        let missing = || {
            Error::refused(
                "grant_missing",
                format!("payment {id} is held, with {have} of {quorum} approvals; {advice}"),
            )
        };
        Err(fault.filter(|_| valid.is_empty()).unwrap_or_else(missing))
    }
}

/// A reserved payment's spent grants keep covering it while enough of their keys are approvers.
fn still_approving(approved_by: &[PublicKey], approvers: &[PublicKey], quorum: u32) -> Vec<PublicKey> {
    let still: Vec<_> = approved_by.iter().copied().filter(|key| approvers.contains(key)).collect();
    if still.len() >= quorum as usize { still } else { Vec::new() }
}
