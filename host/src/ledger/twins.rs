//! Finding other payments with the same effects, without listing them all.

use super::Transaction;
use super::store::{Find, NEVER, Row};
use super::transaction::epoch_tag;
use crate::error::Result;
use crate::facts::{Twin, TwinState};
use crate::json::Digest;
use crate::payment::{Counted, Payment, State};

impl Transaction<'_> {
    /// The held payments with this fingerprint.
    pub(crate) fn held_twins(&self, fingerprint: Digest) -> Result<Vec<Payment>> {
        let held =
            self.rows(Find::Twins(fingerprint.first_half(), NEVER), usize::MAX, |row| row.state == State::Held.name());
        held?.iter().map(|row| self.load(row)).collect()
    }

    /// A twin of unknown outcome, and one in the same epoch or, with no epoch, in any.
    /// `own` is the payment being judged, if it is in the ledger already.
    pub(crate) fn twins(
        &self,
        fingerprint: Digest,
        epoch: &str,
        window_seconds: u64,
        own: Option<&Payment>,
    ) -> Result<Vec<Twin>> {
        let is = |row: &Row, state: State| row.state == state.name();
        let is_other = |row: &Row| {
            own.is_none_or(|own| row.id != own.id && !(is(row, State::Held) && row.first_step > own.first_step()))
        };
        // Whoever was sending it is gone, so nothing is about to settle it.
        let is_unknown = |row: &Row| {
            is(row, State::Unknown)
                || (is(row, State::Sending) || is(row, State::Sent)) && !self.ledger.owners.is_claimed(row.id)
        };
        let from_ms = self.now().minus_seconds(window_seconds).ms() + 1;
        let same_epoch = match epoch_tag(fingerprint, epoch) {
            Some(tag) => Find::TwinsInEpoch(tag, from_ms),
            None => Find::Twins(fingerprint.first_half(), from_ms),
        };
        let unknown =
            self.rows(Find::Twins(fingerprint.first_half(), NEVER), 1, |row| is_other(row) && is_unknown(row))?;
        let mut known = self.rows(same_epoch, 1, is_other)?;
        known.retain(|row| !unknown.contains(row));

        let twin = |row: &Row, unknown: bool| {
            let payment = self.load(row)?;
            let (state, since) = match (payment.state, payment.counted) {
                _ if unknown => (TwinState::Unknown, payment.since),
                (State::Held, _) => (TwinState::Held, payment.since),
                (State::Settled, Counted::From(time)) => (TwinState::Settled, time),
                (state, _) if state.is_open() => (TwinState::Open, payment.since),
                _ => (TwinState::Reserved, payment.since),
            };
            Ok(Twin { id: payment.id, state, epoch: payment.epoch().to_owned(), since })
        };
        unknown.iter().map(|row| twin(row, true)).chain(known.iter().map(|row| twin(row, false))).collect()
    }
}
