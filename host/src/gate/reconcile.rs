//! Following up open payments that no request is waiting for.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Gate;
use super::drive::{SHORTEST_WAIT, crashed};
use crate::error::Result;
use crate::payment::Payment;

/// For payments that were open at the start. It doubles with each round.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;
/// Until this age, an open payment is likely to end soon, or can still be resent.
const YOUNG_SECONDS: u64 = 15 * 60;
const OLD_PER_ROUND: usize = 5;
/// Most signatures are used at once, so each such span of waiting adds a round between two looks.
const SIGNATURE_SLOWS_SECONDS: u64 = 30;
const SIGNATURE_MOST_ROUNDS: u64 = 6;

impl Gate {
    /// Does the work that no request asks for, until it is dropped: it follows up open payments,
    /// with at most `pause` between rounds, and publishes the head on the settings' schedule.
    pub async fn attend(&self, pause: Duration) {
        tokio::join!(self.reconcile_for_ever(pause), self.anchor_on_schedule(pause));
    }

    async fn reconcile_for_ever(&self, pause: Duration) {
        let mut next = FIRST_PAUSE;
        for round in 0.. {
            // Each round is brief, so that a stuck payment holds up neither `resolve` nor an exit.
            let payments = self.reconcile_round(round).await;
            let payments = payments.inspect_err(|error| tracing::error!(%error, "open payments cannot be followed"));
            if !payments.unwrap_or_default().iter().any(|payment| payment.state.is_open() && !payment.is_issued()) {
                next = pause;
            }
            tokio::time::sleep(next).await;
            next = (next * 2).min(pause);
        }
    }

    /// Drives each open payment that no other process owns for up to `wait`, and returns all that
    /// were open as they now stand.
    pub async fn reconcile(&self, wait: Duration) -> Result<Vec<Payment>> {
        let open = self.core().ledger.read(|transaction| transaction.open(usize::MAX))?;
        let (followed, left) = open.into_iter().partition(Payment::can_be_followed);
        self.follow_all(followed, left, wait).await
    }

    /// Like [`Self::reconcile`] with the shortest wait, for a caller that counts its rounds from 0.
    /// After the first, a round looks at every young payment and at a few old ones in turn, so that
    /// stuck payments cannot use up the rail's rate limit.
    pub async fn reconcile_round(&self, round: usize) -> Result<Vec<Payment>> {
        let (open, now) =
            self.core().ledger.read(|transaction| Ok((transaction.open(usize::MAX)?, transaction.now())))?;
        let (open, mut left): (Vec<_>, Vec<_>) = open.into_iter().partition(Payment::can_be_followed);
        let rests = |payment: &Payment| {
            let age_seconds = now.seconds().saturating_sub(payment.since.seconds());
            let every = (1 + age_seconds / SIGNATURE_SLOWS_SECONDS).min(SIGNATURE_MOST_ROUNDS);
            payment.is_issued() && !(round as u64).is_multiple_of(every)
        };
        let (resting, open): (Vec<_>, Vec<_>) = open.into_iter().partition(rests);
        left.extend(resting);
        let is_due = |payment: &Payment| {
            round == 0
                || payment.is_issued()
                || payment.attempts.as_ref().is_some_and(|attempts| attempts.first_at.plus_seconds(YOUNG_SECONDS) > now)
        };
        let (mut followed, mut old): (Vec<_>, Vec<_>) = open.into_iter().partition(is_due);
        let turn = round.wrapping_mul(OLD_PER_ROUND).checked_rem(old.len()).unwrap_or(0);
        old.rotate_left(turn);
        left.extend(old.split_off(OLD_PER_ROUND.min(old.len())));
        followed.extend(old);
        self.follow_all(followed, left, SHORTEST_WAIT).await
    }

    async fn follow_all(
        &self,
        followed: Vec<Payment>,
        mut payments: Vec<Payment>,
        wait: Duration,
    ) -> Result<Vec<Payment>> {
        let (mut followed, mut tasks) = (followed.into_iter(), JoinSet::new());
        loop {
            for payment in followed.by_ref().take(AT_ONCE - tasks.len()) {
                let (gate, now) = (self.clone(), Instant::now());
                tasks.spawn(async move { gate.supervise(payment, None, now, now + wait.max(SHORTEST_WAIT)).await });
            }
            let Some(ended) = tasks.join_next().await else { break };
            payments.push(ended.map_err(crashed)??.payment);
        }
        payments.sort_by_key(Payment::first_step);
        Ok(payments)
    }
}
