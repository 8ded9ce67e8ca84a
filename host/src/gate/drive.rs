//! Taking a live payment to its end, at most once.
//!
//! Each attempt is on disk before it leaves. Budget is freed only by proof that no attempt moved
//! money; whatever else goes wrong leaves the payment `unknown` and counted.

mod gaps;
mod send;
mod signatures;
mod transactions;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::judge::Cleared;
use super::{Gate, Outcome};
use crate::error::{Error, Result};
use crate::event::{Event, Parcel, Receipt};
use crate::ledger::Transaction;
use crate::module::Policy;
use crate::payment::{Payment, State};
use crate::rail::wallet::Watch;
use crate::rail::{Finding, Rail, Reply};

/// Lets a task that stops at the deadline say why, before it is spoken for.
const GRACE: Duration = Duration::from_secs(1);
/// Time enough for a first attempt, however short the wait is set.
pub(super) const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// Attempts in one call that may be lost or fail to connect before it gives up for now.
const SETBACKS_PER_CALL: u32 = 4;
/// Bounds a payment's records, however long an agent goes on retrying.
const MOST_STEPS: usize = 256;
const CLOCK_BEHIND: &str = "the clock was behind the ledger";

/// Whether the task goes on with the payment.
#[derive(Default, PartialEq, Eq)]
enum Then {
    Continue,
    #[default]
    Stop,
}

/// The one task that owns a payment.
struct Driver {
    gate: Gate,
    rail: Arc<dyn Rail>,
    payment: Payment,
    cleared: Option<Cleared>,
    rehearsed: Option<Parcel>,
    deadline: Instant,
    setbacks: u32,
    backoff: Duration,
    /// Whether this task took the payment up while nothing of it had left.
    started: bool,
    /// A caller that waits only until the rail has the payment.
    waiting: Option<oneshot::Sender<Outcome>>,
    /// A nonce before the payment's that nothing was using at the last look.
    gap: Option<u64>,
    watch: Watch,
}

pub(super) fn crashed(error: JoinError) -> Error {
    Error::Fault(format!("the task that drove a payment stopped: {error}"))
}

impl Gate {
    /// Drives a cleared or open payment, and returns it as it stands when it ends or time is up.
    pub(super) async fn follow(&self, outcome: Outcome, cleared: Option<Cleared>) -> Result<Outcome> {
        if cleared.is_none() && !outcome.payment.can_be_followed() {
            return Ok(outcome);
        }
        let deadline = Instant::now() + self.settings().wait.max(SHORTEST_WAIT);
        self.supervise(outcome.payment, cleared, deadline, deadline).await
    }

    pub(super) async fn supervise(
        &self,
        payment: Payment,
        cleared: Option<Cleared>,
        claim_by: Instant,
        deadline: Instant,
    ) -> Result<Outcome> {
        self.supervise_for(None, payment, cleared, claim_by, deadline).await
    }

    async fn supervise_for(
        &self,
        waiting: Option<oneshot::Sender<Outcome>>,
        payment: Payment,
        cleared: Option<Cleared>,
        claim_by: Instant,
        deadline: Instant,
    ) -> Result<Outcome> {
        let Some(rail) = self.0.rail.clone() else { return Ok(Outcome { payment, deduplicated: true }) };
        let (gate, id, was_unsent) = (self.clone(), payment.id, cleared.is_some());
        let driver = Driver {
            gate: self.clone(),
            rail,
            payment,
            cleared,
            rehearsed: None,
            deadline,
            setbacks: 0,
            backoff: FIRST_BACKOFF,
            started: false,
            waiting,
            gap: None,
            watch: Watch::new(),
        };
        let driving = Arc::clone(&self.0.driving).read_owned().await;
        let supervisor = async move {
            // A send that outlasts the deadline is not cut off: only its reply names the execution.
            let driver = tokio::spawn(async move { (driver.run(claim_by).await, driving).0 });
            let ended = timeout_at(deadline + GRACE, driver).await.ok().transpose().map_err(crashed)?.transpose()?;
            match ended {
                Some(Some(outcome)) => Ok(outcome),
                _ if claim_by < deadline && ended.is_some() => gate
                    .write(|transaction, _| transaction.payment(id))
                    .map(|payment| Outcome { payment, deduplicated: true }),
                _ => Ok(Outcome { payment: gate.park(id)?, deduplicated: !was_unsent }),
            }
        };
        tokio::spawn(supervisor).await.map_err(crashed)?
    }

