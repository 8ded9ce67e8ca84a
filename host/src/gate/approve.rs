//! Approving and rejecting held payments.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Core, Gate, policies, recorded};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::grant::{Grant, Hold};
use crate::keys::PublicKey;
use crate::ledger::Transaction;
use crate::module::Policy;
use crate::payment::{Payment, State};

/// How far a held payment is from being approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// Distinct approvers with a valid grant.
    pub approvals: usize,
    /// How many it needs.
    pub quorum: u32,
}

/// A grant in the ledger.
#[derive(Clone, Debug, Serialize)]
pub struct Lodged {
    /// The grant.
    #[serde(flatten)]
    pub grant: Grant,
    /// Whether an execution has spent it.
    pub consumed: bool,
}

impl Gate {
    /// What an approver must be shown before signing a [`Grant`].
    pub fn hold(&self, id: Uuid) -> Result<Hold> {
        self.core().ledger.peek(|transaction| self.hold_on(&transaction.payment(id)?))
    }

    fn hold_on(&self, payment: &Payment) -> Result<Hold> {
        let decision = payment.decision.clone().filter(|_| payment.state == State::Held);
        let (expires_at, decision) =
            decision.and_then(|decision| Some((decision.expires_at?, decision))).ok_or_else(|| payment.has_ended())?;
        Ok(Hold {
            gate: self.public_key(),
            id: payment.id,
            record_hash: payment.decided_in,
            decision,
            since: payment.since,
            expires_at,
        })
    }

    /// Whose grants count under the policy in force.
    pub fn approvers(&self) -> Result<Vec<PublicKey>> {
        let Core { policies, .. } = &mut *self.core();
        policies::approvers(&policies.current(None)?.policy, self.settings())
    }

    /// The distinct keys of a held payment's valid grants, and what is wrong with the last other one.
    pub(super) fn valid_grants(
        &self,
        transaction: &Transaction,
        policy: &Policy,
        payment: &Payment,
        approvers: &[PublicKey],
    ) -> Result<(Vec<PublicKey>, Option<Error>)> {
        let (hold, mut valid, mut fault) = (self.hold_on(payment)?, Vec::new(), None);
        for grant in &payment.grants {
            match grant.check(&hold, approvers, policy.terms().approval_ttl_seconds, transaction.now()) {
                Ok(()) if valid.contains(&grant.approver_key) => {}
                Ok(()) => valid.push(grant.approver_key),
                Err(error) => fault = Some(error),
            }
        }
        Ok((valid, fault))
    }

    /// Lodges a grant for the next execution of its payment to spend. That execution checks it
    /// again, against the policy in force then.
    pub fn approve(&self, grant: &Grant) -> Result<Approval> {
        let id = grant.decision_id;
        self.settings().check_overrides()?;
        self.write(|transaction, policies| {
            let mut payment = transaction.payment(id)?;
            let approval = self.hold_on(&payment).and_then(|hold| {
                let policy = &policies.for_approving(Some(&hold.decision.policy_version))?.policy;
                let approvers = policies::approvers(policy, self.settings())?;
                grant.check(&hold, &approvers, policy.terms().approval_ttl_seconds, transaction.now())?;
                let (valid, _) = self.valid_grants(transaction, policy, &payment, &approvers)?;
                let is_new = !valid.contains(&grant.approver_key);
                if is_new {
                    let (action_hash, proposal) = (hold.decision.action_hash, Box::new(hold.decision.proposal));
                    transaction.step(
                        &mut payment,
                        Event::Approved { action_hash, proposal, grant: Box::new(grant.clone()) },
                    )?;
                }
                Ok(Approval { approvals: valid.len() + usize::from(is_new), quorum: hold.decision.quorum })
            });
            recorded(transaction, Some(id), approval)
        })?
    }

    /// Turns down a payment that is held or reserved. Its decision is then answered as rejected,
    /// however often it is asked for again.
    pub fn reject(&self, id: Uuid, detail: &str) -> Result<Payment> {
        let detail = super::operate::words(detail)?;
        self.write(|transaction, _| {
            let mut payment = transaction.payment(id)?;
            let rejected = match payment.state {
                State::Held | State::Reserved => {
                    transaction.step(&mut payment, Event::Rejected { detail }).map(|()| payment)
                }
                _ => Err(payment.has_ended()),
            };
            recorded(transaction, Some(id), rejected)
        })?
    }
}
