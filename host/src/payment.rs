//! A payment's life: its states, and the one function that moves it between them.
//!
//! ```text
//! proposed ─▶ blocked
//!    ├─▶ held ─▶ rejected | lapsed | blocked
//!    │    ▼ ▲
//!    └─▶ reserved ─▶ lapsed | rejected | blocked | failed
//!          ▼ ▲
//!        sending ─▶ sent ─▶ unknown ─▶ settled | failed
//! ```
//!
//! A payment is nothing but its records, applied in order. The gate, `verify` and `recover` all
//! get their state from [`Payment::begin`] and [`Payment::apply`].

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::action::{Amount, Effect};
use crate::decision::{Check, Decision, Verdict};
use crate::event::{Anchor, Ending, Event, Mode, Parcel, Receipt, SignedTransaction};
use crate::grant::Grant;
use crate::json::Digest;
use crate::record::Record;
use crate::time::Time;

/// The reason given when the budget has no room for a payment's fee.
pub const FEE_OVER_BUDGET: &str = "fee-over-budget";
/// Stands for the agent in an anchor, which no agent asks for.
pub(crate) const ANCHORING_AGENT: &str = "(anchor)";
/// An anchor that was not sent by then was left behind by its process.
const ANCHOR_LAPSE_SECONDS: u64 = 600;

/// Where a payment stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The policy forbids it.
    Blocked,
    /// Waiting for approval.
    Held,
    /// Allowed and counted, and not yet sent.
    Reserved,
    /// Its bytes are on disk and may have left.
    Sending,
    /// The rail took it.
    Sent,
    /// Money may have moved, and the rail has not said.
    Unknown,
    /// Paid.
    Settled,
    /// Proven not to have moved money.
    Failed,
    /// An operator turned it down.
    Rejected,
    /// It ran out of time before it was executed.
    Lapsed,
}

impl State {
    /// The name used in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocked => "blocked",
            Self::Held => "held",
            Self::Reserved => "reserved",
            Self::Sending => "sending",
            Self::Sent => "sent",
            Self::Unknown => "unknown",
            Self::Settled => "settled",
            Self::Failed => "failed",
            Self::Rejected => "rejected",
            Self::Lapsed => "lapsed",
        }
    }

    /// Whether money may have moved without the payment having ended.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Sending | Self::Sent | Self::Unknown)
    }

    /// Whether it has yet to be executed, and still can be.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Held | Self::Reserved)
    }
}

/// How a payment counts against budgets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// Not at all.
    No,
    /// In every window, however old it gets.
    Always,
    /// In each window that reaches back to this time.
    From(Time),
}

/// What the network takes for a payment, or may take. It counts as spend in the chain's coin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fee {
    /// Where.
    pub chain_id: u64,
    /// In base units.
    pub amount: Amount,
    /// How it counts, which for a payment that reverted is not how the payment does.
    pub counted: Counted,
}

/// The attempts to send a payment that may have reached the rail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempts {
    /// The bytes of each.
    pub parcel: Parcel,
    /// When the first was made.
    pub first_at: Time,
    /// How many there were.
    pub count: u32,
    /// Whether the rail's execution accounts for all of them, so that its failure is proof.
    pub accounted_for: bool,
}