    /// Marks a payment that is still being sent as unknown, before its caller is told so.
    fn park(&self, id: Uuid) -> Result<Payment> {
        self.write(|transaction, _| {
            let mut payment = transaction.payment(id)?;
            if matches!(payment.state, State::Sending | State::Sent) && !payment.is_issued() {
                doubt(transaction, &mut payment, "the rail has not answered yet".to_owned(), Receipt::default())?;
            }
            Ok(payment)
        })
    }

    /// Waits until no payment is being driven. A process should do so before it exits, though it
    /// loses nothing if it cannot: an open payment stays counted until it is reconciled.
    pub async fn finish(&self) {
        drop(self.0.driving.write().await);
    }
}

impl Payment {
    /// Whether it is open and was sent by this gate. A predecessor's attempt is never resent.
    pub(super) fn can_be_followed(&self) -> bool {
        self.state.is_open() && self.attempts.is_some()
    }

    /// The event that ends it well.
    fn settled(&self, receipt: Receipt) -> Result<Event> {
        if self.anchor.is_some() { Ok(Event::Anchored { receipt }) } else { self.executed(receipt) }
    }
}

/// Records that money may have moved, unless the ledger says as much already.
fn doubt(transaction: &mut Transaction, payment: &mut Payment, detail: String, receipt: Receipt) -> Result<()> {
    let has_new_hash =
        receipt.transaction_hash.is_some() && receipt.transaction_hash != payment.receipt.transaction_hash;
    let is_news = payment.state != State::Unknown
        || (detail != payment.detail || has_new_hash) && payment.steps.len() < MOST_STEPS;
    if is_news { transaction.step(payment, Event::Unknown { detail, receipt }) } else { Ok(()) }
}

impl Driver {
    /// None if another process had the payment until `claim_by`.
    async fn run(mut self, claim_by: Instant) -> Result<Option<Outcome>> {
        let mut pause = Duration::from_millis(1);
        let claim = loop {
            match self.gate.0.owners.claim(self.payment.id)? {
                Some(claim) => break claim,
                None if Instant::now() >= claim_by => return Ok(None),
                None => sleep(pause).await,
            }
            if self.waiting.is_some()
                && let Some(payment) = self.gate.payment(self.payment.id)?.filter(Payment::is_with_rail)
            {
                return Ok(Some(Outcome { payment, deduplicated: true }));
            }
            pause = (pause * 2).min(Duration::from_millis(100));
        };
        // Its last owner may have moved it on since it was read.
        self.payment = self.gate.core().ledger.read(|transaction| transaction.latest(&self.payment))?;
        let rail = Arc::clone(&self.rail);
        while match self.payment.state {
            State::Reserved => self.start().await?,
            _ if !self.payment.can_be_followed() => Then::Stop,
            _ if self.payment.is_issued() => self.watch_signature(rail.wallet()).await?,
            _ if !self.payment.transactions.is_empty() => self.track(rail.wallet()).await?,
            _ if self.payment.receipt.execution_id.is_some() => self.observe().await?,
            _ => self.resend().await?,
        } == Then::Continue
        {}
        // What is about to be reported may rest on a step whose sync was deferred.
        self.gate.core().ledger.sync()?;
        if !(self.payment.state.is_open() || self.payment.state.is_waiting()) {
            claim.retire();
        }
        Ok(Some(Outcome { payment: self.payment, deduplicated: !self.started }))
    }

    /// Changes the payment as it is in the ledger at this moment. A claim can be lost unnoticed, so
    /// nothing is written if another task has ended it or made an attempt: what this one has learnt
    /// does not cover that.
    fn change<T: Default>(&mut self, change: impl FnOnce(&mut Transaction, &mut Payment) -> Result<T>) -> Result<T> {
        let (payment, result) = self.gate.write(|transaction, _| {
            let mut payment = transaction.refresh(&self.payment)?;
            if !self.is_current(&payment) {
                return Ok((payment, T::default()));
            }
            change(transaction, &mut payment).map(|result| (payment, result))
        })?;
        self.payment = payment;
        Ok(result)
    }

