//! The gate's state and its inbox, cheap enough to ask for every second.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uuid::Uuid;

use super::Look;
use crate::error::Result;
use crate::payment::{Payment, State};

/// Of the held payments, the next to lapse.
const MOST_LISTED: usize = 100;
const MOST_COUNTED: usize = 10_000;
const MOST_OPEN: usize = 100;
/// A payment that has been on its way for this long has probably lost its sender.
const STUCK_SECONDS: u64 = 120;

impl Look<'_> {
    pub(super) fn is_in_doubt(&self, payment: &Payment) -> bool {
        payment.state == State::Unknown
            || payment.state.is_open() && payment.since.plus_seconds(STUCK_SECONDS) < self.ledger.now()
    }

    /// Those of the oldest open payments whose outcome is unknown, and whether no other is open.
    pub(super) fn in_doubt(&self) -> Result<(Vec<Payment>, bool)> {
        let mut open = self.ledger.open(MOST_OPEN)?;
        let is_all = open.len() < MOST_OPEN;
        open.retain(|payment| self.is_in_doubt(payment));
        Ok((open, is_all))
    }

    pub(super) fn pulse(&self, known: &BTreeMap<Uuid, usize>) -> Result<Value> {
        let ((held, held_is_all), (in_doubt, in_doubt_is_all)) = (self.ledger.held(MOST_COUNTED)?, self.in_doubt()?);
        let listed = held.iter().take(MOST_LISTED);
        let new = listed.filter(|(id, _)| !known.contains_key(id)).map(|(id, _)| id);
        let steps: BTreeMap<_, _> = held.iter().copied().collect();
        let moved = known.iter().filter(|(id, known)| steps.get(id) != Some(known)).map(|(id, _)| id);
        let mut changed = Vec::new();
        // Whatever there is no time for is still new or changed at the next pulse.
        for id in new.chain(moved) {
            let payment = self.ledger.find_payment(*id)?.filter(|payment| known.get(id) != Some(&payment.steps.len()));
            changed.extend(payment.map(|payment| self.brief(&payment)).transpose()?);
            if !changed.is_empty() && !self.has_time() {
                break;
            }
        }
        let (bundle, head) = (self.policy.bundle(), self.ledger.standing().head);
        Ok(json!({
            "now": self.ledger.now(),
            "gate": self.gate.public_key(),
            "mode": self.ledger.mode(),
            "records": head.count,
            "frozen": self.gate.frozen(self.ledger)?,
            "bundle": {
                "name": bundle.manifest().name,
                "version": bundle.manifest().version,
                "expiresAt": bundle.manifest().expires_at,
                "policyVersion": bundle.policy_version(),
            },
            "approvers": self.approvers,
            "held": { "count": held.len(), "isAll": held_is_all },
            "unknown": { "count": in_doubt.len(), "isAll": in_doubt_is_all },
            "changed": changed,
        }))
    }
}
