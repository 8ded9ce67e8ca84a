//! Reading and changing the ledger as one atomic step.

use uuid::Uuid;

use super::standing::Standing;
use super::store::{Find, NEVER, Row, Tag};
use super::totals::{Booked, Tally, Totals};
use super::{Head, Ledger};
use crate::error::{Error, Result};
use crate::event::{Event, Mode};
use crate::facts::{Answer, Question};
use crate::json::{self, Digest};
use crate::payment::{Counted, Payment, State};
use crate::record::Record;
use crate::time::Time;

/// Bounds the work that one request does for others. The rest stay counted a little longer.
const LAPSES_PER_TRANSACTION: usize = 256;
/// How far the clock may be behind the ledger while payments are still sent.
const CLOCK_LAG_SECONDS: u64 = 60;

/// Rolls back unless committed.
pub(crate) struct Transaction<'a> {
    pub(super) ledger: &'a Ledger,
    standing: Standing,
    tally: Tally,
    clock: Time,
    now: Time,
    /// The size of the records appended so far.
    written_bytes: usize,
    syncs: bool,

    open: bool,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(ledger: &'a Ledger, writes: bool) -> Result<Self> {
        ledger.store.begin(writes)?;
        let clock = (ledger.clock)();
        let (standing, tally) = Default::default();
        Ok(Self { ledger, standing, tally, clock, now: clock, written_bytes: 0, syncs: true, open: true })
    }

    pub(super) fn resume(&mut self, standing: Standing) {
        self.now = self.clock.max(standing.at);
        self.standing = standing;
    }

    /// Returns the head to sync and checkpoint, unless that is deferred.
    pub(super) fn commit(mut self) -> Result<Option<Head>> {
        if self.written_bytes > 0 {
            self.write_totals()?;
            let json = json::value(&self.standing).to_string();
            self.ledger.store.set_standing(&json, self.ledger.standing_seal(&json))?;
        }
        self.ledger.store.commit()?;
        self.open = false;
        Ok(self.syncs.then_some(self.standing.head))
    }

    /// Leaves this transaction for the next one to make durable. Only for a step on which no
    /// answer and no sending rests until then.
    pub(crate) fn defer_sync(&mut self) {
        self.syncs = false;
    }

    /// The ledger's time: the clock's, unless a record is later.
    pub(crate) fn now(&self) -> Time {
        self.now
    }

    pub(crate) fn written_bytes(&self) -> usize {
        self.written_bytes
    }

    pub(crate) fn mode(&self) -> Mode {
        self.ledger.mode
    }

    pub(crate) fn standing(&self) -> &Standing {
        &self.standing
    }

    /// Refuses to go on while the clock is so far behind that no time limit can be trusted.
    pub(crate) fn check_clock(&self) -> Result<()> {
        if self.clock.plus_seconds(CLOCK_LAG_SECONDS) >= self.now {
            return Ok(());
        }
        let message = format!(
            "the clock says {}, but the ledger has reached {}; nothing is sent until the clock is right",
            self.clock, self.now
        );
        Err(Error::refused("clock_behind", message))
    }

    /// Appends a record that changes no payment.
    pub(crate) fn note(&mut self, id: Option<Uuid>, event: Event) -> Result<()> {
        self.append(id, event, self.now).map(drop)
    }

    /// Appends the record that begins a payment.
    pub(crate) fn start(&mut self, id: Uuid, event: Event) -> Result<Payment> {
        let record = self.append(Some(id), event, self.now)?;
        let payment = Payment::begin(&record, self.mode()).ok_or_else(|| no_such_move(&record))?;
        self.save(&payment, None).map(|()| payment)
    }

    /// Appends a record that moves a payment, which must have been loaded in this transaction.
    pub(crate) fn step(&mut self, payment: &mut Payment, event: Event) -> Result<()> {
        let record = self.append(Some(payment.id), event, self.now)?;
        let before = self.saved(payment);
        if !payment.apply(&record, self.mode()) {
            return Err(no_such_move(&record));
        }
        self.save(payment, Some(before))
    }

    pub(super) fn append(&mut self, id: Option<Uuid>, event: Event, at: Time) -> Result<Record> {
        let head = self.standing.head;
        let mut record = Record { seq: head.count, at, id, event, hash: Digest::default() };
        let line = record.seal(head.hash, self.mode(), &self.ledger.key);
        self.adopt(&record, &line).map(|()| record)
    }

    /// Appends a record that is signed already.
    pub(super) fn adopt(&mut self, record: &Record, line: &str) -> Result<()> {
        self.ledger.store.append(record.seq, line)?;
        self.standing.apply(record);
        self.now = self.now.max(record.at);
        self.written_bytes += line.len();
        Ok(())
    }

    /// What the store holds for a payment that has not changed since it was loaded.
    pub(super) fn saved(&self, payment: &Payment) -> (Row, Booked) {
        (self.row(payment), (payment.counted, payment.fee))
    }

    pub(super) fn save(&mut self, payment: &Payment, before: Option<(Row, Booked)>) -> Result<()> {
        let ((old, was), new) = (before.unzip(), self.row(payment));
        let share = |row: &Row| self.ledger.sealer.share_of_pending(row);
        let sum = self.standing.pending;
        self.standing.pending = sum.wrapping_sub(old.as_ref().map(share).unwrap_or_default()).wrapping_add(share(&new));
        self.ledger.pending.borrow_mut().follow(&new, sum, self.standing.pending);
        self.tally.bookings.rebook(payment, was.unwrap_or((Counted::No, None)));
        if self.tally.bookings.is_large() {
            self.write_totals()?;
        }
        self.ledger.store.put_row(&new, old.as_ref())
    }

    pub(super) fn row(&self, payment: &Payment) -> Row {
        let twin_from_ms = match (payment.state, payment.counted) {
            // A twin for as long as it waits, but not among those whose outcome may be unknown.
            _ if payment.is_issued() => Some(NEVER - 1),
            (State::Held | State::Unknown, _) | (_, Counted::Always) => Some(NEVER),
            (_, Counted::From(time)) => Some(time.ms()),
            (_, Counted::No) => None,
        };
        let fingerprint = twin_from_ms.and(payment.fingerprint);
        let due_ms = match payment.state {
            state if state.is_open() => Some(NEVER),
            state if state.is_waiting() => payment.expires_at.map(Time::ms),
            _ => None,
        };
        Row {
            id: payment.id,
            first_step: payment.first_step(),
            steps: payment.steps.iter().flat_map(|seq| seq.to_be_bytes()).collect(),
            state: payment.state.name().to_owned(),
            key: payment.decision_hash.filter(|_| !payment.left_no_trace()).map(Digest::first_half),
            fingerprint: fingerprint.map(Digest::first_half),
            epoch: fingerprint.and_then(|fingerprint| epoch_tag(fingerprint, payment.epoch())),
            twin_from_ms,
            due_ms,
            seal: self.ledger.sealer.seal(&[b"payment", &payment.trail.0]),
        }
    }

    /// Rebuilds a payment from its records, which must give exactly this row.
    pub(super) fn load(&self, row: &Row) -> Result<Payment> {
        let mut records = row.steps.as_chunks().0.iter().map(|seq| self.ledger.record(u64::from_be_bytes(*seq)));
        let mut payment = records.next().transpose()?.and_then(|first| Payment::begin(&first, self.mode()));
        for record in records {
            let record = record?;
            payment.take_if(|payment| !payment.apply(&record, self.mode()));
        }
        payment.filter(|payment| self.row(payment) == *row).ok_or_else(|| altered(row.id))
    }

    pub(super) fn rows(&self, find: Find, limit: usize, keep: impl Fn(&Row) -> bool) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.ledger.store.find(find, &mut |row| {
            rows.extend(Some(row).filter(&keep));
            Ok(rows.len() < limit)
        })?;
        Ok(rows)
    }

    fn first(&self, find: Find) -> Result<Option<Payment>> {
        self.rows(find, 1, |_| true)?.first().map(|row| self.load(row)).transpose()
    }

    pub(crate) fn find_payment(&self, id: Uuid) -> Result<Option<Payment>> {
        self.first(Find::Id(id))
    }

    /// The payment with this id, lapsed first if it is overdue.
    pub(crate) fn payment(&mut self, id: Uuid) -> Result<Payment> {
        let payment = self.find_payment(id)?;
        self.current(payment.ok_or_else(|| Error::refused("unknown_payment", format!("there is no payment {id}")))?)
    }

    fn is_unchanged(&self, payment: &Payment) -> Result<bool> {
        Ok(self.rows(Find::Id(payment.id), 1, |_| true)? == [self.row(payment)])
    }

    /// A payment as last recorded, without reading its records again if nothing has happened to it.
    pub(crate) fn latest(&self, payment: &Payment) -> Result<Payment> {
        let changed = if self.is_unchanged(payment)? { None } else { self.find_payment(payment.id)? };
        Ok(changed.unwrap_or_else(|| payment.clone()))
    }

    /// Like [`Self::latest`], lapsed first if it is overdue.
    pub(crate) fn refresh(&mut self, payment: &Payment) -> Result<Payment> {
        if self.is_unchanged(payment)? { self.lapse_if_overdue(payment.clone()) } else { self.payment(payment.id) }
    }

    /// The latest payment with this decision hash that may have been paid or may yet be. A failure
    /// that was imported later must not hide it.
    pub(crate) fn payment_with_key(&mut self, hash: Digest) -> Result<Option<Payment>> {
        let mut payment = None;
        self.ledger.store.find(Find::Key(hash.first_half()), &mut |row| {
            payment = Some(self.load(&row)?).filter(|payment| payment.state != State::Failed);
            Ok(payment.is_none())
        })?;
        let payment = payment.map(|payment| self.current(payment));
        Ok(payment.transpose()?.filter(|payment| !payment.left_no_trace()))
    }

    /// How often a payment with this decision hash was sent and proven to have failed.
    pub(crate) fn failures(&self, hash: Digest) -> Result<usize> {
        let failed = self.rows(Find::Key(hash.first_half()), usize::MAX, |row| row.state == State::Failed.name());
        Ok(failed?.len())
    }

    /// Up to `limit` payments that are held, or reserved on a live rail, the next to lapse first.
    pub(crate) fn waiting(&self, limit: usize) -> Result<Vec<Payment>> {
        self.all(Find::Due(0, NEVER - 1), limit)
    }

    /// Up to `limit` open payments, oldest first.
    pub(crate) fn open(&self, limit: usize) -> Result<Vec<Payment>> {
        self.all(Find::Due(NEVER, NEVER), limit)
    }

    /// How many of the payments that can lapse or are open are in each of these states.
    pub(crate) fn count_pending<const N: usize>(&self, states: [State; N]) -> Result<[u64; N]> {
        let mut counts = [0; N];
        self.ledger.store.find(Find::Due(0, NEVER), &mut |row| {
            counts.iter_mut().zip(states).for_each(|(count, state)| *count += u64::from(row.state == state.name()));
            Ok(true)
        })?;
        Ok(counts)
    }

    fn all(&self, find: Find, limit: usize) -> Result<Vec<Payment>> {
        self.rows(find, limit, |_| true)?.iter().map(|row| self.load(row)).collect()
    }

    /// Readies a payment that was just loaded for a next step.
    fn current(&mut self, payment: Payment) -> Result<Payment> {
        if payment.state.is_waiting() || payment.state.is_open() {
            self.check_latest(&payment)?;
        }
        self.lapse_if_overdue(payment)
    }

    fn lapse_if_overdue(&mut self, mut payment: Payment) -> Result<Payment> {
        if payment.state.is_waiting() && payment.expires_at.is_some_and(|expiry| expiry <= self.now) {
            self.step(&mut payment, Event::Lapsed {})?;
        }
        Ok(payment)
    }

    pub(super) fn lapse_overdue(&mut self) -> Result<()> {
        let overdue = self.all(Find::Due(0, self.now.ms()), LAPSES_PER_TRANSACTION)?;
        overdue.into_iter().try_for_each(|payment| self.current(payment).map(drop))
    }

    pub(super) fn totals(&self) -> Totals<'a> {
        Totals { store: &*self.ledger.store, sealer: &self.ledger.sealer }
    }

    fn write_totals(&mut self) -> Result<()> {
        self.tally.write(&self.totals(), &mut self.standing.grand)
    }

    /// Answers the questions that `agent` asks, leaving out `own`, the payment being judged.
    pub(crate) fn answers(
        &mut self,
        questions: &[Question],
        agent: &str,
        own: Option<&Payment>,
    ) -> Result<Vec<Answer>> {
        let totals = self.totals();
        let answer = |question| self.tally.answer(&totals, (question, agent), own, self.now, &mut self.standing.grand);
        questions.iter().map(answer).collect()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.open {
            self.ledger.store.rollback();
        }
    }
}

pub(crate) fn epoch_tag(fingerprint: Digest, epoch: &str) -> Option<Tag> {
    (!epoch.is_empty()).then(|| Digest::of_parts(&[&fingerprint.0, epoch.as_bytes()]).first_half())
}

pub(super) fn altered(id: Uuid) -> Error {
    Error::Damaged(format!("payment {id} does not match its records"))
}

fn no_such_move(record: &Record) -> Error {
    Error::Fault(format!("record {} would make a move that its payment cannot make", record.seq))
}
