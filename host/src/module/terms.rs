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

/// One cap over a window. One that counts payments has an asset named `payments`, with no decimals.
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
    /// The one agent that it is for, in any letter case, if the policy names it.
    pub agent: Option<String>,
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
    /// The native coin's shared budget comes first. Those with an agent's scope are each agent's, unless
    /// `named_budgets` has another for it: see [`Self::budgets_for`].
    pub budgets: Vec<Budget>,
    /// Those that are for one named agent.
    pub named_budgets: Vec<Budget>,
    /// The whole policy in plain sentences.
    pub lines: Vec<String>,
}

impl Description {
    /// The budgets that apply to an agent's requests, shared ones included.
    pub fn budgets_for(&self, agent: &str) -> Vec<Budget> {
        let mut budgets = self.budgets.clone();
        let is_own = |budget: &&Budget| budget.agent.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(agent));
        for own in self.named_budgets.iter().filter(is_own) {
            match budgets.iter_mut().find(|budget| budget.question == own.question) {
                Some(replaced) => *replaced = own.clone(),
                None => budgets.push(own.clone()),
            }
        }
        budgets
    }

    pub(super) fn read(description: wit::Description) -> Self {
        let budgets = description.budgets.into_iter().map(|mut budget| Budget {
            agent: budget.asset.symbol.find('\n').map(|end| budget.asset.symbol.split_off(end).replacen('\n', "", 1)),
            asset: wit::asset(&budget.asset),
            chain_ids: budget.chain_ids,
            question: wit::question(&budget.question),
            less: budget.less.iter().map(wit::question).collect(),
            per_window: wit::amount(budget.per_window),
            per_payment: wit::amount(budget.per_payment),
            approval_threshold: budget.approval_threshold.map(wit::amount),
        });
        let (named_budgets, budgets) = budgets.partition(|budget| budget.agent.is_some());
        Self {
            chain_ids: description.chain_ids,
            allowlist: description.allowlist.into_iter().map(wit::address).collect(),
            budgets,
            named_budgets,
            lines: description.lines,
        }
    }
}
