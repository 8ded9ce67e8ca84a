//! Driving a payment that the gate signs itself.
//!
//! A payment has one nonce, so however often its versions are sent, at most one is mined. Signed
//! bytes stay valid whatever a node says of them, so only the use of that nonce ends the payment.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Driver, FIRST_BACKOFF, Then, doubt};
use crate::error::{Error, Result};
use crate::event::{Costing, Event, Receipt, SignedTransaction};
use crate::ledger::Transaction;
use crate::module::Policy;
use crate::payment::Payment;
use crate::rail::wallet::{Draft, Plight, Sighting, Watch};
use crate::rail::{Finding, Wallet};

/// Looking moves nothing, so it is done this much more often than a service is tried again.
const LOOKS_PER_BACKOFF: u32 = 10;
/// How often the node is asked whether it still has a transaction that waits behind another.
const QUEUED_PAUSE: Duration = Duration::from_secs(5);
/// Bounds what is looked for, and what fillers can cost.
const MOST_TRANSACTIONS: usize = 32;

/// The event that records a transaction, or else the one that says why its fee is refused. An
/// anchor's fee counts but is not judged, so that no agent can stop anchoring by spending.
fn costed(
    transaction: &mut Transaction,
    policy: &mut Policy,
    payment: &Payment,
    signed: SignedTransaction,
) -> Result<Event> {
    if payment.anchor.is_some() {
        return Ok(Event::Signed { transaction: Box::new(signed), costing: None });
    }
    let added = payment.fee_with(&signed).saturating_sub(payment.fee.map(|fee| fee.amount).unwrap_or_default());
    let costing = Box::new(Costing::new(transaction, policy, &payment.agent, signed.chain_id, added)?);
    Ok(match costing.objection(policy) {
        Some(detail) => Event::Unaffordable { costing, detail },
        None => Event::Signed { transaction: Box::new(signed), costing: Some(costing) },
    })
}

impl Driver {
    /// Makes the first attempt on a reserved payment.
    pub(super) async fn sign_and_send(&mut self, wallet: &Wallet) -> Result<Then> {
        let Some(cleared) = &self.cleared else { return Ok(Then::Stop) };
        let draft = match wallet.draft(&cleared.action).await {
            Ok(draft) => draft,
            Err(detail) => return self.give_up(detail),
        };
        let is_opened = self.open(|transaction, policy, payment| {
            let nonce = transaction.standing().nonces(draft.chain_id(), wallet.address()).next(draft.count());
            let event = costed(transaction, policy, payment, wallet.sign(&draft, nonce).map_err(Error::Fault)?)?;
            transaction.step(payment, event)
        })?;
        let first = self.payment.signed().next().filter(|_| is_opened).cloned();
        if let Some(first) = first
            && wallet.broadcast(&first).await.is_ok()
        {
            self.note_taken()?;
        }
        self.watch = Watch::new();
        Ok(Then::Continue)
    }

    fn note_taken(&mut self) -> Result<()> {
        if self.payment.is_with_rail() {
            return Ok(());
        }
        self.change(|transaction, payment| {
            // If a power cut loses this, the payment is still `sending`, which is safe.
            transaction.defer_sync();
            transaction.step(payment, Event::Sent { receipt: payment.receipt.clone(), sole: true })
        })
    }

    /// Looks once at an open payment, and does what it needs.
    pub(super) async fn track(&mut self, wallet: Option<&Wallet>) -> Result<Then> {
        let first = self.payment.signed().next().cloned();
        let (Some(wallet), Some(first)) = (wallet, first) else {
            return self
                .leave_unknown("it was signed on the wallet rail; follow it there".to_owned(), Receipt::default());
        };
        self.answer_caller().await;
        let detail = match wallet.look(&self.payment, &first, &mut self.watch).await {
            Ok(Sighting::Final { finding, receipt, fee }) => {
                let end = match finding {
                    Finding::Paid => self.payment.settled(receipt)?,
                    Finding::Unpaid(detail) => Event::Failed { detail, receipt },
                    Finding::Pending(detail, _) | Finding::Unknowable(detail) => {
                        return self.change(|transaction, payment| {
                            if payment.unused_nonce().is_some() {
                                transaction.step(payment, Event::Charged { fee })?;
                            }
                            doubt(transaction, payment, detail, receipt).map(|()| Then::Stop)
                        });
                    }
                };
                return self.change(|transaction, payment| {
                    transaction.step(payment, Event::Charged { fee })?;
                    transaction.step(payment, end).map(|()| Then::Stop)
                });
            }
            Ok(Sighting::Shallow { detail, is_own: true }) => self.note_taken().map(|()| detail)?,
            Ok(Sighting::Unmined { next }) => self.push(wallet, &first, next).await?,
            Ok(Sighting::Shallow { detail, .. }) | Err(detail) => detail,
        };
        let pause = (self.backoff / LOOKS_PER_BACKOFF).min(Duration::from_secs(1));
        if Instant::now() + pause > self.deadline {
            return self.leave_unknown(detail, Receipt::default());
        }
        sleep(pause).await;
        self.backoff = pause * LOOKS_PER_BACKOFF * 2;
        Ok(Then::Continue)
    }

