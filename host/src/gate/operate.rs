//! What an operator does to the gate as a whole.

use std::path::Path;

use uuid::Uuid;

use super::{Core, Gate};
use crate::bundle::Bundle;
use crate::error::{Error, Result};
use crate::event::{Event, Mode, Receipt};

use crate::home::Settings;
use crate::ledger::{Ledger, Location, Recovery};
use crate::module::Description;
use crate::payment::Payment;
use crate::rail::Diagnosis;

const WORDS_BYTES: usize = 8 * 1024;

/// An operator's words, if they fit in a record.
pub(super) fn words(text: &str) -> Result<String> {
    let fits = text.len() <= WORDS_BYTES;
    fits.then(|| text.to_owned()).ok_or_else(|| Error::Usage(format!("a note may be {WORDS_BYTES} bytes long at most")))
}

impl Gate {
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

    /// Stops every gate of this home and its replicas from allowing or sending anything, and records it here.
    /// Payments that the rail has taken are still followed to their end.
    pub fn freeze(&self, detail: &str) -> Result<()> {
        let detail = words(detail)?;
        self.settings().home.freeze(&detail)?;
        let recorded = self.write(|transaction, _| transaction.note(None, Event::Frozen { detail }));
        self.settings().home.share_freeze().and(recorded)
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
            if !paid && payment.is_issued() {
                return Err(Error::refused(
                    "signature_issued",
                    format!(
                        "payment {id} is a signature, and whoever holds it can still use it; `spendgate reconcile` frees its budget once the chain shows it expired"
                    ),
                ));
            }
            if !paid && let Some(nonce) = payment.unused_nonce() {
                return Err(Error::refused(
                    "transaction_signed",
                    format!(
                        "payment {id} is a signed transaction, which can be mined until nonce {nonce} is used; `spendgate reconcile` follows it, and fails it if you use that nonce from another wallet program"
                    ),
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
        let database = settings.home.database_of(location, export.is_some() && settings.home.is_unused(location))?;
        if export.is_none() && settings.home.is_unused(location) {
            return Err(Error::refused(
                "ledger_sound",
                format!("{} has never been used; there is nothing to recover", location.path.display()),
            ));
        }
        Ledger::recover(
            location,
            settings.home.dir(),
            database,
            &settings.gate_key()?,
            &settings.clock,
            export,
            &words(finding)?,
        )
    }
}
