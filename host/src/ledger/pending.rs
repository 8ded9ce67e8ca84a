//! The payments that can lapse or are open, as this process last knew them.
//!
//! The summary holds a keyed sum over their rows. While that equals the sum over this copy, the copy
//! is right, and a row can be checked against it without reading all the others.

use std::collections::HashMap;

use alloy_primitives::U256;
use uuid::Uuid;

use super::Transaction;
use super::store::{Find, NEVER, Row, Tag};
use crate::error::{Error, Result};
use crate::json::Digest;
use crate::payment::Payment;

#[derive(Default)]
pub(super) struct Pending {
    sum: U256,
    seals: HashMap<Uuid, Tag>,
    /// Whose each is, by the hash of the name, for those that have been asked about.
    agents: HashMap<Uuid, Digest>,
}

impl Pending {
    /// Follows a row's change, if the copy was right before it. A rollback leaves it with a sum that
    /// the summary does not have.
    pub(super) fn follow(&mut self, row: &Row, sum_before: U256, sum: U256) {
        if self.sum == sum_before {
            self.sum = sum;
            match row.due_ms {
                Some(_) => self.seals.insert(row.id, row.seal),
                None => self.seals.remove(&row.id),
            };
        }
    }
}

impl Transaction<'_> {
    /// Refuses a payment whose row is an older copy that was put back.
    pub(super) fn check_latest(&self, payment: &Payment) -> Result<()> {
        let mut known = self.ledger.pending.borrow_mut();
        if known.sum != self.standing().pending {
            let (mut sum, mut seals) = (U256::ZERO, HashMap::new());
            self.ledger.store.find(Find::Due(0, NEVER), &mut |row| {
                sum = sum.wrapping_add(self.ledger.sealer.share_of_pending(&row));
                seals.insert(row.id, row.seal);
                Ok(true)
            })?;
            (known.sum, known.seals) = (sum, seals);
        }
        let row = self.row(payment);
        if known.sum == self.standing().pending && known.seals.get(&row.id) == row.due_ms.and(Some(&row.seal)) {
            return Ok(());
        }
        Err(Error::Damaged("its list of waiting and open payments does not match its records".to_owned()))
    }

    /// Up to `limit` each of one agent's waiting and open payments, however many other agents have.
    pub(crate) fn pending_of(&self, agent: &str, limit: usize) -> Result<(Vec<Payment>, Vec<Payment>)> {
        let (agent, before) = (Digest::of(agent), std::mem::take(&mut self.ledger.pending.borrow_mut().agents));
        let (mut agents, mut waiting, mut open) = (HashMap::new(), Vec::new(), Vec::new());
        for row in self.rows(Find::Due(0, NEVER), usize::MAX, |_| true)? {
            let whose = before
                .get(&row.id)
                .copied()
                .map_or_else(|| self.load(&row).map(|payment| Digest::of(payment.agent)), Ok)?;
            agents.insert(row.id, whose);
            let own = if row.due_ms == Some(NEVER) { &mut open } else { &mut waiting };
            if whose == agent && own.len() < limit {
                own.push(self.load(&row)?);
            }
        }
        self.ledger.pending.borrow_mut().agents = agents;
        Ok((waiting, open))
    }
}
