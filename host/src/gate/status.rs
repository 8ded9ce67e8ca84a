//! What is used, left, waiting and open.

use std::sync::atomic::Ordering;

use super::{Core, Gate};
use crate::decision::Verdict;
use crate::error::Result;
use crate::facts::{Answer, Scope};
use crate::ledger::{Head, Transaction};
use crate::module::Budget;
use crate::payment::{Payment, State};
use crate::time::Time;

/// A budget and what counts against it.
#[derive(Clone, Debug)]
pub struct BudgetUse {
    /// The cap.
    pub budget: Budget,
    /// Paid within its window, reserved or open.
    pub used: Answer,
}

impl BudgetUse {
    /// What can still be spent in the window.
    pub fn left(&self) -> crate::Amount {
        self.budget.per_window.saturating_sub(self.used.total)
    }
}

/// The gate at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    /// The ledger's time.
    pub now: Time,
    /// The ledger's length and last hash.
    pub head: Head,
    /// The operator's words, while it is frozen.
    pub frozen: Option<String>,
    /// The policy in force or, with none configured, the one last used.
    pub policy_version: String,
    /// That policy's budgets.
    pub budgets: Vec<BudgetUse>,
    /// Payments that are held, or reserved on a live rail, the next to lapse first.
    pub waiting: Vec<Payment>,
    /// Payments that may have moved money and have not ended, oldest first.
    pub open: Vec<Payment>,
}

/// The gate's health, in counts.
#[derive(Clone, Copy, Debug)]
pub struct Pulse {
    /// The ledger's length.
    pub records: u64,
    /// Whether it is frozen.
    pub frozen: bool,
    /// Payments that wait for approval.
    pub held: u64,
    /// Payments that may have moved money and have not ended.
    pub open: u64,
    /// Those of the open payments whose outcome is unknown.
    pub unknown: u64,
}

impl Gate {
    /// Refuses while the clock is so far behind the ledger that nothing would be sent.
    pub fn check_clock(&self) -> Result<()> {
        self.core().ledger.read(|transaction| transaction.check_clock())
    }

    /// Fails unless a request could be decided now.
    pub fn pulse(&self) -> Result<Pulse> {
        self.0.group.check_last_commit()?;
        self.check_policy()?;
        self.core().ledger.peek(|transaction| {
            let [held, sending, sent, unknown] =
                transaction.count_pending([State::Held, State::Sending, State::Sent, State::Unknown])?;
            let (records, frozen) = (transaction.standing().head.count, self.frozen(transaction)?.is_some());
            Ok(Pulse { records, frozen, held, open: sending + sent + unknown, unknown })
        })
    }

    /// How many requests this gate has allowed, held, blocked and replayed since it was opened.
    pub fn tally(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = [Verdict::Allow.name(), Verdict::NeedsApproval.name(), Verdict::Block.name(), "replayed"];
        names.into_iter().zip(self.0.tally.iter().map(|count| count.load(Ordering::Relaxed)))
    }

    /// The budgets, and up to `limit` each of the waiting and the open payments. Nothing is written.
    pub fn status(&self, limit: usize) -> Result<Status> {
        self.status_for(None, limit)
    }

    /// Like [`Self::status`]. Given an agent, it has that agent's budgets and no other's payments.
    pub fn status_for(&self, agent: Option<&str>, limit: usize) -> Result<Status> {
        let Core { ledger, policies } = &mut *self.core();
        let last_used = ledger.read(|transaction| Ok(transaction.standing().policy_version.clone()))?;
        let policy = &mut policies.current(last_used.as_deref())?.policy;
        let asker = agent.or(self.settings().agent.as_deref());
        let mut budgets = policy.describe()?.budgets_for(asker.unwrap_or_default());
        budgets.retain(|budget| asker.is_some() || budget.question.scope != Scope::Agent);
        ledger.peek(|transaction| {
            let budgets = budgets
                .into_iter()
                .map(|budget| use_of(transaction, asker.unwrap_or_default(), budget))
                .collect::<Result<_>>()?;
            let (waiting, open) = match agent {
                Some(agent) => transaction.pending_of(agent, limit)?,
                None => (transaction.waiting(limit)?, transaction.open(limit)?),
            };
            Ok(Status {
                now: transaction.now(),
                head: transaction.standing().head,
                frozen: self.frozen(transaction)?,
                policy_version: policy.version().to_owned(),
                budgets,
                waiting,
                open,
            })
        })
    }

    /// What counts against one budget now.
    pub fn budget_use(&self, budget: Budget) -> Result<BudgetUse> {
        self.budget_use_for(self.settings().agent.as_deref().unwrap_or_default(), budget)
    }

    /// Like [`Self::budget_use`], for this agent.
    pub fn budget_use_for(&self, agent: &str, budget: Budget) -> Result<BudgetUse> {
        self.core().ledger.peek(|transaction| use_of(transaction, agent, budget))
    }
}

pub(super) fn use_of(transaction: &mut Transaction, agent: &str, budget: Budget) -> Result<BudgetUse> {
    let questions = [&[budget.question], budget.less.as_slice()].concat();
    let answers = transaction.answers(&questions, agent, None)?;
    let used = answers.into_iter().reduce(|used, less| Answer { total: used.total.saturating_sub(less.total), ..used });
    Ok(BudgetUse { budget, used: used.unwrap_or_default() })
}