    /// Helps an unmined payment along, and says what it waits for.
    async fn push(&mut self, wallet: &Wallet, first: &SignedTransaction, next: u64) -> Result<String> {
        let gate = self.gate.clone();
        let (is_halted, nonces) = gate.core().ledger.read(|transaction| {
            let is_halted = gate.frozen(transaction)?.is_some() || transaction.check_clock().is_err();
            Ok((is_halted, transaction.standing().nonces(first.chain_id, first.wallet)))
        })?;
        if is_halted {
            return Ok(
                "it is not mined, and nothing is sent while the gate is frozen or its clock is behind".to_owned()
            );
        }
        // Whoever signed may have died between its commit and its sync.
        gate.core().ledger.sync()?;
        let mut trouble = None;
        if next == first.nonce || self.watch.held_at.is_none_or(|at| at.elapsed() >= QUEUED_PAUSE) {
            trouble = self.tend(wallet, first.nonce, next).await?;
            self.watch.held_at = trouble.is_none().then(Instant::now);
        }
        if next < first.nonce {
            trouble = match nonces.open.get(&next) {
                Some(&holder) if holder == self.payment.id => self.tend(wallet, next, next).await?,
                Some(&holder) => self.take_up(holder).map(|()| trouble)?,
                None => self.close_gap(wallet, first, next, nonces.used).await?.or(trouble),
            };
        }
        let waits = if next < first.nonce { format!("waits for nonce {next}") } else { "is not mined yet".to_owned() };
        Ok(format!("its transaction {waits}{}", trouble.map(|trouble| format!(": {trouble}")).unwrap_or_default()))
    }

    /// Keeps the latest version with a nonce at the node, and replaces it if it is stuck. Returns
    /// what is in the way.
    async fn tend(&mut self, wallet: &Wallet, nonce: u64, next: u64) -> Result<Option<String>> {
        let versions: Vec<_> = self.payment.transactions.iter().filter(|(_, signed)| signed.nonce == nonce).collect();
        let (Some((signed_at, latest)), versions) = (versions.last().copied().cloned(), versions.len()) else {
            return Ok(None);
        };
        let refusal = match wallet.is_known(&latest).await {
            Ok(true) => None,
            Ok(false) => wallet.broadcast(&latest).await.err(),
            Err(cause) => return Ok(Some(cause)),
        };
        if refusal.is_none() && !latest.void {
            self.note_taken()?;
        }
        if latest.wallet != wallet.address() {
            return Ok(Some(format!("only the key of {} can raise its fee", latest.wallet)));
        }
        let stuck_at = signed_at.plus_seconds(wallet.limits(latest.chain_id).stuck_seconds);
        let is_overdue = stuck_at <= (self.gate.settings().clock)();
        let plight = Plight { is_overdue, is_refused: refusal.is_some(), is_next: nonce == next, versions };
        match wallet.replacement(&latest, plight).await {
            Ok(Some(draft)) => self.sign_another(wallet, &draft, nonce).await,
            Ok(None) => Ok(refusal),
            Err(cause) => Ok(Some(cause)),
        }
    }

    /// Records and sends a further transaction for an open payment. Returns what is in the way.
    pub(super) async fn sign_another(&mut self, wallet: &Wallet, draft: &Draft, nonce: u64) -> Result<Option<String>> {
        if self.payment.transactions.len() >= MOST_TRANSACTIONS {
            return Ok(Some(format!("{MOST_TRANSACTIONS} transactions were signed for it, and no more will be")));
        }
        let (gate, signed) = (&self.gate, wallet.sign(draft, nonce).map_err(Error::Fault)?);
        let hindrance;
        (self.payment, hindrance) = gate.write(|transaction, policies| {
            let mut payment = transaction.refresh(&self.payment)?;
            let nonces = transaction.standing().nonces(signed.chain_id, signed.wallet);
            let is_anothers = nonces.open.get(&nonce).is_some_and(|holder| *holder != payment.id);
            if is_anothers || !self.is_current(&payment) {
                return Ok((payment, Some("another process is at work on it".to_owned())));
            }
            let policy = gate.deciding(transaction, policies, None)?;
            if let Err(stop) = gate.check_may_execute(transaction, policy) {
                return Ok((payment, Some(stop.to_string())));
            }
            match costed(transaction, policy, &payment, signed.clone())? {
                Event::Unaffordable { detail, .. } => Ok((payment, Some(detail))),
                event => transaction.step(&mut payment, event).map(|()| (payment, None)),
            }
        })?;
        if hindrance.is_some() {
            return Ok(hindrance);
        }
        self.backoff = FIRST_BACKOFF;
        let refusal = wallet.broadcast(&signed).await.err();
        if refusal.is_none() && !signed.void {
            self.note_taken()?;
        }
        Ok(refusal)
    }
}
