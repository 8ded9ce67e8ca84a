//! Network fees under the candidate. Each is what the real transaction could cost, and then did.

use uuid::Uuid;

use super::{Change, Run};
use crate::action::Amount;
use crate::decision::Verdict;
use crate::error::Result;
use crate::event::{Costing, SignedTransaction};
use crate::payment::{ANCHORING_AGENT, Counted, FEE_OVER_BUDGET, Fee};
use crate::time::Time;

impl Run<'_> {
    pub(super) fn follow_signed(
        &mut self,
        id: Uuid,
        at: Time,
        signed: &SignedTransaction,
        costing: Option<Box<Costing>>,
    ) -> Result<Option<Change>> {
        let (agent, amount) = match (self.fees.get(&id).map(|(_, fee)| *fee), costing) {
            (Some(fee), costing) => {
                let raised =
                    costing.map_or(fee.amount.max(signed.max_fee), |more| fee.amount.saturating_add(more.added));
                self.charge(id, Some(raised), Counted::Always);
                return Ok(None);
            }
            (None, None) => (ANCHORING_AGENT.to_owned(), signed.max_fee),
            // The candidate does not send this payment.
            (None, Some(_)) if !self.is_reserved(id) => return Ok(None),
            (None, Some(costing)) if self.affords(&costing, at)? => (costing.agent, costing.added),
            (None, Some(_)) => {
                let change = self.turn(id, at, Verdict::Allow, Verdict::Block);
                self.end(id, at, |_| Counted::No);
                return Ok(change);
            }
        };
        let fee = Fee { chain_id: signed.chain_id, amount, counted: Counted::Always };
        self.windows.move_fee(&agent, None, fee);
        self.fees.insert(id, (agent, fee));
        Ok(None)
    }

    pub(super) fn follow_unaffordable(&mut self, id: Uuid, at: Time, costing: Costing) -> Result<Option<Change>> {
        if !(self.is_reserved(id) && self.affords(&costing, at)?) {
            self.end(id, at, |_| Counted::No);
            return Ok(None);
        }
        let (change, counted) = (self.turn(id, at, Verdict::Block, Verdict::Allow), Counted::From(at));
        self.windows.move_fee(&costing.agent, None, Fee { chain_id: costing.chain_id, amount: costing.added, counted });
        self.end(id, at, |_| counted);
        Ok(change)
    }

    /// Counts an open payment's fee anew, at another amount if one is given.
    pub(super) fn charge(&mut self, id: Uuid, amount: Option<Amount>, counted: Counted) {
        let Some((agent, old)) = self.fees.remove(&id) else { return };
        let new = Fee { amount: amount.unwrap_or(old.amount), counted, ..old };
        self.windows.move_fee(&agent, Some(old), new);
        if counted == Counted::Always {
            self.fees.insert(id, (agent, new));
        }
    }

    fn is_reserved(&self, id: Uuid) -> bool {
        self.pending.get(&id).is_some_and(|booking| booking.counted == Counted::Always)
    }

    fn affords(&mut self, recorded: &Costing, at: Time) -> Result<bool> {
        let mut costing = recorded.clone();
        let questions = costing.questions(self.policy);
        self.check_remembered(&questions)?;
        costing.facts.answers =
            questions.iter().map(|question| self.windows.answer(question, &recorded.agent, at)).collect();
        Ok(costing.objection(self.policy).is_none())
    }

    /// Notes that a payment goes the other way because of its fee.
    fn turn(&mut self, id: Uuid, at: Time, was: Verdict, now: Verdict) -> Option<Change> {
        let reasons = |verdict| Vec::from_iter((verdict == Verdict::Block).then(|| FEE_OVER_BUDGET.to_owned()));
        let effects = self.pending.get(&id)?.effects.clone();
        let change =
            Change { seq: self.seq, id, at, was, was_reasons: reasons(was), now, now_reasons: reasons(now), effects };
        self.result.add(&change);
        Some(change)
    }
}
