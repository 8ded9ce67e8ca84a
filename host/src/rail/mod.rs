//! The ways that money leaves. A rail reports what it saw; only the gate decides what follows.

pub(crate) mod anchors;
mod keeperhub;
mod node;
pub(crate) mod wallet;

use std::time::Duration;

pub use crate::http::Endpoint;
pub use anchors::{Posted, Search};
pub use async_trait::async_trait;
pub use keeperhub::KeeperHub;
pub use node::Nodes;
use serde::Serialize;
use tokio::time::Instant;
use uuid::Uuid;
pub use wallet::{Limits, Wallet};

use crate::action::Action;
use crate::event::{Parcel, Receipt};
use crate::module::Description;
use crate::payment::Payment;

/// What came of one attempt to send. None of them says anything about other attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The rail has an execution under this key, which may have ended either way.
    Taken {
        /// Has the execution's id.
        receipt: Receipt,
        /// Whether an earlier attempt started it.
        earlier: bool,
    },
    /// This attempt did nothing, and another would be refused too.
    Refused(String),
    /// This attempt did nothing, and another may succeed.
    NotYet(String),
    /// This attempt did nothing, and the rail has said when to make another.
    Throttled(String),
    /// An attempt under this key is still running.
    Busy(String),
    /// This attempt may have paid.
    Lost(String),
}

/// What an execution has come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It paid.
    Paid,
    /// It provably moved no money.
    Unpaid(String),
    /// Ask again after this long.
    Pending(String, Duration),
    /// Asking again soon will not help.
    Unknowable(String),
}

/// One item of a check of the set-up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnosis {
    /// What was checked.
    pub name: String,
    /// Whether it is in order.
    pub ok: bool,
    /// What was found.
    pub detail: String,
}

impl Diagnosis {
    /// From what was found, or what is wrong.
    pub fn new(name: impl Into<String>, found: Result<String, String>) -> Self {
        Self { name: name.into(), ok: found.is_ok(), detail: found.unwrap_or_else(|wrong| wrong) }
    }
}

/// A live rail. Its errors are sentences for the record, and hold no secret.
#[async_trait]
pub trait Rail: Send + Sync {
    /// Builds the bytes for an action, to go under `key`, and tries them without moving money.
    async fn rehearse(&self, action: &Action, key: Uuid, deadline: Instant) -> Result<Parcel, String>;

    /// Waits until the rail's limits allow a request, unless that is past the deadline.
    async fn pace(&self, deadline: Instant) -> Result<(), String>;

    /// For how long after its first attempt a parcel can be sent again without paying twice.
    /// None if never through this rail.
    fn resend_seconds(&self, parcel: &Parcel) -> Option<u64>;

    /// Sends a parcel once, at once.
    async fn send(&self, parcel: &Parcel) -> Reply;

    /// Looks once at the execution of a payment that the rail took.
    async fn observe(&self, payment: &Payment, deadline: Instant) -> (Finding, Receipt);

    /// Checks the set-up against a policy, spending nothing.
    async fn diagnose(&self, policy: &Description) -> Vec<Diagnosis>;

    /// The gate's own wallet, if this rail is that. Its transactions take their nonces from the
    /// ledger, so the gate has them signed step by step, and neither rehearses nor sends a parcel.
    fn wallet(&self) -> Option<&Wallet> {
        None
    }
}
