//! Checking a whole ledger: its log, its checkpoint, and that its state follows from its records.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, RandomState};

use uuid::Uuid;

use super::chain::{self, Entry, Flaw, PAGE_LINES, Verification};
use super::standing::Standing;
use super::store::{Find, Page, Row, Store};
use super::totals::{self, Sum};
use super::transaction::altered;
use super::{Ledger, Transaction};
use crate::error::{Error, Result};
use crate::files;
use crate::payment::Payment;
use crate::record::Record;

/// How the damage that another replica found is introduced.
pub(super) const ALARM: &str = "a replica found that";

/// Pages of every line in a store.
fn pages(store: &dyn Store) -> impl FnMut() -> Result<Vec<String>> {
    let mut next = 0;
    move || {
        let page = store.lines(&Page { seqs: next..u64::MAX, limit: PAGE_LINES, ..Page::default() })?;
        next = page.last().map_or(next, |(seq, _)| seq + 1);
        Ok(page.into_iter().map(|(_, line)| line).collect())
    }
}

/// The state that the records so far imply.
struct Expected<'a> {
    transaction: &'a Transaction<'a>,
    standing: Standing,
    /// Payments whose row names records that are still to come.
    unfinished: HashMap<Uuid, (Payment, Row)>,
    payments: u64,
    /// Each amount booked, times a random weight for its series and second. Equal sums mean
    /// equal totals, and no table of them has to be held.
    weighted: Sum,
    weights: RandomState,
}

impl Expected<'_> {
    fn weigh(&self, series: &[u8], second: u64, amount: Sum) -> Sum {
        amount.wrapping_mul(Sum::from(self.weights.hash_one((series, second))))
    }

    fn follow(&mut self, record: &Record) -> Result<()> {
        let mode = self.transaction.mode();
        self.standing.apply(record);
        let Some(id) = record.id.filter(|_| !record.event.changes_nothing()) else { return Ok(()) };
        let (payment, row) = match self.unfinished.remove(&id) {
            Some((mut payment, row)) => payment.apply(record, mode).then_some((payment, row)),
            None => Payment::begin(record, mode).zip(self.transaction.rows(Find::Id(id), 1, |_| true)?.pop()),
        }
        .ok_or_else(|| altered(id))?;
        if payment.steps.len() * size_of::<u64>() < row.steps.len() {
            self.unfinished.insert(id, (payment, row));
            return Ok(());
        }
        if self.transaction.row(&payment) != row {
            return Err(altered(id));
        }
        self.payments += 1;
        self.standing.pending =
            self.standing.pending.wrapping_add(self.transaction.ledger.sealer.share_of_pending(&row));
        for (series, second, share) in totals::entries(&payment) {
            self.weighted = self.weighted.wrapping_add(self.weigh(&series, second, share));
            totals::add_to_grand(&mut self.standing.grand, &series, share);
        }
        Ok(())
    }

    fn compare(&self, ledger: &Ledger) -> Result<()> {
        if let Some(id) = self.unfinished.keys().min() {
            return Err(altered(*id));
        }
        if self.payments != ledger.store.count_rows()? {
            return Err(Error::Damaged("it lists a payment that has no records".to_owned()));
        }
        let mut stored = ledger.load_standing()?;
        ledger.database.iter().try_for_each(|database| database.verify())?;
        ledger.check_shared_files(&stored)?;
        stored.shared = None;
        if self.standing != stored {
            return Err(Error::Damaged("its summary does not match its records".to_owned()));
        }
        let (mut weighted, mut last) = (Sum::ZERO, (Vec::new(), Sum::ZERO));
        ledger.store.totals_from(&[], 0, &mut |total| {
            let sum = self.transaction.totals().sum(&total)?;
            let before = if last.0 == total.series { last.1 } else { Sum::ZERO };
            weighted = weighted.wrapping_add(self.weigh(&total.series, total.second, sum.wrapping_sub(before)));
            last = (total.series, sum);
            Ok(true)
        })?;
        if weighted == self.weighted { Ok(()) } else { Err(totals::edited()) }
    }
}