    fn is_current(&self, refreshed: &Payment) -> bool {
        (refreshed.state.is_open() || refreshed.state.is_waiting()) && refreshed.attempts == self.payment.attempts
    }

    /// Ends a payment of which nothing has left.
    fn give_up(&mut self, detail: String) -> Result<Then> {
        self.change(|transaction, payment| match payment.state {
            State::Reserved => transaction.step(payment, Event::Failed { detail, receipt: Receipt::default() }),
            _ => Ok(()),
        })?;
        Ok(Then::Stop)
    }

    fn leave_unknown(&mut self, detail: String, receipt: Receipt) -> Result<Then> {
        self.change(|transaction, payment| doubt(transaction, payment, detail, receipt)).map(|()| Then::Stop)
    }

    /// Waits before another attempt, or returns false if there is no time for one.
    async fn back_off(&mut self) -> bool {
        let again = self.setbacks < SETBACKS_PER_CALL && Instant::now() + self.backoff < self.deadline;
        if again {
            sleep(self.backoff).await;
            self.backoff = (self.backoff * 2).min(LONGEST_BACKOFF);
        }
        again
    }

    /// Makes the first attempt on a reserved payment.
    async fn start(&mut self) -> Result<Then> {
        let Some(cleared) = &self.cleared else { return Ok(Then::Stop) };
        self.started = true;
        let rail = Arc::clone(&self.rail);
        match (rail.wallet(), self.payment.asks_for_signature()) {
            (Some(wallet), true) => return self.issue_signature(wallet).await,
            (Some(wallet), false) => return self.sign_and_send(wallet).await,
            (None, true) => return self.give_up("only the wallet rail makes signatures".to_owned()),
            (None, false) => {}
        }
        let rehearsed = match self.rehearsed.take() {
            Some(parcel) => Ok(parcel),
            None => self.rail.rehearse(&cleared.action, cleared.key, self.deadline).await,
        };
        let parcel = match rehearsed {
            Ok(parcel) => parcel,
            Err(detail) => return self.give_up(detail),
        };
        if let Err(detail) = self.rail.pace(self.deadline).await {
            return self.give_up(detail);
        }
        let sending = Event::Sending { parcel: parcel.clone() };
        if !self.open(|transaction, _, payment| transaction.step(payment, sending))? {
            return Ok(Then::Continue);
        }
        self.send(parcel).await
    }

    /// Has `record` write the first attempt, if the payment may still go. Returns whether it did.
    fn open(&mut self, record: impl FnOnce(&mut Transaction, &mut Policy, &mut Payment) -> Result<()>) -> Result<bool> {
        let (gate, Some(cleared)) = (&self.gate, &mut self.cleared) else { return Ok(false) };
        let is_opened;
        (self.payment, is_opened) = gate.write(|transaction, policies| {
            let mut payment = transaction.refresh(&self.payment)?;
            if payment.state != State::Reserved {
                return Ok((payment, false));
            }
            // The rehearsal took time, in which the gate may have been frozen or its policy swapped.
            let policy = gate.deciding(transaction, policies, None)?;
            let allowed = if policy.version() == cleared.policy_version || payment.anchor.is_some() {
                gate.check_may_execute(transaction, policy)
            } else {
                gate.recheck(transaction, policy, &mut payment).map(|again| *cleared = again)
            };
            match allowed {
                Ok(()) => record(transaction, policy, &mut payment)?,
                Err(Error::Refused { message: detail, .. }) if payment.state == State::Reserved => {
                    transaction.step(&mut payment, Event::Failed { detail, receipt: Receipt::default() })?;
                }
                Err(Error::Refused { .. }) => {}
                Err(fault) => return Err(fault),
            }
            let is_opened = payment.state.is_open();
            Ok((payment, is_opened))
        })?;
        Ok(is_opened)
    }

