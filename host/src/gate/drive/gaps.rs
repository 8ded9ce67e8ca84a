//! Getting an earlier nonce used, so that a payment which waits behind it can be mined.

use tokio::time::Instant;
use uuid::Uuid;

use super::{Driver, FIRST_BACKOFF, SHORTEST_WAIT};
use crate::error::Result;
use crate::event::{Event, SignedTransaction};
use crate::gate::{Filter, Gate};
use crate::payment::State;
use crate::rail::Wallet;
use crate::record::Record;

/// How far back in the log a transaction that a deep reorg has undone is looked for.
const SEARCHED_RECORDS: u64 = 100_000;

impl Gate {
    /// The transaction with this nonce that settled a payment, if one did.
    fn settled_with(&self, like: &SignedTransaction, nonce: u64) -> Result<Option<SignedTransaction>> {
        let is_it = |signed: &SignedTransaction| {
            (signed.chain_id, signed.wallet, signed.nonce) == (like.chain_id, like.wallet, nonce)
        };
        let count = self.core().ledger.read(|transaction| Ok(transaction.standing().head.count))?;
        let (event, after) = (Some("signed".to_owned()), count.checked_sub(SEARCHED_RECORDS));
        let mut holder = None;
        self.lines(&Filter { event, after, newest_first: true, ..Filter::default() }, |_, line| {
            if let Ok(Record { id, event: Event::Signed { transaction, .. }, .. }) = Record::parse(line) {
                holder = id.filter(|_| is_it(&transaction));
            }
            Ok(holder.is_none())
        })?;
        let payment = holder.map(|id| self.payment(id)).transpose()?.flatten();
        Ok(payment.filter(|payment| payment.state == State::Settled).and_then(|payment| {
            let was_mined =
                |signed: &&SignedTransaction| Some(signed.hash.to_string()) == payment.receipt.transaction_hash;
            payment.signed().find(was_mined).filter(|signed| is_it(signed)).cloned()
        }))
    }
}

impl Driver {
    /// Has the open payment that this one waits for driven, unless it is already.
    pub(super) fn take_up(&self, id: Uuid) -> Result<()> {
        if !self.gate.0.owners.is_claimed(id)
            && let Some(payment) = self.gate.payment(id)?
        {
            let (gate, now) = (self.gate.clone(), Instant::now());
            let deadline = self.deadline.max(now + SHORTEST_WAIT);
            tokio::spawn(async move { gate.supervise(payment, None, now, deadline).await });
        }
        Ok(())
    }

    /// Uses a nonce that no open payment has. Those below `used` were seen to be used once, so a
    /// payment that the ledger calls paid is put back. Returns what is in the way.
    pub(super) async fn close_gap(
        &mut self,
        wallet: &Wallet,
        first: &SignedTransaction,
        nonce: u64,
        used: u64,
    ) -> Result<Option<String>> {
        // Its payment may have ended between the look at the chain and the look at the ledger.
        if self.gap.replace(nonce) != Some(nonce) {
            self.backoff = FIRST_BACKOFF;
            return Ok(None);
        }
        if nonce < used
            && let Some(undone) = self.gate.settled_with(first, nonce)?
        {
            return Ok(wallet.broadcast(&undone).await.err());
        }
        if first.wallet != wallet.address() {
            return Ok(Some(format!("only the key of {} can use that nonce", first.wallet)));
        }
        match wallet.void(first.chain_id).await {
            Ok(draft) if draft.count() == nonce => self.sign_another(wallet, &draft, nonce).await,
            Ok(_) => Ok(Some("a transaction from elsewhere has that nonce".to_owned())),
            Err(cause) => Ok(Some(cause)),
        }
    }
}
