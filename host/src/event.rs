//! Everything that can be written in the ledger.

use alloy_primitives::{Address, B256, Bytes};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::action::{Amount, Effect};
use crate::decision::{Decision, Proposal};
use crate::facts::Facts;
use crate::grant::Grant;
use crate::json::Digest;
use crate::keys::PublicKey;
use crate::ledger::Head;
use crate::time::Time;

/// Whether a ledger is about real money. The two kinds never share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Payments are sent.
    Live,
    /// Nothing is sent.
    DryRun,
}

impl Mode {
    /// The name used in output and in file names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::DryRun => "dry-run",
        }
    }
}

/// The exact bytes of a request to a rail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parcel {
    /// Identifies the service and the account, within which alone `key` protects a resend.
    pub account: Digest,
    /// Where on the rail it goes.
    pub route: String,
    /// The idempotency key that the rail is given.
    pub key: Uuid,
    /// The body.
    pub body: String,
    /// The wallet that paid in simulation.
    pub wallet: Option<Address>,
}

impl Parcel {
    /// The route of a transaction that the gate signed.
    pub(crate) const TRANSACTION: &str = "transaction";
    /// The route of a signature that the gate hands out. The body says what is signed, and does not
    /// hold the signature, with which any reader of the log could move the money.
    pub(crate) const SIGNATURE: &str = "signature";
}

/// A transaction that the gate signed. Of all those with one nonce, at most one is ever mined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SignedTransaction {
    /// Where.
    pub chain_id: u64,
    /// Who signed.
    pub wallet: Address,
    /// Its place among the wallet's transactions.
    pub nonce: u64,
    /// Its hash.
    pub hash: B256,
    /// The bytes that a node is given.
    pub raw: Bytes,
    /// The most that the network can take for it.
    pub max_fee: Amount,
    /// Whether it only uses up its nonce, to cancel a payment or to close a gap before one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub void: bool,
    /// The version that it outbids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<B256>,
}

/// All that the modules' verdict on a fee rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Costing {
    /// Where.
    pub chain_id: u64,
    /// Who asked for the payment.
    pub agent: String,
    /// How much more the payment's fee may now come to.
    pub added: Amount,
    /// Identifies the modules and the policy together.
    pub policy_version: String,
    /// The spend before it, with the payment itself.
    pub facts: Facts,
}

/// A head of the ledger that is published onchain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Anchor {
    /// Where.
    pub chain_id: u64,
    /// The contract that emits it.
    pub contract: Address,
    /// What is published.
    pub head: Head,
}

/// What a rail says of a payment that it took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Receipt {
    /// The rail's own name for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<String>,
    /// Its transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction_hash: Option<String>,
    /// That transaction in an explorer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transaction_link: Option<String>,
    /// Whether the gate saw the outcome at a node of its own choosing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confirmed: bool,
}

impl Receipt {
    pub(crate) fn update(&mut self, newer: &Self) {
        let older = std::mem::replace(self, newer.clone());
        self.execution_id = self.execution_id.take().or(older.execution_id);
        self.transaction_hash = self.transaction_hash.take().or(older.transaction_hash);
        self.transaction_link = self.transaction_link.take().or(older.transaction_link);
    }
}

/// How a payment in a predecessor's log ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// It reverted onchain.
    Failed,
    /// The log does not say.
    Unknown,
    /// It was paid.
    Settled,
}

/// A payment that a predecessor made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inherited {
    /// When it was paid or attempted.
    pub made_at: Time,
    /// How it ended.
    pub ending: Ending,
    /// Who asked.
    pub agent: String,
    /// The hash of the decision as it was spelled, where the predecessor had one.
    pub decision_hash: Option<Digest>,
    /// Present where the log says enough to derive one.
    pub fingerprint: Option<Digest>,
    /// What the log says it did.
    pub effects: Vec<Effect>,
    /// What the log says of its execution.
    pub receipt: Receipt,
}

