//! Reading for display: bounded, and on a snapshot that holds up no payment.

use uuid::Uuid;

use super::Transaction;
use super::store::{Find, NEVER, Page, Row, Tag};
use crate::error::{Error, Result};
use crate::payment::State;
use crate::record::Envelope;
use crate::time::Time;

/// What is known of a waiting or open payment without reading its records.
pub(crate) struct Glimpse {
    pub id: Uuid,
    pub first_step: u64,
    pub steps: usize,
    /// Shared with its twins.
    pub fingerprint: Option<Tag>,
}

impl From<&Row> for Glimpse {
    fn from(row: &Row) -> Self {
        let Row { id, first_step, fingerprint, .. } = *row;
        Self { id, first_step, steps: row.steps.len() / size_of::<u64>(), fingerprint }
    }
}

impl Transaction<'_> {
    /// Up to `limit` held payments, the next to lapse first.
    pub(crate) fn held(&self, limit: usize) -> Result<Vec<Glimpse>> {
        let rows = self.rows(Find::Due(self.now().ms() + 1, NEVER - 1), limit, |row| row.state == State::Held.name());
        Ok(rows?.iter().map(Glimpse::from).collect())
    }

    /// The open payments of unknown outcome, and those on their way, each oldest first. A signature
    /// that waits to be used is neither.
    pub(crate) fn unknown_and_under_way(&self) -> Result<[Vec<Glimpse>; 2]> {
        let rows = self.rows(Find::Due(NEVER, NEVER), usize::MAX, |row| row.twin_from_ms != Some(NEVER - 1))?;
        let parts: (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.state == State::Unknown.name());
        Ok([parts.0, parts.1].map(|rows| rows.into_iter().map(Glimpse::from).collect()))
    }

    /// Whether a payment has run out of time without the ledger saying so yet.
    pub(crate) fn has_overdue(&self) -> Result<bool> {
        Ok(!self.rows(Find::Due(0, self.now().ms()), 1, |_| true)?.is_empty())
    }

    /// Lines of the log as stored. Nothing in them is checked.
    pub(crate) fn page(&self, page: &Page) -> Result<Vec<(u64, String)>> {
        self.ledger.store.lines(page)
    }

    /// One line of the log as stored.
    pub(crate) fn stored_line(&self, seq: u64) -> Result<String> {
        self.ledger.store.line(seq)?.ok_or_else(|| Error::Damaged(format!("record {seq} is missing")))
    }

    /// How many records were written by this time. The ledger's time never runs backwards.
    pub(crate) fn records_by(&self, time: Time) -> Result<u64> {
        let (mut low, mut high) = (0, self.standing().head.count);
        while low < high {
            let middle = low.midpoint(high);
            let line = self.stored_line(middle)?;
            if serde_json::from_str::<Envelope>(&line).is_ok_and(|envelope| envelope.at > time) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(low)
    }
}