/// One decision's way to at most one movement of money.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Payment {
    /// What `approve` and `execute` take.
    pub id: Uuid,
    /// Where it stands.
    pub state: State,
    /// When it got there.
    pub since: Time,
    /// How it counts against budgets.
    pub counted: Counted,
    /// None where the gate does not pay the network itself.
    pub fee: Option<Fee>,
    /// When it lapses, if it is waiting and can.
    pub expires_at: Option<Time>,
    /// The latest decision on it. None for an anchor, and if a predecessor made the payment.
    pub decision: Option<Decision>,
    /// The source of its idempotency key.
    pub decision_hash: Option<Digest>,
    /// Shared with its twins.
    pub fingerprint: Option<Digest>,
    /// Who asked.
    pub agent: String,
    /// What it does.
    pub effects: Vec<Effect>,
    /// The grants lodged for its latest hold.
    pub grants: Vec<Grant>,
    /// None until something may have left.
    pub attempts: Option<Attempts>,
    /// Each transaction that the gate signed for it, and when. The first has the payment's nonce.
    pub transactions: Vec<(Time, SignedTransaction)>,
    /// Whether its nonce was seen to be used, at the depth that counts as final.
    is_nonce_used: bool,
    /// Present if it publishes the ledger's head, and pays nobody.
    pub anchor: Option<Anchor>,
    /// What the rail has said.
    pub receipt: Receipt,
    /// Why it failed, is unknown, or was rejected or resolved.
    pub detail: String,
    /// The sequence numbers of the records that changed it.
    pub steps: Vec<u64>,
    /// What it was first judged to do, which no later policy may change.
    pub(crate) action_hash: Digest,
    /// The hash of the record with the latest decision.
    pub(crate) decided_in: Digest,
    /// Commits to every record in `steps`.
    pub(crate) trail: Digest,
}

impl Payment {
    /// The payment that this record begins, if it begins one.
    pub(crate) fn begin(record: &Record, mode: Mode) -> Option<Self> {
        let (agent, decision_hash, fingerprint, effects) = match &record.event {
            Event::Proposed(new) => (new.request.agent(), new.decision_hash, new.fingerprint, &new.effects),
            Event::Imported(old) => (old.agent.as_str(), old.decision_hash, old.fingerprint, &old.effects),
            Event::Anchoring { .. } => (ANCHORING_AGENT, None, None, &Vec::new()),
            _ => return None,
        };
        let mut payment = Self {
            id: record.id?,
            state: State::Held,
            since: record.at,
            counted: Counted::No,
            fee: None,
            expires_at: None,
            decision: None,
            decision_hash,
            fingerprint,
            agent: agent.to_owned(),
            effects: effects.clone(),
            grants: Vec::new(),
            attempts: None,
            transactions: Vec::new(),
            is_nonce_used: false,
            anchor: None,
            receipt: Receipt::default(),
            detail: String::new(),
            steps: Vec::new(),
            action_hash: record.event.decision().map(|decision| decision.action_hash).unwrap_or_default(),
            decided_in: record.hash,
            trail: Digest::default(),
        };
        payment.apply(record, mode).then_some(payment)
    }