/// What a record says happened.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[expect(missing_docs, reason = "docs/ledger.md gives the fields")]
pub enum Event {
    /// A request was judged, and a payment begins.
    Proposed(Box<Decision>),
    /// The payment was judged again on its way to execution, spending any grants named.
    Rechecked(Box<Decision>),
    /// A grant was lodged.
    Approved { action_hash: Digest, proposal: Box<Proposal>, grant: Box<Grant> },
    /// An operator turned the payment down.
    Rejected { detail: String },
    /// The hold or reservation ran out.
    Lapsed {},
    /// These bytes are about to leave.
    Sending { parcel: Parcel },
    /// The gate signed a transaction, which is about to leave. Only an anchor's has no `costing`.
    Signed { transaction: Box<SignedTransaction>, costing: Option<Box<Costing>> },
    /// The budget has no room for the payment's fee, so it is blocked.
    Unaffordable { costing: Box<Costing>, detail: String },
    /// The payment's nonce is used for good, and the network took this much for its transactions.
    Charged { fee: Amount },
    /// The head is to be published. That goes a payment's way, and moves only its fee.
    Anchoring { anchor: Anchor },
    /// The head was published.
    Anchored { receipt: Receipt },
    /// The rail provably did not take the last parcel, which may be sent again.
    Unsent { detail: String },
    /// The rail took the payment. `sole` says that no other attempt can still act.
    Sent { receipt: Receipt, sole: bool },
    /// The payment settled.
    Executed { action_hash: Digest, proposal: Box<Proposal>, receipt: Receipt },
    /// It is proven that no money moved.
    Failed { detail: String, receipt: Receipt },
    /// Money may have moved.
    Unknown { detail: String, receipt: Receipt },
    /// An operator found out what an open payment did.
    Resolved { paid: bool, detail: String, receipt: Receipt },
    /// A predecessor's payment was taken over.
    Imported(Box<Inherited>),
    /// A known decision was asked for again. Nothing changes.
    Replayed {},
    /// Something was asked and turned down. Nothing changes.
    Refused { code: String, detail: String },
    /// The gate stops paying.
    Frozen { detail: String },
    /// The gate pays again.
    Unfrozen { detail: String },
    /// The ledger was rebuilt, and is frozen.
    Recovered { detail: String, damage: String, intact: u64, resigned: u64, dropped: u64 },
    /// The first `records` records of a predecessor's log, ending in `head`, were taken over.
    LogImported { tool: String, first: Digest, head: Digest, records: u64, file: String, bytes: u64 },
    /// Decisions from here on are made by this bundle.
    Activated { name: String, version: u64, policy_version: String },
    /// Whom the home trusts to sign bundles changed.
    Trusted { keys: Vec<PublicKey>, threshold: usize },
    /// An agent was given a token.
    AgentAdded { name: String },
    /// An agent's token stopped working.
    AgentRevoked { name: String },
}

impl Event {
    /// Each kind, as a record's `event` names it.
    pub const NAMES: [&str; 28] = [
        "proposed",
        "rechecked",
        "approved",
        "rejected",
        "lapsed",
        "sending",
        "signed",
        "unaffordable",
        "charged",
        "anchoring",
        "anchored",
        "unsent",
        "sent",
        "executed",
        "failed",
        "unknown",
        "resolved",
        "imported",
        "replayed",
        "refused",
        "frozen",
        "unfrozen",
        "recovered",
        "log-imported",
        "activated",
        "trusted",
        "agent-added",
        "agent-revoked",
    ];

    /// The decision that it records, if it records one.
    pub fn decision(&self) -> Option<&Decision> {
        match self {
            Self::Proposed(decision) | Self::Rechecked(decision) => Some(decision),
            _ => None,
        }
    }

    /// Whether it may name a payment without being a step in that payment's life.
    pub(crate) fn changes_nothing(&self) -> bool {
        matches!(self, Self::Replayed {} | Self::Refused { .. })
    }
}
