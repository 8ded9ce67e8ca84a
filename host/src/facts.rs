//! What a module may ask of the ledger, and what it is told.

use alloy_primitives::Address;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::action::Amount;
use crate::time::Time;

/// Whose payments a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// All that the ledger holds.
    Everyone,
    /// Those of the agent that is asking.
    Agent,
    /// Those that paid this address.
    Counterparty(Address),
}

/// What a question adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Measure {
    /// Base units paid.
    Spend {
        /// None for the native coin.
        token: Option<Address>,
        /// None for all chains together.
        chain_id: Option<u64>,
    },
    /// The number of payments.
    Count,
}

/// Something that a module needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// What to add up.
    pub measure: Measure,
    /// Over whose payments.
    pub scope: Scope,
    /// How far back. Payments that are reserved or open count however old they are.
    pub window_seconds: u64,
}

/// The ledger's answer to a [`Question`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The sum.
    pub total: Amount,
    /// When its oldest part leaves the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frees_at: Option<Time>,
}

/// How far a twin has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TwinState {
    /// Waiting for approval.
    Held,
    /// Allowed and not yet sent.
    Reserved,
    /// Being sent by a running process.
    Open,
    /// May or may not have moved money.
    Unknown,
    /// Paid.
    Settled,
}

/// Another payment with the same effects.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Twin {
    /// The payment.
    pub id: Uuid,
    /// How far it has come.
    pub state: TwinState,
    /// Empty when it had none.
    pub epoch: String,
    /// When it entered that state.
    pub since: Time,
}

/// All that a verdict rests on besides the request and the policy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// One for each question, in order.
    pub answers: Vec<Answer>,
    /// The ledger's time.
    pub now: Time,
    /// One twin of each kind that matters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub twins: Vec<Twin>,
}
