//! Spend and twins as they would have been, in memory, forgetting what no window reaches.

use std::collections::{BTreeMap, HashMap, VecDeque};

use uuid::Uuid;

use crate::action::Effect;
use crate::facts::{Answer, Question, Scope, Twin, TwinState};
use crate::json::Digest;
use crate::ledger::epoch_tag;
use crate::ledger::totals::{self, Sum};
use crate::payment::{Counted, Fee};
use crate::time::Time;

/// What a policy has been seen to ask, and so what must be remembered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Needs {
    window_seconds: u64,
    counterparties: bool,
}

impl Needs {
    pub(super) fn with(self, questions: &[Question]) -> Self {
        questions.iter().fold(self, |needs, question| Self {
            window_seconds: needs.window_seconds.max(question.window_seconds),
            counterparties: needs.counterparties || matches!(question.scope, Scope::Counterparty(_)),
        })
    }
}

/// A payment under the candidate.
pub(super) struct Booking {
    pub id: Uuid,
    /// The record that began it.
    pub seq: u64,
    pub agent: String,
    pub epoch: String,
    pub effects: Vec<Effect>,
    pub fingerprint: Option<Digest>,
    pub counted: Counted,
    /// Its state and since when, while it is a twin however old it gets.
    pub unended: Option<(TwinState, Time)>,
}

impl Booking {
    /// It is a twin of requests with no epoch, and of those with its own.
    fn twin_tags(&self) -> impl Iterator<Item = Tag> {
        self.fingerprint.into_iter().flat_map(|fingerprint| ["", &self.epoch].map(|epoch| twin_tag(fingerprint, epoch)))
    }
}

#[derive(Default)]
struct Series {
    /// Each second in which it grew, with its running sum before that second.
    seconds: VecDeque<(u64, Sum)>,
    settled: Sum,
    open: Sum,
}

impl Series {
    fn place(&self, second: u64) -> usize {
        self.seconds.partition_point(|(other, _)| *other < second)
    }

    fn sum_before(&self, place: usize) -> Sum {
        self.seconds.get(place).map_or(self.settled, |(_, before)| *before)
    }

    /// A change wraps when it is negative. It touches each later second, and usually there is none.
    fn change_at(&mut self, second: u64, change: Sum) {
        let place = self.place(second);
        if self.seconds.get(place).is_none_or(|(other, _)| *other != second) {
            self.seconds.insert(place, (second, self.sum_before(place)));
        }
        self.seconds.range_mut(place + 1..).for_each(|(_, before)| *before += change);
        self.settled += change;
        if self.sum_before(place) == self.sum_before(place + 1) {
            self.seconds.remove(place);
        }
    }
}

type Tag = [u8; 16];

pub(super) struct Windows {
    pub needs: Needs,
    duplicate_window_seconds: u64,
    series: BTreeMap<Vec<u8>, Series>,
    /// The latest paid twin by fingerprint, and by fingerprint and epoch.
    paid: HashMap<Tag, (Uuid, Time)>,
    /// Held and open twins by the same tags, oldest first.
    unended: BTreeMap<(Tag, u64), Twin>,
    /// Sweeping only when as much has been added as was left keeps its cost level.
    until_sweep: usize,
}

fn twin_tag(fingerprint: Digest, epoch: &str) -> Tag {
    epoch_tag(fingerprint, epoch).unwrap_or(fingerprint.first_half())
}

impl Windows {
    pub(super) fn new(needs: Needs, duplicate_window_seconds: u64) -> Self {
        let (series, paid, unended) = Default::default();
        Self { needs, duplicate_window_seconds, series, paid, unended, until_sweep: 0 }
    }

    /// The first second that any window still holds.
    pub(super) fn start(&self, now: Time) -> u64 {
        now.minus_seconds(self.needs.window_seconds).seconds()
    }

