//! Reading for display: bounded, and on a snapshot that holds up no payment.

use uuid::Uuid;

use super::Transaction;
use super::store::{Find, NEVER, Page};
use crate::error::{Error, Result};
use crate::payment::State;
use crate::record::Envelope;
use crate::time::Time;

impl Transaction<'_> {
    /// The held payments among the next `limit` to lapse, each with its number of steps, and
    /// whether those were all that wait. No record is read.
    pub(crate) fn held(&self, limit: usize) -> Result<(Vec<(Uuid, usize)>, bool)> {
        let rows = self.rows(Find::Due(self.now().ms() + 1, NEVER - 1), limit, |_| true)?;
        let held = rows.iter().filter(|row| row.state == State::Held.name());
        Ok((held.map(|row| (row.id, row.steps.len() / size_of::<u64>())).collect(), rows.len() < limit))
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
