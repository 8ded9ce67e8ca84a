//! What a policy tells the host about itself.

use alloy_primitives::Address;

use super::wit;
use crate::action::{Amount, Asset};
use crate::error::{Error, Result};
use crate::facts::Question;
use crate::keys::PublicKey;

/// The parts of a policy that the host itself applies.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// How long a hold, a grant and an unexecuted live reservation last.
    pub approval_ttl_seconds: u64,
    /// How long a settled payment has twins.
    pub duplicate_window_seconds: u64,
    /// Whose grants count. When empty, the home's registered approver's do.
    pub approvers: Vec<PublicKey>,
    /// The key that `verify` expects.
    pub gate_public_key: Option<PublicKey>,
    /// Why the policy is unfit to move real money.
    pub live_problems: Vec<String>,
}

impl Terms {
    pub(super) fn read(terms: &wit::Terms) -> Result<Self> {
        let key =
            |text: &String| text.parse().map_err(|cause| Error::Config(format!("a key in the policy is {cause}")));
        Ok(Self {
            approval_ttl_seconds: terms.approval_ttl_seconds,
            duplicate_window_seconds: terms.duplicate_window_seconds,
            approvers: terms.approvers.iter().map(key).collect::<Result<_>>()?,
            gate_public_key: terms.gate_public_key.as_ref().map(key).transpose()?,
            live_problems: terms.live_problems.iter().map(wit::problem).collect(),
        })
    }
}

/// One cap on spend over a window.
#[derive(Clone, Debug)]
pub struct Budget {
    /// What is capped.
    pub asset: Asset,
    /// Where it may be paid. Empty for any chain.
    pub chain_ids: Vec<u64>,
    /// Answered by what counts against the cap.
    pub question: Question,
    /// Parts of that answer which do not count, such as another chain's coin.
    pub less: Vec<Question>,
    /// The cap over the window.
    pub per_window: Amount,
    /// The cap on one payment.
    pub per_payment: Amount,
    /// Amounts from here up are held.
    pub approval_threshold: Option<Amount>,
}

/// A policy laid out for display.
#[derive(Clone, Debug)]
pub struct Description {
    /// Empty when any chain is allowed.
    pub chain_ids: Vec<u64>,
    /// Up to 100 of the allowed counterparties. Empty when anyone may be paid.
    pub allowlist: Vec<Address>,
    /// The native coin's shared budget comes first.
    pub budgets: Vec<Budget>,
    /// The whole policy in plain sentences.
    pub lines: Vec<String>,
}

impl Description {
    pub(super) fn read(description: wit::Description) -> Self {
        let budgets = description.budgets.into_iter().map(|budget| Budget {
            asset: wit::asset(&budget.asset),
            chain_ids: budget.chain_ids,
            question: wit::question(&budget.question),
            less: budget.less.iter().map(wit::question).collect(),
            per_window: wit::amount(budget.per_window),
            per_payment: wit::amount(budget.per_payment),
            approval_threshold: budget.approval_threshold.map(wit::amount),
        });
        Self {
            chain_ids: description.chain_ids,
            allowlist: description.allowlist.into_iter().map(wit::address).collect(),
            budgets: budgets.collect(),
            lines: description.lines,
        }
    }
}