    /// Makes the move that a record describes. Returns false, changing nothing, if this payment
    /// cannot make it.
    pub(crate) fn apply(&mut self, record: &Record, mode: Mode) -> bool {
        use State::*;
        let now = record.at;
        let new = self.steps.is_empty();
        // On a dry run the caller may have paid with a wallet of its own, so an `allow` is for good.
        let allowed_for_good = mode == Mode::DryRun && self.counted != Counted::No;
        let freed = if allowed_for_good { self.counted } else { Counted::No };
        // Once in doubt, a payment stays in doubt until it ends.
        let still_open = |state| if self.state == Unknown { Unknown } else { state };
        let sole_attempt = self.attempts.as_ref().is_some_and(|attempts| attempts.count == 1);

        let (state, counted) = match (self.state, &record.event) {
            (Held | Reserved, event @ (Event::Proposed(decision) | Event::Rechecked(decision)))
                if new == matches!(event, Event::Proposed(_)) =>
            {
                match decision.verdict {
                    _ if decision.clears() && mode == Mode::Live => (Reserved, Counted::Always),
                    _ if decision.clears() => (Reserved, Counted::From(now)),
                    Verdict::Block if allowed_for_good => (Reserved, freed),
                    Verdict::Block => (Blocked, freed),
                    _ => (Held, freed),
                }
            }
            (_, Event::Imported(old)) if new => match old.ending {
                Ending::Settled => (Settled, Counted::From(old.made_at)),
                Ending::Unknown => (Unknown, Counted::From(old.made_at)),
                Ending::Failed => (Failed, Counted::No),
            },
            (Held, Event::Approved { .. }) => (Held, self.counted),
            (Held | Reserved, Event::Rejected { .. }) => (Rejected, freed),
            (Held, Event::Lapsed {}) if allowed_for_good => (Reserved, freed),
            (Held | Reserved, Event::Lapsed {}) if !allowed_for_good => (Lapsed, freed),
            (Reserved, Event::Executed { .. }) if mode == Mode::DryRun => (Settled, Counted::From(now)),
            _ if mode == Mode::DryRun && self.state != Unknown => return false,

            (_, Event::Anchoring { .. }) if new => (Reserved, Counted::No),
            (Reserved, Event::Unaffordable { .. }) => (Blocked, Counted::No),
            (Reserved, Event::Signed { .. }) => (Sending, Counted::Always),
            (Sending | Sent | Unknown, Event::Signed { .. } | Event::Charged { .. }) if self.fee.is_some() => {
                (self.state, self.counted)
            }
            (Sending | Sent | Unknown, Event::Anchored { .. }) if self.anchor.is_some() => (Settled, Counted::No),
            (Reserved | Sending | Unknown, Event::Sending { .. })
                if self.decision.is_some() || self.anchor.is_some() =>
            {
                (still_open(Sending), Counted::Always)
            }
            (Sending | Unknown, Event::Unsent { .. }) if sole_attempt => (Reserved, Counted::Always),
            (Sending | Unknown, Event::Sent { .. }) => (still_open(Sent), Counted::Always),
            (Held | Reserved | Sending | Sent, Event::Unknown { .. }) => (Unknown, Counted::Always),
            (Unknown, Event::Unknown { .. }) => (Unknown, self.counted),
            (Sending | Sent | Unknown, Event::Executed { .. }) => (Settled, Counted::From(now)),
            (Reserved | Sending | Sent | Unknown, Event::Failed { .. }) => (Failed, Counted::No),
            (Sending | Sent | Unknown, Event::Resolved { paid, .. }) => match (paid, self.counted) {
                (false, _) => (Failed, Counted::No),
                (true, Counted::From(made_at)) => (Settled, Counted::From(made_at)),
                (true, _) => (Settled, Counted::From(now)),
            },
            _ => return false,
        };
        if state != self.state {
            self.since = now;
        }
        (self.state, self.counted) = (state, if self.anchor.is_some() { Counted::No } else { counted });
        self.take_note(record);
        // Whichever way it ends, the network may have been paid.
        self.fee.iter_mut().filter(|_| !state.is_open()).for_each(|fee| fee.counted = Counted::From(now));
        true
    }

    fn take_note(&mut self, record: &Record) {
        self.steps.push(record.seq);
        self.trail = Digest::of_parts(&[&self.trail.0, &record.hash.0]);
        match &record.event {
            Event::Proposed(decision) | Event::Rechecked(decision) => {
                if self.state == State::Held {
                    self.since = record.at;
                    self.grants.clear();
                }
                self.expires_at = decision.expires_at;
                self.decided_in = record.hash;
                self.decision = Some(Decision::clone(decision));
            }
            Event::Imported(old) => (self.since, self.receipt) = (old.made_at, old.receipt.clone()),
            Event::Approved { grant, .. } => {
                self.expires_at = self.expires_at.max(Some(grant.expires_at));
                self.grants.push(Grant::clone(grant));
            }
            Event::Lapsed {} => self.expires_at = None,
            Event::Sending { parcel } => {
                let first = || Attempts { parcel: parcel.clone(), first_at: record.at, count: 0, accounted_for: false };
                self.attempts.get_or_insert_with(first).count += 1;
            }
            Event::Signed { transaction, .. } => self.note_signed(record.at, transaction),
            Event::Unaffordable { detail, .. } => {
                let check = Check::block(FEE_OVER_BUDGET, detail);
                self.decision = self.decision.take().map(|decision| decision.conclude(vec![check]));
            }
            Event::Charged { fee: amount } => {
                self.fee.iter_mut().for_each(|fee| fee.amount = *amount);
                self.is_nonce_used = true;
            }
            Event::Anchoring { anchor } => {
                (self.anchor, self.expires_at) = (Some(*anchor), Some(record.at.plus_seconds(ANCHOR_LAPSE_SECONDS)));
            }
            Event::Unsent { detail } => (self.attempts, self.detail) = (None, detail.clone()),
            Event::Sent { receipt, sole } => {
                self.receipt.update(receipt);
                self.attempts.iter_mut().for_each(|attempts| attempts.accounted_for = *sole);
            }
            Event::Executed { receipt, .. } | Event::Anchored { receipt } => {
                self.receipt.update(receipt);
                self.detail.clear();
            }
            Event::Rejected { detail } => self.detail.clone_from(detail),
            Event::Failed { detail, receipt }
            | Event::Unknown { detail, receipt }
            | Event::Resolved { detail, receipt, .. } => {
                self.receipt.update(receipt);
                self.detail.clone_from(detail);
            }
            _ => {}
        }
    }