    fn count(&mut self, booking: &Booking, now: Time, signed: impl Fn(Sum) -> Sum) {
        if totals::second(booking.counted) < Some(self.start(now)) {
            return;
        }
        for (name, share) in totals::shares(&booking.agent, &booking.effects) {
            if self.needs.counterparties || !totals::is_counterpartys(&name) {
                self.change(name, booking.counted, signed(share));
            }
        }
    }

    fn change(&mut self, name: Vec<u8>, counted: Counted, change: Sum) {
        let series = self.series.entry(name).or_default();
        match counted {
            Counted::From(time) => series.change_at(time.seconds(), change),
            _ => series.open += change,
        }
    }

    /// Counts a payment's fee as `new`, in place of the `old` one of an open payment.
    pub(super) fn move_fee(&mut self, agent: &str, old: Option<Fee>, new: Fee) {
        for (name, _, share) in totals::fee_entries(agent, old) {
            self.change(name, Counted::Always, share.wrapping_neg());
        }
        for (name, _, share) in totals::fee_entries(agent, Some(new)) {
            self.change(name, new.counted, share);
        }
    }

    pub(super) fn add(&mut self, booking: &Booking, now: Time) {
        self.count(booking, now, |share| share);
        for tag in booking.twin_tags() {
            if let Some((state, since)) = booking.unended {
                let twin = Twin { id: booking.id, state, epoch: booking.epoch.clone(), since };
                self.unended.insert((tag, booking.seq), twin);
            } else if let Counted::From(time) = booking.counted
                && self.paid.get(&tag).is_none_or(|(_, latest)| *latest <= time)
            {
                self.paid.insert(tag, (booking.id, time));
            }
        }
        self.until_sweep = self.until_sweep.checked_sub(1).unwrap_or_else(|| self.sweep(now));
    }

    /// Takes a payment out, so that it can be added again as it now stands.
    pub(super) fn remove(&mut self, booking: &Booking, now: Time) {
        self.count(booking, now, Sum::wrapping_neg);
        booking.twin_tags().for_each(|tag| drop(self.unended.remove(&(tag, booking.seq))));
    }

    fn sweep(&mut self, now: Time) -> usize {
        let start = self.start(now);
        self.series.retain(|_, series| {
            series.seconds.drain(..series.place(start));
            !series.seconds.is_empty() || !series.open.is_zero()
        });
        self.paid.retain(|_, (_, at)| at.plus_seconds(self.duplicate_window_seconds) > now);
        (self.series.len() + self.paid.len()).max(1024)
    }

    pub(super) fn answer(&self, question: &Question, agent: &str, now: Time) -> Answer {
        let (name, start) = (totals::name_start(question, agent), totals::window_start(question, now));
        let (mut sum, mut oldest) = (Sum::ZERO, None);
        for (_, series) in self.series.range(name.clone()..).take_while(|(other, _)| other.starts_with(&name)) {
            sum += series.open;
            if let Some((second, before)) = series.seconds.get(series.place(start)) {
                sum += series.settled - before;
                oldest = oldest.into_iter().chain([*second]).min();
            }
        }
        totals::answer_from(question, sum, oldest)
    }

    /// A twin in the booking's epoch or, if it has none, in any.
    pub(super) fn twin(&self, own: &Booking, now: Time) -> Option<Twin> {
        let tag = twin_tag(own.fingerprint?, &own.epoch);
        let mut unended = self.unended.range((tag, 0)..=(tag, u64::MAX));
        let unended = unended.find(|((_, seq), twin)| twin.state != TwinState::Held || *seq < own.seq);
        unended.map(|(_, twin)| twin.clone()).or_else(|| {
            let (id, since) = *self.paid.get(&tag)?;
            let is_twin = id != own.id && since.plus_seconds(self.duplicate_window_seconds) > now;
            is_twin.then(|| Twin { id, state: TwinState::Settled, epoch: own.epoch.clone(), since })
        })
    }
}
