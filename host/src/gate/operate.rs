//! What an operator does to the gate as a whole.

use std::path::Path;

use uuid::Uuid;

use super::{Core, Gate};
use crate::bundle::Bundle;
use crate::error::{Error, Result};
use crate::event::{Event, Mode, Receipt};
use crate::facts::Answer;
use crate::home::Settings;
use crate::ledger::{Head, Ledger, Location, Recovery, Transaction};
use crate::module::{Budget, Description};
use crate::payment::Payment;
use crate::rail::Diagnosis;
use crate::time::Time;

const WORDS_BYTES: usize = 8 * 1024;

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

/// An operator's words, if they fit in a record.
pub(super) fn words(text: &str) -> Result<String> {
    let fits = text.len() <= WORDS_BYTES;
    fits.then(|| text.to_owned()).ok_or_else(|| Error::Usage(format!("a note may be {WORDS_BYTES} bytes long at most")))
}

impl Gate {
    /// The budgets, and up to `limit` each of the waiting and the open payments. Nothing is written.
    pub fn status(&self, limit: usize) -> Result<Status> {
        let Core { ledger, policies } = &mut *self.core();
        let last_used = ledger.read(|transaction| Ok(transaction.standing().policy_version.clone()))?;
        let policy = &mut policies.current(last_used.as_deref())?.policy;
        let budgets = policy.describe()?.budgets;
        ledger.peek(|transaction| {
            let budgets = budgets.into_iter().map(|budget| self.use_of(transaction, budget)).collect::<Result<_>>()?;
            Ok(Status {
                now: transaction.now(),
                head: transaction.standing().head,
                frozen: self.frozen(transaction)?,
                policy_version: policy.version().to_owned(),
                budgets,
                waiting: transaction.waiting(limit)?,
                open: transaction.open(limit)?,
            })
        })
    }

    /// What counts against one budget now.
    pub fn budget_use(&self, budget: Budget) -> Result<BudgetUse> {
        self.core().ledger.peek(|transaction| self.use_of(transaction, budget))
    }

    fn use_of(&self, transaction: &mut Transaction, budget: Budget) -> Result<BudgetUse> {
        let questions = [&[budget.question], budget.less.as_slice()].concat();
        let answers = transaction.answers(&questions, self.settings().agent.as_deref().unwrap_or_default(), None)?;
        let used =
            answers.into_iter().reduce(|used, less| Answer { total: used.total.saturating_sub(less.total), ..used });
        Ok(BudgetUse { budget, used: used.unwrap_or_default() })
    }

    /// The bundle in force, and its policy laid out for display.
    pub fn describe(&self) -> Result<(std::sync::Arc<Bundle>, Description)> {
        let Core { policies, .. } = &mut *self.core();
        let policy = &mut policies.current(None)?.policy;
        Ok((policy.bundle().clone(), policy.describe()?))
    }

    /// Checks the rail's set-up against the policy, spending nothing.
    pub async fn diagnose(&self) -> Result<Vec<Diagnosis>> {
        let (_, policy) = self.describe()?;
        Ok(match &self.0.rail {
            Some(rail) => rail.diagnose(&policy).await,
            None if self.location().mode == Mode::Live => self.settings().live_rail()?.diagnose(&policy).await,
            None => Vec::new(),
        })
    }

    /// Stops every gate of this home from allowing or sending anything, and records it here.
    /// Payments that the rail has taken are still followed to their end.
    pub fn freeze(&self, detail: &str) -> Result<()> {
        let detail = words(detail)?;
        self.settings().home.freeze(&detail)?;
        self.write(|transaction, _| transaction.note(None, Event::Frozen { detail }))
    }

    /// Lifts the freeze on this ledger and on the home. Any other frozen ledger stays so.
    pub fn unfreeze(&self, detail: &str) -> Result<()> {
        let detail = words(detail)?;
        self.write(|transaction, _| match self.frozen(transaction)? {
            Some(_) => transaction.note(None, Event::Unfrozen { detail }),
            None => Ok(()),
        })?;
        self.settings().home.unfreeze()
    }

    /// Records the operator's finding on an open payment. One found unpaid frees its budget, and
    /// its decision may be paid again.
    pub fn resolve(&self, id: Uuid, paid: bool, transaction_hash: Option<String>, finding: &str) -> Result<Payment> {
        let (detail, receipt) = (words(finding)?, Receipt { transaction_hash, ..Receipt::default() });
        let busy = || {
            Error::refused(
                "payment_busy",
                format!("a running process is following payment {id}; try again when it has stopped"),
            )
        };
        let claim = self.0.owners.claim(id)?.ok_or_else(busy)?;
        let payment = self.write(|transaction, _| {
            let mut payment = transaction.payment(id)?;
            if !payment.state.is_open() {
                return Err(Error::refused(
                    "not_open",
                    format!("payment {id} is {}; only an open one can be resolved", payment.state.name()),
                ));
            }
            transaction.step(&mut payment, Event::Resolved { paid, detail, receipt }).map(|()| payment)
        })?;
        claim.retire();
        Ok(payment)
    }

    /// Rebuilds a damaged ledger from the authentic records in `export` and then its own, records
    /// the operator's finding and leaves it frozen. What the lost records spent is not counted.
    pub fn recover(settings: &Settings, location: &Location, export: Option<&Path>, finding: &str) -> Result<Recovery> {
        if export.is_none() && settings.home.is_unused(location) {
            return Err(Error::refused(
                "ledger_sound",
                format!("{} has never been used; there is nothing to recover", location.path.display()),
            ));
        }
        Ledger::recover(location, settings.home.dir(), &settings.gate_key()?, &settings.clock, export, &words(finding)?)
    }
}
