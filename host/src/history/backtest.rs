//! What a candidate policy would have decided over a ledger's history.
//!
//! Spend evolves as it would have. A payment that the candidate allows counts unless it really
//! failed, lapsed or was rejected after being allowed. One that it holds counts only if a person
//! really approved it. Requests that were never made cannot be known.

mod fees;

use std::collections::HashMap;

use serde::Serialize;
use uuid::Uuid;

use super::windows::{Booking, Needs, Windows};
use crate::action::{Amount, Asset, Effect};
use crate::decision::{Decision, Verdict};
use crate::error::{Error, Result};
use crate::event::{Ending, Event, Inherited, Mode};
use crate::facts::{Facts, Question, TwinState};
use crate::json::Digest;
use crate::ledger::chain::{Entry, Verification};
use crate::module::{Fault, Policy};
use crate::payment::{Counted, Fee};
use crate::record::Record;
use crate::request::{Purpose, Request};
use crate::time::Time;

/// A request on which the candidate's verdict differs from the recorded one.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// The record of the request, or of its fee if that makes the difference.
    pub seq: u64,
    /// Its payment.
    pub id: Uuid,
    /// When it was made.
    pub at: Time,
    /// The recorded verdict.
    pub was: Verdict,
    /// The recorded reasons.
    pub was_reasons: Vec<String>,
    /// The candidate's verdict.
    pub now: Verdict,
    /// The candidate's reasons.
    pub now_reasons: Vec<String>,
    /// The money involved.
    pub effects: Vec<Effect>,
}

/// All the money of one asset that moves from one verdict to another.
#[derive(Clone, Debug, Serialize)]
pub struct Shift {
    /// The recorded verdict.
    pub was: Verdict,
    /// The candidate's.
    pub now: Verdict,
    /// The asset.
    pub asset: Asset,
    /// The sum, allowances left out.
    pub amount: Amount,
}

/// What a backtest came to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Backtest {
    /// How many requests were judged.
    pub decisions: u64,
    /// On how many the verdict differs.
    pub changed: u64,
    /// The money involved.
    pub shifts: Vec<Shift>,
}

struct Run<'a> {
    policy: &'a mut Policy,
    windows: Windows,
    /// The record being followed.
    seq: u64,
    /// Held and open payments, which their real records can still change.
    pending: HashMap<Uuid, Booking>,
    /// The fees of open payments, each with its agent.
    fees: HashMap<Uuid, (String, Fee)>,
    /// On the dry-run rail, a payment that can still be executed: since when, and whether the
    /// candidate counts it from then. Executing it restarts its window.
    executable: HashMap<Uuid, (Time, bool)>,
    /// The size at which `executable` next drops what no window reaches.
    sweep_at: usize,
    /// Decisions that only the candidate pays, and until when a retry would have been a replay.
    newly_paid: HashMap<Digest, Time>,
    result: Backtest,
    /// Set once the candidate asks for more than has been remembered.
    outgrown: bool,
}

/// Shows a visitor each entry of a log: [`Gate::walk`](crate::Gate::walk), or [`verify_file`](crate::verify_file).
pub type Walk<'a> = dyn FnMut(&mut dyn FnMut(&mut Verification, Entry) -> Result<()>) -> Result<Verification> + 'a;

/// Judges each recorded request with `policy`, and shows `report` each change, once and in order.
///
/// Memory grows with the longest window that the policy asks about, not with history. When it first
/// asks about a longer one, the log is walked again from the start.
pub fn backtest(
    policy: &mut Policy,
    walk: &mut Walk,
    mut report: impl FnMut(&Change) -> Result<()>,
) -> Result<Backtest> {
    let budgets: Vec<_> = policy.describe()?.budgets.iter().map(|budget| budget.question).collect();
    let (mut needs, mut reported) = (Needs::default().with(&budgets), None);
    loop {
        let windows = Windows::new(needs, policy.terms().duplicate_window_seconds);
        let (pending, fees, executable, sweep_at, newly_paid, result) = Default::default();
        let mut run =
            Run { policy, windows, seq: 0, pending, fees, executable, sweep_at, newly_paid, result, outgrown: false };
        let walked = walk(&mut |found, entry| {
            if let Some(flaw) = &found.flaw {
                return Err(Error::refused("log_unusable", format!("the log does not verify: {}", flaw.detail)));
            }
            let mode = found
                .keeper
                .ok_or_else(|| {
                    Error::Usage("a backtest reads spendgate's own records; import this log first".to_owned())
                })?
                .mode;
            match entry.record.map(|record| run.follow(record, mode)).transpose()?.flatten() {
                Some(change) if Some(change.seq) > reported => report(&change).map(|()| reported = Some(change.seq)),
                _ => Ok(()),
            }
        });
        if !run.outgrown {
            return walked.map(|_| run.result);
        }
        needs = run.windows.needs;
    }
}

