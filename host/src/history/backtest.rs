//! What a candidate policy would have decided over a ledger's history.
//!
//! Spend evolves as it would have. A payment that the candidate allows counts unless it really
//! failed, lapsed or was rejected after being allowed. One that it holds counts only if a person
//! really approved it. Requests that were never made cannot be known.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use uuid::Uuid;

use super::windows::{Booking, Needs, Windows};
use crate::action::{Amount, Asset, Effect};
use crate::decision::{Decision, Verdict};
use crate::error::{Error, Result};
use crate::event::{Ending, Event, Mode};
use crate::facts::{Facts, TwinState};
use crate::json::Digest;
use crate::ledger::chain::{Entry, Verification};
use crate::module::{Fault, Policy};
use crate::record::Record;
use crate::time::Time;

/// A request on which the candidate's verdict differs from the recorded one.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    /// The record of the request.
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

/// Where a payment stands under the candidate, while its real records can still change that.
enum Pending {
    Held,
    Reserved(Booking),
}

struct Run<'a> {
    policy: &'a mut Policy,
    windows: Windows,
    pending: HashMap<Uuid, Pending>,
    /// Decisions that only the candidate pays. Their real retries would have been replays.
    newly_paid: HashSet<Digest>,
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
        let (pending, newly_paid, result) = Default::default();
        let mut run = Run { policy, windows, pending, newly_paid, result, outgrown: false };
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
        let (Some(id), at) = (record.id, record.at) else { return Ok(None) };
        match record.event {
            Event::Proposed(recorded) => return self.propose(id, record.seq, at, *recorded, mode),
            Event::Rechecked(recorded) if recorded.clears() && matches!(self.pending.get(&id), Some(Pending::Held)) => {
                let (verdict, _, booking) = self.judge(id, &recorded, at)?;
                if verdict == Verdict::Allow || verdict == Verdict::NeedsApproval && !recorded.approved_by.is_empty() {
                    self.pay(booking, at, mode == Mode::Live);
                }
            }
            Event::Rechecked(recorded) if recorded.verdict == Verdict::Block => self.end(id, None),
            Event::Executed { .. } | Event::Resolved { paid: true, .. } => self.end(id, Some(at)),
            Event::Failed { .. } | Event::Lapsed {} | Event::Rejected { .. } | Event::Resolved { .. } => {
                self.end(id, None)
            }
            Event::Imported(old) if old.ending != Ending::Failed => {
                let booking = Booking {
                    id,
                    agent: old.agent,
                    epoch: String::new(),
                    effects: old.effects,
                    fingerprint: old.fingerprint,
                };
                self.windows.settle(&booking, old.made_at);
            }
            _ => {}
        }
        Ok(None)
    }

    fn propose(&mut self, id: Uuid, seq: u64, at: Time, recorded: Decision, mode: Mode) -> Result<Option<Change>> {
        // No policy would have lifted a freeze.
        let was_frozen = recorded.reasons.iter().any(|reason| reason == crate::gate::FROZEN);
        if was_frozen || recorded.decision_hash.is_some_and(|hash| self.newly_paid.contains(&hash)) {
            return Ok(None);
        }
        self.result.decisions += 1;
        let (now, now_reasons, booking) = self.judge(id, &recorded, at)?;
        let was = recorded.verdict;
        let change = (now != was).then(|| {
            let effects = if booking.effects.is_empty() { recorded.effects } else { booking.effects.clone() };
            Change { seq, id, at, was, was_reasons: recorded.reasons, now, now_reasons, effects }
        });
        match (was, now) {
            (Verdict::Allow, Verdict::Allow) => self.pay(booking, at, mode == Mode::Live),
            (_, Verdict::Allow) => {
                self.newly_paid.extend(recorded.decision_hash);
                self.pay(booking, at, false);
            }
            (Verdict::NeedsApproval, Verdict::NeedsApproval) => drop(self.pending.insert(id, Pending::Held)),
            _ => {}
        }
        change.iter().for_each(|change| self.result.add(change));
        Ok(change)
    }

    fn judge(&mut self, id: Uuid, recorded: &Decision, now: Time) -> Result<(Verdict, Vec<String>, Booking)> {
        let request = &recorded.request;
        let (agent, epoch) = (request.agent().to_owned(), request.epoch().to_owned());
        let mut booking = Booking { id, agent, epoch, effects: Vec::new(), fingerprint: None };
        let checks = match self.policy.prepare(request).outcome {
            Err(refusal) => refusal.checks,
            Ok(reading) => {
                let needs = self.windows.needs.with(&reading.questions);
                if needs != self.windows.needs {
                    (self.windows.needs, self.outgrown) = (needs, true);
                    return Err(Error::Fault("the backtest starts again".to_owned()));
                }
                let answers = reading
                    .questions
                    .iter()
                    .map(|question| self.windows.answer(question, &booking.agent, now))
                    .collect();
                let really = recorded.facts.iter().flat_map(|facts| &facts.twins);
                let unended =
                    really.filter(|twin| twin.state == TwinState::Unknown || self.pending.contains_key(&twin.id));
                let paid =
                    reading.fingerprint.and_then(|fingerprint| self.windows.twin(fingerprint, &booking.epoch, now));
                let facts = Facts { answers, now, twins: unended.cloned().chain(paid).collect() };
                let judged = self.policy.judge(request, &reading, &facts);
                (booking.effects, booking.fingerprint) = (reading.action.effects, reading.fingerprint);
                judged.map_or_else(Fault::into_checks, |(checks, _)| checks)
            }
        };
        let (verdict, reasons) = crate::decision::sum_up(&checks);
        Ok((verdict, reasons, booking))
    }

    /// `may_fail` says that later records tell how the payment ended.
    fn pay(&mut self, booking: Booking, at: Time, may_fail: bool) {
        if may_fail {
            self.windows.reserve(&booking);
            self.pending.insert(booking.id, Pending::Reserved(booking));
        } else {
            self.pending.remove(&booking.id);
            self.windows.settle(&booking, at);
        }
    }

    fn end(&mut self, id: Uuid, paid_at: Option<Time>) {
        if let Some(Pending::Reserved(booking)) = self.pending.remove(&id) {
            self.windows.release(&booking);
            paid_at.into_iter().for_each(|at| self.windows.settle(&booking, at));
        }
    }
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
