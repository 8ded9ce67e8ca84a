//! The gate's state and its inbox, cheap enough to ask for every second.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Look, asker};
use crate::error::Result;
use crate::json::Digest;
use crate::payment::{Payment, State};

const MOST_LISTED: usize = 100;
/// Several times what one agent can have held before it is paused.
const MOST_COUNTED: usize = 100_000;
const LEAST_DESCRIBED: usize = 10;
const NAMES_PER_PULSE: usize = 500;
const MOST_IN_DOUBT: usize = 100;
/// A payment that has been on its way for this long has probably lost its sender.
const STUCK_SECONDS: u64 = 120;

/// Whose each held payment is, by the hash of the name, as far as that has been read.
pub(super) type Askers = HashMap<Uuid, Digest>;

/// Puts the first of each kind first, then the second of each, and so on.
fn take_turns<T, K: Eq + Hash>(items: Vec<T>, kind: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = HashMap::<K, usize>::new();
    let mut turn = |item: &T| *seen.entry(kind(item)).and_modify(|turn| *turn += 1).or_default();
    let mut turns: Vec<_> = items.into_iter().map(|item| (turn(&item), item)).collect();
    turns.sort_by_key(|(turn, _)| *turn);
    turns.into_iter().map(|(_, item)| item).collect()
}

impl Look<'_> {
    pub(super) fn is_in_doubt(&self, payment: &Payment) -> bool {
        let is_stuck = !payment.is_issued() && payment.since.plus_seconds(STUCK_SECONDS) < self.ledger.now();
        payment.state == State::Unknown || payment.state.is_open() && is_stuck
    }

    /// The latest payments whose outcome is unknown, oldest first, and how many there are.
    pub(super) fn in_doubt(&self) -> Result<(Vec<Uuid>, Value)> {
        let [mut doubted, under_way] = self.ledger.unknown_and_under_way()?;
        let is_all = under_way.len() <= MOST_IN_DOUBT;
        for open in under_way.into_iter().take(MOST_IN_DOUBT) {
            if self.is_in_doubt(&self.find(open.id)?) {
                doubted.push(open);
            }
        }
        doubted.sort_by_key(|open| open.first_step);
        let latest = doubted.iter().skip(doubted.len().saturating_sub(MOST_IN_DOUBT)).map(|open| open.id);
        Ok((latest.collect(), json!({ "count": doubted.len(), "isAll": is_all })))
    }

    /// The number of steps of each held payment, and those to list. Where there is no room for all,
    /// twins wait and agents take turns, so that no loop buries another hold.
    fn inbox(&self, askers: &mut Askers) -> Result<(HashMap<Uuid, usize>, Vec<Uuid>)> {
        let (mut held, before) = (self.ledger.held(MOST_COUNTED)?, std::mem::take(askers));
        let steps = held.iter().map(|hold| (hold.id, hold.steps)).collect();
        if held.len() <= MOST_LISTED {
            return Ok((steps, held.iter().map(|hold| hold.id).collect()));
        }
        held = take_turns(held, |hold| hold.fingerprint.ok_or(hold.id));
        askers.extend(held.iter().filter_map(|hold| Some((hold.id, *before.get(&hold.id)?))));
        for hold in held.iter().filter(|hold| !before.contains_key(&hold.id)).take(NAMES_PER_PULSE) {
            askers.insert(hold.id, Digest::of(asker(&self.ledger.stored_line(hold.first_step)?).unwrap_or_default()));
        }
        held.retain(|hold| askers.contains_key(&hold.id));
        Ok((
            steps,
            take_turns(held, |hold| askers.get(&hold.id)).iter().take(MOST_LISTED).map(|hold| hold.id).collect(),
        ))
    }

    pub(super) fn pulse(&self, known: &BTreeMap<Uuid, usize>, askers: &mut Askers) -> Result<Value> {
        let (steps, listed) = self.inbox(askers)?;
        let new = listed.iter().filter(|id| !known.contains_key(id));
        let moved = known.iter().filter(|(id, known)| steps.get(id) != Some(known)).map(|(id, _)| id);
        let mut changed = Vec::new();
        // Whatever there is no time for is still new or changed at the next pulse.
        for id in new.chain(moved) {
            let payment = self.ledger.find_payment(*id)?.filter(|payment| known.get(id) != Some(&payment.steps.len()));
            changed.extend(payment.map(|payment| self.brief(&payment)).transpose()?);
            if changed.len() >= LEAST_DESCRIBED && !self.has_time() {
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
            "held": { "count": steps.len(), "isAll": steps.len() < MOST_COUNTED },
            "unknown": self.in_doubt()?.1,
            "changed": changed,
        }))
    }
}
