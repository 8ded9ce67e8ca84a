//! Paying for a caller that follows the transaction itself, as a wallet's client does.

use std::sync::PoisonError;
use std::time::Duration;

use alloy_primitives::B256;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{Driver, SHORTEST_WAIT};
use crate::error::{Error, Result};
use crate::gate::pay::{Admitted, Wish};
use crate::gate::{Filter, Gate, Outcome};
use crate::payment::State;
use crate::rail::Wallet;
use crate::record::Record;
use crate::request::Request;

/// Keeps the first look at the chain out of the way of the caller's answer.
const HEAD_START: Duration = Duration::from_millis(50);
/// How far back in the log a replaced transaction is remembered.
const REMEMBERED_RECORDS: u64 = 100_000;

impl Gate {
    /// The wallet, if the gate spends on that rail.
    pub fn wallet(&self) -> Option<&Wallet> {
        self.0.rail.as_ref()?.wallet()
    }

    /// Like [`Self::pay`], but on the wallet rail it returns as soon as the payment
    /// [is with the rail](crate::Payment::is_with_rail), and follows it in the background.
    pub async fn send(&self, request: &Request) -> Result<Outcome> {
        let Admitted { outcome, cleared, written_bytes } = self.admit_grouped(request, Wish::Pay).await?;
        let payment = &outcome.payment;
        let outcome =
            if cleared.is_none() && !payment.can_be_followed() || payment.is_with_rail() && !payment.is_issued() {
                outcome
            } else {
                let (waiting, answer) = oneshot::channel();
                let (waiting, deadline) =
                    (self.wallet().map(|_| waiting), Instant::now() + self.settings().wait.max(SHORTEST_WAIT));
                tokio::select! {
                    Ok(taken) = answer => taken,
                    ended = self.supervise_for(waiting, outcome.payment, cleared, deadline, deadline) => ended?,
                }
            };
        Ok(self.tallied(outcome, written_bytes))
    }

    /// For a hash of which the node knows nothing: the version of that transaction, with another
    /// fee, that was mined in its place. None while there is none, and a refusal once the payment has
    /// failed without one.
    pub async fn mined_as(&self, hash: B256) -> Result<Option<B256>> {
        let Some(wallet) = self.wallet() else { return Ok(None) };
        let Some(payment) = self.superseded(wallet, hash)?.map(|id| self.payment(id)).transpose()?.flatten() else {
            return Ok(None);
        };
        let mined = wallet.mined(&payment).await.map_err(Error::Fault)?;
        match mined.iter().find(|(signed, _)| !signed.void) {
            None if payment.state == State::Failed => {
                Err(Error::refused("payment_failed", format!("payment {} failed: {}", payment.id, payment.detail)))
            }
            version => Ok(version.map(|(signed, _)| signed.hash)),
        }
    }

    /// The payment of a transaction that was replaced or failed. Any process may have recorded
    /// that, so the records since the last call are read first.
    fn superseded(&self, wallet: &Wallet, hash: B256) -> Result<Option<Uuid>> {
        let mut known = wallet.superseded.lock().unwrap_or_else(PoisonError::into_inner);
        let count = self.core().ledger.read(|transaction| Ok(transaction.standing().head.count))?;
        let after = known.read_to.max(count.saturating_sub(REMEMBERED_RECORDS)).checked_sub(1);
        let mut ids = Vec::new();
        self.lines(&Filter { after, before: Some(count), ..Filter::default() }, |_, line| {
            if line.contains(r#""replaces":"#) || line.contains(r#""event":"failed""#) {
                ids.extend(Record::parse(line).ok().and_then(|record| record.id));
            }
            Ok(true)
        })?;
        for id in ids {
            let payment = self.payment(id)?;
            let paying = payment.iter().flat_map(|payment| payment.signed()).filter(|signed| !signed.void);
            known.payments.extend(paying.map(|signed| (signed.hash, id)));
        }
        known.read_to = count;
        Ok(known.payments.get(&hash).copied())
    }
}

impl Driver {
    /// Lets a waiting caller go once the rail has the payment.
    pub(super) async fn answer_caller(&mut self) {
        if let Some(waiting) = self.waiting.take_if(|_| self.payment.is_with_rail()) {
            drop(waiting.send(Outcome { payment: self.payment.clone(), deduplicated: !self.started }));
            sleep(HEAD_START).await;
        }
    }
}