    fn note_signed(&mut self, at: Time, signed: &SignedTransaction) {
        self.fee = Some(Fee { chain_id: signed.chain_id, amount: self.fee_with(signed), counted: Counted::Always });
        if !signed.void {
            self.receipt.transaction_hash = Some(signed.hash.to_string());
        }
        let first = || {
            let (route, body) = (Parcel::TRANSACTION.to_owned(), signed.hash.to_string());
            let parcel = Parcel { account: Digest::default(), route, key: self.id, body, wallet: Some(signed.wallet) };
            Attempts { parcel, first_at: at, count: 0, accounted_for: false }
        };
        self.attempts.get_or_insert_with(first).count += 1;
        self.transactions.push((at, signed.clone()));
    }

    /// The most that its transactions can cost together with one more: the dearest of each nonce.
    pub(crate) fn fee_with(&self, next: &SignedTransaction) -> Amount {
        let mut dearest = BTreeMap::new();
        for signed in self.signed().chain([next]) {
            let fee = dearest.entry(signed.nonce).or_insert(signed.max_fee);
            *fee = signed.max_fee.max(*fee);
        }
        dearest.into_values().fold(Amount::default(), Amount::saturating_add)
    }

    pub(crate) fn signed(&self) -> impl Iterator<Item = &SignedTransaction> {
        self.transactions.iter().map(|(_, signed)| signed)
    }

    /// Its nonce, while a transaction that was signed with it can still be mined.
    pub(crate) fn unused_nonce(&self) -> Option<u64> {
        self.signed().next().filter(|_| !self.is_nonce_used).map(|first| first.nonce)
    }

    /// Whether it is a signature that has been handed out, and waits to be used or to expire.
    pub fn is_issued(&self) -> bool {
        self.state == State::Sent
            && self.attempts.as_ref().is_some_and(|attempts| attempts.parcel.route == Parcel::SIGNATURE)
    }

    /// Whether it is open, and a node has accepted its transaction or its signature is made.
    pub fn is_with_rail(&self) -> bool {
        self.state.is_open() && self.attempts.as_ref().is_some_and(|attempts| attempts.accounted_for)
    }

    /// The same for every retry of its decision.
    pub fn idempotency_key(&self) -> Option<Uuid> {
        self.decision_hash.map(Digest::to_key)
    }

    /// Empty when it has none.
    pub fn epoch(&self) -> &str {
        self.decision.as_ref().map_or("", |decision| decision.request.epoch())
    }

    /// The sequence number of the record that began it.
    pub fn first_step(&self) -> u64 {
        self.steps.first().copied().unwrap_or(0)
    }

    /// Whether it ended before anything could have left, so that its key is as good as new.
    pub(crate) fn left_no_trace(&self) -> bool {
        match self.state {
            State::Blocked | State::Lapsed => true,
            State::Failed => self.attempts.is_none() && self.decision.is_some(),
            _ => false,
        }
    }
}