    /// Sends the same bytes again after an attempt that got no answer, while that cannot pay twice.
    async fn resend(&mut self) -> Result<Then> {
        let (gate, rail) = (self.gate.clone(), Arc::clone(&self.rail));
        let paced = rail.pace(self.deadline).await;
        let parcel = self.change(|transaction, payment| {
            let Some(attempts) = payment.attempts.clone() else { return Ok(None) };
            let hindrance = match rail.resend_seconds(&attempts.parcel) {
                None => Some("it was sent with other credentials than these".to_owned()),
                Some(seconds)
                    if attempts.first_at.plus_seconds(seconds) <= transaction.now()
                        || payment.steps.len() >= MOST_STEPS =>
                {
                    Some(format!(
                        "a resend could now pay twice. Check the wallet, then run `spendgate resolve {}`",
                        payment.id
                    ))
                }
                // For good: the ledger's time has stood still, so it no longer measures the window.
                Some(_) if transaction.check_clock().is_err() || payment.detail.ends_with(CLOCK_BEHIND) => {
                    Some(CLOCK_BEHIND.to_owned())
                }
                Some(_) if gate.frozen(transaction)?.is_some() => Some("the gate is frozen".to_owned()),
                Some(_) => paced.err(),
            };
            match hindrance {
                Some(hindrance) => doubt(
                    transaction,
                    payment,
                    format!("an attempt got no answer and is not sent again: {hindrance}"),
                    Receipt::default(),
                )
                .map(|()| None),
                None => transaction
                    .step(payment, Event::Sending { parcel: attempts.parcel.clone() })
                    .map(|()| Some(attempts.parcel)),
            }
        })?;
        match parcel {
            Some(parcel) => self.send(parcel).await,
            None => Ok(Then::Stop),
        }
    }

    /// Sends a parcel whose attempt is on disk, and records what came of it.
    async fn send(&mut self, parcel: Parcel) -> Result<Then> {
        let reply = self.rail.send(&parcel).await;
        let sole = self.payment.attempts.as_ref().is_some_and(|attempts| attempts.count == 1);
        self.setbacks += u32::from(!matches!(reply, Reply::Busy(_) | Reply::Throttled(_)));
        let is_final = matches!(reply, Reply::Refused(_));
        match reply {
            Reply::Taken { receipt, earlier } => self.change(|transaction, payment| {
                // If a power cut loses this, the payment is still `sending`, which is safe.
                transaction.defer_sync();
                transaction.step(payment, Event::Sent { receipt, sole: sole || earlier }).map(|()| Then::Continue)
            }),
            Reply::Refused(detail) if sole => self.change(|transaction, payment| {
                transaction.step(payment, Event::Failed { detail, receipt: Receipt::default() }).map(|()| Then::Stop)
            }),
            Reply::NotYet(detail) | Reply::Throttled(detail) if sole => {
                let unsent = Event::Unsent { detail: detail.clone() };
                if !self.change(|transaction, payment| transaction.step(payment, unsent).map(|()| true))? {
                    return Ok(Then::Stop);
                }
                self.rehearsed = Some(parcel);
                if self.back_off().await { Ok(Then::Continue) } else { self.give_up(detail) }
            }
            // A refusal says nothing of the attempts before it.
            Reply::Refused(detail)
            | Reply::NotYet(detail)
            | Reply::Throttled(detail)
            | Reply::Busy(detail)
            | Reply::Lost(detail) => {
                let detail = if sole { detail } else { format!("an earlier attempt may have paid, and then {detail}") };
                self.leave_unknown(detail, Receipt::default())?;
                Ok(if !is_final && self.back_off().await { Then::Continue } else { Then::Stop })
            }
        }
    }

    /// Looks at a payment that the rail took.
    async fn observe(&mut self) -> Result<Then> {
        let (finding, receipt) = self.rail.observe(&self.payment, self.deadline).await;
        let is_proof = self.payment.attempts.as_ref().is_some_and(|attempts| attempts.accounted_for);
        let event = match finding {
            Finding::Paid => self.payment.settled(receipt)?,
            Finding::Unpaid(detail) if is_proof => Event::Failed { detail, receipt },
            Finding::Unpaid(detail) => {
                return self.leave_unknown(format!("an earlier attempt got no answer, and then {detail}"), receipt);
            }
            Finding::Pending(_, again) if Instant::now() + again <= self.deadline => {
                self.gate.core().ledger.sync()?;
                self.payment.receipt.update(&receipt);
                sleep(again).await;
                return Ok(Then::Continue);
            }
            Finding::Pending(detail, _) | Finding::Unknowable(detail) => return self.leave_unknown(detail, receipt),
        };
        self.change(|transaction, payment| transaction.step(payment, event)).map(|()| Then::Stop)
    }
}