impl Run<'_> {
    fn follow(&mut self, record: Record, mode: Mode) -> Result<Option<Change>> {
        let (Some(id), seq, at) = (record.id, record.seq, record.at) else { return Ok(None) };
        self.seq = seq;
        match record.event {
            Event::Proposed(recorded) => return self.propose(blank(id, seq, &recorded.request), at, *recorded, mode),
            Event::Rechecked(recorded) => self.recheck(blank(id, seq, &recorded.request), at, &recorded, mode)?,
            Event::Signed { transaction, costing } => return self.follow_signed(id, at, &transaction, costing),
            Event::Unaffordable { costing, .. } => return self.follow_unaffordable(id, at, *costing),
            Event::Charged { fee } => self.charge(id, Some(fee), Counted::Always),
            Event::Executed { .. } | Event::Anchored { .. } | Event::Resolved { paid: true, .. } => {
                self.end(id, at, |counted| if counted == Counted::Always { Counted::From(at) } else { counted })
            }
            Event::Lapsed {} | Event::Rejected { .. } => self.end(id, at, |counted| freed(counted, mode)),
            Event::Failed { .. } | Event::Resolved { .. } => self.end(id, at, |_| Counted::No),
            Event::Imported(old) if old.ending != Ending::Failed => {
                let (counted, epoch) = (Counted::From(old.made_at), String::new());
                let unended = (old.ending == Ending::Unknown).then_some((TwinState::Unknown, old.made_at));
                let Inherited { agent, effects, fingerprint, .. } = *old;
                self.book(Booking { id, seq, agent, epoch, effects, fingerprint, counted, unended }, at);
            }
            _ => {}
        }
        Ok(None)
    }

    fn propose(&mut self, mut booking: Booking, at: Time, recorded: Decision, mode: Mode) -> Result<Option<Change>> {
        // No policy would have lifted a freeze.
        let was_frozen = recorded.facts.is_none() && recorded.reasons == [crate::gate::FROZEN];
        let replays = |hash| self.newly_paid.get(&hash).is_some_and(|until| *until > at);
        if was_frozen || recorded.decision_hash.is_some_and(replays) {
            return Ok(None);
        }
        self.result.decisions += 1;
        let (now, now_reasons) = self.judge(&mut booking, &recorded, at)?;
        let (was, id, seq) = (recorded.verdict, booking.id, booking.seq);
        let change = (now != was).then(|| {
            let effects = if booking.effects.is_empty() { recorded.effects } else { booking.effects.clone() };
            Change { seq, id, at, was, was_reasons: recorded.reasons, now, now_reasons, effects }
        });
        match (was, now) {
            (Verdict::Allow, Verdict::Allow) => self.reserve(booking, at, mode),
            (Verdict::NeedsApproval, Verdict::NeedsApproval) => self.hold(booking, at),
            (_, Verdict::Allow) => {
                let is_stated = recorded.request.purpose.as_ref().is_some_and(Purpose::is_stated);
                let seconds = if is_stated { u64::MAX } else { self.policy.terms().duplicate_window_seconds };
                self.newly_paid.extend(recorded.decision_hash.map(|hash| (hash, at.plus_seconds(seconds))));
                self.book(Booking { counted: Counted::From(at), ..booking }, at);
            }
            _ => {}
        }
        if mode == Mode::DryRun && now != was && was != Verdict::Block {
            self.note_executable(id, at, false);
        }
        change.iter().for_each(|change| self.result.add(change));
        Ok(change)
    }

    /// Follows a payment that was really judged again on its way to execution.
    fn recheck(&mut self, mut booking: Booking, at: Time, recorded: &Decision, mode: Mode) -> Result<()> {
        let was_allowed = match (self.pending.remove(&booking.id), self.executable.get(&booking.id)) {
            (Some(pending), _) => {
                booking = pending;
                booking.unended.is_some_and(|(state, _)| state != TwinState::Held)
            }
            (None, Some(&(since, true))) => {
                self.judge(&mut booking, recorded, at)?;
                booking.counted = Counted::From(since);
                true
            }
            // Proposed before the longest window began, so it is judged as if it were new.
            (None, None) if mode == Mode::DryRun => false,
            (None, _) => return Ok(()),
        };
        self.windows.remove(&booking, at);
        (booking.counted, booking.unended) = (freed(booking.counted, mode), None);
        let verdict = if was_allowed { Verdict::Allow } else { self.judge(&mut booking, recorded, at)?.0 };
        let is_approved = verdict == Verdict::NeedsApproval && !recorded.approved_by.is_empty();
        if recorded.clears() && (verdict == Verdict::Allow || is_approved) {
            self.reserve(booking, at, mode);
        } else if recorded.verdict == Verdict::NeedsApproval && !recorded.clears() {
            self.hold(booking, at);
        } else {
            self.book(booking, at);
        }
        Ok(())
    }

    /// The candidate's verdict and reasons. The booking gets the effects that it reads.
    fn judge(&mut self, booking: &mut Booking, recorded: &Decision, now: Time) -> Result<(Verdict, Vec<String>)> {
        let checks = match self.policy.prepare(&recorded.request).outcome {
            Err(refusal) => refusal.checks,
            Ok(reading) => {
                self.check_remembered(&reading.questions)?;
                booking.fingerprint = reading.fingerprint;
                let answers =
                    reading.questions.iter().map(|question| self.windows.answer(question, &booking.agent, now));
                // Only the facts show that the process sending a twin had died.
                let really = recorded.facts.iter().flat_map(|facts| &facts.twins);
                let unknown =
                    really.filter(|twin| twin.state == TwinState::Unknown && self.pending.contains_key(&twin.id));
                let twins = unknown.cloned().chain(self.windows.twin(booking, now)).collect();
                let judged =
                    self.policy.judge(&recorded.request, &reading, &Facts { answers: answers.collect(), now, twins });
                booking.effects = reading.action.effects;
                judged.map_or_else(Fault::into_checks, |(checks, _)| checks)
            }
        };
        Ok(crate::decision::sum_up(&checks))
    }

    fn check_remembered(&mut self, questions: &[Question]) -> Result<()> {
        let needs = self.windows.needs.with(questions);
        if needs != self.windows.needs {
            (self.windows.needs, self.outgrown) = (needs, true);
            return Err(Error::Fault("the backtest starts again".to_owned()));
        }
        Ok(())
    }

    fn book(&mut self, booking: Booking, at: Time) {
        self.windows.add(&booking, at);
        if booking.unended.is_some() {
            self.pending.insert(booking.id, booking);
        }
    }

    fn hold(&mut self, booking: Booking, at: Time) {
        self.book(Booking { unended: Some((TwinState::Held, at)), ..booking }, at);
    }

    fn reserve(&mut self, booking: Booking, at: Time, mode: Mode) {
        if mode == Mode::Live {
            return self
                .book(Booking { counted: Counted::Always, unended: Some((TwinState::Reserved, at)), ..booking }, at);
        }
        self.note_executable(booking.id, at, true);
        self.book(Booking { counted: Counted::From(at), ..booking }, at);
    }

    fn note_executable(&mut self, id: Uuid, at: Time, is_counted: bool) {
        self.executable.insert(id, (at, is_counted));
        if self.executable.len() > self.sweep_at {
            let start = self.windows.start(at);
            self.executable.retain(|_, (since, _)| since.seconds() >= start);
            self.sweep_at = 2 * self.executable.len();
        }
    }

    fn end(&mut self, id: Uuid, at: Time, counted: impl FnOnce(Counted) -> Counted) {
        self.charge(id, None, Counted::From(at));
        if let Some(booking) = self.pending.remove(&id) {
            self.windows.remove(&booking, at);
            self.book(Booking { counted: counted(booking.counted), unended: None, ..booking }, at);
        }
    }
}

/// A payment that has not been read, and does not count.
fn blank(id: Uuid, seq: u64, request: &Request) -> Booking {
    let (agent, epoch) = (request.agent().to_owned(), request.epoch().to_owned());
    Booking { id, seq, agent, epoch, effects: Vec::new(), fingerprint: None, counted: Counted::No, unended: None }
}

/// How a payment counts once it will not be sent. A dry run's caller may have paid regardless.
fn freed(counted: Counted, mode: Mode) -> Counted {
    if mode == Mode::DryRun { counted } else { Counted::No }
}

impl Backtest {
    fn add(&mut self, Change { was, now, effects, .. }: &Change) {
        self.changed += 1;
        for Effect { asset, amount, .. } in effects.iter().filter(|effect| effect.spends()) {
            match self.shifts.iter_mut().find(|shift| (&shift.was, &shift.now, &shift.asset) == (was, now, asset)) {
                Some(shift) => shift.amount = shift.amount.saturating_add(*amount),
                None => self.shifts.push(Shift { was: *was, now: *now, asset: asset.clone(), amount: *amount }),
            }
        }
    }
}
