//! Finding what people should hear of in the records that have not been read yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::SHELF_SECONDS;
use super::budgets::{Budgets, Spenders};
use super::notice::Notice;
use crate::bundle::Bundle;
use crate::decision::{Decision, Verdict};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::gate::{Filter, Gate};
use crate::json::Digest;
use crate::payment::{Payment, State};
use crate::record::Record;
use crate::time::Time;

/// A payment that is open for this long with no word was left by a process that died.
const ABANDONED_SECONDS: u64 = 300;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Mark {
    seq: u64,
    at: Time,
    hash: Digest,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reader {
    /// The last record read.
    last: Option<Mark>,
    policy_version: Option<String>,
    /// Open payments, each with when people should hear of it, or None once they have.
    open: BTreeMap<Uuid, Option<Time>>,
    budgets: Budgets,
}

/// The first record that a filter lets through.
fn first(gate: &Gate, filter: &Filter) -> Result<Option<Record>> {
    let mut found = None;
    gate.lines(filter, |_, line| {
        found = Record::parse(line).ok();
        Ok(found.is_none())
    })?;
    Ok(found)
}

fn record(gate: &Gate, seq: u64) -> Result<Option<Record>> {
    first(gate, &Filter { after: seq.checked_sub(1), before: Some(seq + 1), ..Filter::default() })
}

/// The last record from before a time. Records are in the order of their times.
fn last_before(gate: &Gate, time: Time) -> Result<Option<Mark>> {
    let head = first(gate, &Filter { newest_first: true, ..Filter::default() })?;
    let (mut range, mut last) = (0..head.map_or(0, |head| head.seq + 1), None);
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match record(gate, middle)?.filter(|record| record.at < time) {
            Some(Record { seq, at, hash, .. }) => (range.start, last) = (middle + 1, Some(Mark { seq, at, hash })),
            None => range.end = middle,
        }
    }
    Ok(last)
}

impl Reader {
    /// Starts from when `config.toml` was last saved, which is no earlier than the webhook was set.
    pub(super) fn since_configured(gate: &Gate) -> Result<Self> {
        let path = gate.settings().home.file("config.toml");
        let saved = path.metadata().and_then(|file| file.modified()).map_err(Error::at(&path))?;
        let now = (gate.settings().clock)();
        let last = last_before(gate, jiff::Timestamp::try_from(saved).map_or(now, Time::from).min(now))?;
        let before = Some(last.map_or(0, |last| last.seq + 1));
        let decided = first(
            gate,
            &Filter { event: Some("proposed".to_owned()), before, newest_first: true, ..Filter::default() },
        )?;
        let policy_version = decided.and_then(|record| Some(record.event.decision()?.policy_version.clone()));
        Ok(Self { last, policy_version, ..Self::default() })
    }

    /// Reads to the ledger's end. A survey also measures the budgets that were nearly used.
    pub(super) fn read(&mut self, gate: &Gate, now: Time, surveys: bool, tell: &mut dyn FnMut(Notice)) -> Result<()> {
        if let Some(last) = self.last
            && record(gate, last.seq)?.is_none_or(|record| record.hash != last.hash)
        {
            // The ledger was rebuilt, and its records have other places.
            self.last = last_before(gate, Time::from_ms(last.at.ms() + 1))?;
        }
        // A gate that writes faster than this reads must not keep it from ever sending.
        let head =
            first(gate, &Filter { after: self.last.map(|last| last.seq), newest_first: true, ..Filter::default() })?;
        let unread = Filter {
            after: self.last.map(|last| last.seq),
            before: Some(head.map_or(0, |head| head.seq + 1)),
            ..Filter::default()
        };
        let mut spenders = Spenders::new();
        gate.lines(&unread, |_, line| {
            // Damage is for `verify` to report.
            let Ok(record) = Record::parse(line) else { return Ok(true) };
            self.last = Some(Mark { seq: record.seq, at: record.at, hash: record.hash });
            self.track_open(&record);
            if record.at.plus_seconds(SHELF_SECONDS) > now {
                Notice::of_gate(&record).into_iter().for_each(&mut *tell);
                if let Some(decision) = record.event.decision() {
                    self.read_decision(gate, &record, decision, now, &mut spenders, tell)?;
                }
            }
            Ok(true)
        })?;
        for (id, due) in self.open.iter_mut().filter(|(_, due)| due.is_some_and(|due| due <= now)) {
            let payment = gate.payment(*id)?.filter(|payment| payment.state.is_open());
            // A signature that was handed out rightly waits to be used.
            *due = payment.as_ref().is_some_and(Payment::is_issued).then(|| now.plus_seconds(ABANDONED_SECONDS));
            payment.iter().filter(|_| due.is_none()).map(Notice::unknown).for_each(&mut *tell);
        }
        let cause = self.last.map(|last| last.hash).unwrap_or_default();
        self.budgets.measure(gate, &spenders, cause, now, surveys, tell)
    }

    /// A doubt that has ended by the time it is read is never told.
    fn track_open(&mut self, record: &Record) {
        let Some(id) = record.id else { return };
        let due = match record.event {
            Event::Sending { .. } | Event::Signed { .. } => record.at.plus_seconds(ABANDONED_SECONDS),
            Event::Unknown { .. } => Time::default(),
            Event::Unsent { .. }
            | Event::Executed { .. }
            | Event::Anchored { .. }
            | Event::Failed { .. }
            | Event::Resolved { .. } => {
                self.open.remove(&id);
                return;
            }
            _ => return,
        };
        self.open.entry(id).and_modify(|known| *known = Some(due).min(*known)).or_insert(Some(due));
    }

    fn read_decision(
        &mut self,
        gate: &Gate,
        record: &Record,
        decision: &Decision,
        now: Time,
        spenders: &mut Spenders,
        tell: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        // A signed bundle has a record of its own. An edit of a plain policy shows only in decisions.
        let version = &decision.policy_version;
        if matches!(record.event, Event::Proposed(_))
            && self.policy_version.replace(version.clone()).is_some_and(|earlier| earlier != *version)
            && Bundle::version_in(version) == 0
        {
            tell(Notice::policy_changed(record, version));
        }
        if decision.clears() {
            // Its fee may count against the native coin.
            let tokens = decision.effects.iter().map(|effect| effect.asset.token).chain([None]);
            spenders.entry(decision.request.agent().to_owned()).or_default().extend(tokens);
        } else if let (Verdict::NeedsApproval, Some(id)) = (decision.verdict, record.id)
            && let Some(payment) = gate.payment(id)?
            && matches!(payment.state, State::Held | State::Lapsed)
            && payment.decided_in == record.hash
        {
            tell(Notice::held(record, &payment, decision, now));
        }
        Ok(())
    }
}