/// Turns damage into a flaw, and lets any other failure through.
fn flaw_from(result: Result<()>, reason: &'static str, seq: Option<u64>) -> Result<Option<Flaw>> {
    match result {
        Err(Error::Damaged(detail)) => Ok(Some(Flaw { seq, reason, detail })),
        other => other.map(|()| None),
    }
}

impl Ledger {
    /// Checks everything, on one snapshot. Damage stops the gate until the ledger verifies again
    /// or is recovered.
    pub(crate) fn verify(
        &mut self,
        mut visit: impl FnMut(&mut Verification, Entry) -> Result<()>,
    ) -> Result<Verification> {
        let checkpoint = match self.checkpoint.read(self.key.public()) {
            // The wrong key or rail was named, which is no damage and must not stop the gate.
            Err(error @ Error::Config(_)) => return Err(error),
            read => read,
        };
        let mut found = Verification::default();
        let check = || -> Result<()> {
            let transaction = Transaction::begin(self, false)?;
            let (standing, unfinished, weights) = Default::default();
            let mut expected =
                Expected { transaction: &transaction, standing, unfinished, payments: 0, weighted: Sum::ZERO, weights };
            // A bad record explains bad state, so a flaw in the log or its end is reported first.
            let mut in_state = None;
            found = chain::walk(pages(&*self.store), Some(self.key.public()), |found, entry| {
                if let Some(record) = entry.record.as_ref().filter(|_| found.flaw.is_none() && in_state.is_none()) {
                    in_state = flaw_from(expected.follow(record), "state_mismatch", Some(record.seq))?;
                }
                visit(found, entry)
            })?;
            if found.flaw.is_none() {
                let ends_right = checkpoint.and_then(|checkpoint| self.check_head(found.head, checkpoint));
                found.flaw = flaw_from(ends_right, "checkpoint_mismatch", None)?.or(in_state);
            }
            if found.flaw.is_none() {
                found.flaw = flaw_from(expected.compare(self), "state_mismatch", None)?;
            }
            Ok(())
        };
        let unreadable = flaw_from(check(), "unreadable", None)?;
        found.flaw = found.flaw.or(unreadable);
        match &found.flaw {
            Some(flaw) => self.mark_damaged(&flaw.detail)?,
            None => {
                drop(fs::remove_file(&self.damage_note));
                // Only the replica that raised an alarm can tell that its cause is gone.
                if let Ok(own) = fs::read_to_string(self.alarm_note()) {
                    if self.store.alarm()? == Some(own) {
                        self.store.set_alarm(None)?;
                    }
                    drop(fs::remove_file(self.alarm_note()));
                }
                found.flaw =
                    self.store.alarm()?.map(|detail| Flaw { seq: None, reason: "checkpoint_mismatch", detail });
            }
        }
        Ok(found)
    }

    /// Checks the log alone, on one snapshot.
    pub(crate) fn walk(&mut self, visit: impl FnMut(&mut Verification, Entry) -> Result<()>) -> Result<Verification> {
        self.read(|transaction| {
            chain::walk(pages(&*transaction.ledger.store), Some(transaction.ledger.key.public()), visit)
        })
    }

    /// Stops the gate over damage that was found away from a payment's own path.
    pub(crate) fn mark_damaged(&self, detail: &str) -> Result<()> {
        // The damage may be that there is no table to raise it in.
        drop(self.raise_alarm(detail));
        files::replace(&self.damage_note, detail)
    }

    /// Stops the other replicas too.
    pub(super) fn raise_alarm(&self, detail: &str) -> Result<()> {
        if self.database.is_none() || self.store.alarm()?.is_some() {
            return Ok(());
        }
        let alarm = format!("{ALARM} {detail}");
        files::replace(&self.alarm_note(), &alarm)?;
        self.store.set_alarm(Some(&alarm))
    }

    /// Holds the last alarm that this home raised.
    pub(super) fn alarm_note(&self) -> std::path::PathBuf {
        self.damage_note.with_extension("alarm")
    }
}
