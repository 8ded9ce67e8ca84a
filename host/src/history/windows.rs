//! Spend and twins as they would have been, in memory, forgetting what no window reaches.

use std::collections::{BTreeMap, HashMap, VecDeque};

use uuid::Uuid;

use crate::action::Effect;
use crate::facts::{Answer, Question, Scope, Twin, TwinState};
use crate::json::Digest;
use crate::ledger::totals::{self, Sum};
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

/// A payment that counts.
#[derive(Clone)]
pub(super) struct Booking {
    pub id: Uuid,
    pub agent: String,
    pub epoch: String,
    pub effects: Vec<Effect>,
    pub fingerprint: Option<Digest>,
}

#[derive(Default)]
struct Series {
    /// Each second in which it grew, with its running sum before that second.
    seconds: VecDeque<(u64, Sum)>,
    settled: Sum,
    open: Sum,
}

pub(super) struct Windows {
    pub needs: Needs,
    duplicate_window_seconds: u64,
    series: BTreeMap<Vec<u8>, Series>,
    /// The latest paid twin by fingerprint, and by fingerprint and epoch.
    twins: HashMap<[u8; 16], (Uuid, Time)>,
    /// Sweeping only when as much has been added as was left keeps its cost level.
    until_sweep: usize,
}

fn twin_tag(fingerprint: Digest, epoch: &str) -> [u8; 16] {
    Digest::of_parts(&[&fingerprint.0, epoch.as_bytes()]).first_half()
}

impl Windows {
    pub(super) fn new(needs: Needs, duplicate_window_seconds: u64) -> Self {
        Self { needs, duplicate_window_seconds, series: BTreeMap::new(), twins: HashMap::new(), until_sweep: 0 }
    }

    fn change(&mut self, booking: &Booking, change: impl Fn(&mut Series, Sum)) {
        for (name, share) in totals::shares(&booking.agent, &booking.effects) {
            if self.needs.counterparties || !totals::is_counterpartys(&name) {
                change(self.series.entry(name).or_default(), share);
            }
        }
    }

    /// Counts a payment in every window, until it is released.
    pub(super) fn reserve(&mut self, booking: &Booking) {
        self.change(booking, |series, share| series.open += share);
    }

    pub(super) fn release(&mut self, booking: &Booking) {
        self.change(booking, |series, share| series.open -= share);
    }

    /// Counts a payment from this time. One that comes out of order counts from the latest before it.
    pub(super) fn settle(&mut self, booking: &Booking, at: Time) {
        self.change(booking, |series, share| {
            if series.seconds.back().is_none_or(|(last, _)| *last < at.seconds()) {
                series.seconds.push_back((at.seconds(), series.settled));
            }
            series.settled += share;
        });
        for tag in booking
            .fingerprint
            .into_iter()
            .flat_map(|fingerprint| [twin_tag(fingerprint, ""), twin_tag(fingerprint, &booking.epoch)])
        {
            self.twins.insert(tag, (booking.id, at));
        }
        self.until_sweep = self.until_sweep.checked_sub(1).unwrap_or_else(|| self.sweep(at));
    }

    fn sweep(&mut self, now: Time) -> usize {
        let start = now.minus_seconds(self.needs.window_seconds).seconds();
        self.series.retain(|_, series| {
            series.seconds.drain(..series.seconds.partition_point(|(second, _)| *second < start));
            !series.seconds.is_empty() || !series.open.is_zero()
        });
        self.twins.retain(|_, (_, at)| at.plus_seconds(self.duplicate_window_seconds) > now);
        (self.series.len() + self.twins.len()).max(1024)
    }

    pub(super) fn answer(&self, question: &Question, agent: &str, now: Time) -> Answer {
        let (name, start) = (totals::name_start(question, agent), totals::window_start(question, now));
        let (mut sum, mut oldest) = (Sum::ZERO, None);
        for (_, series) in self.series.range(name.clone()..).take_while(|(other, _)| other.starts_with(&name)) {
            sum += series.open;
            if let Some((second, before)) =
                series.seconds.get(series.seconds.partition_point(|(second, _)| *second < start))
            {
                sum += series.settled - before;
                oldest = oldest.into_iter().chain([*second]).min();
            }
        }
        totals::answer_from(question, sum, oldest)
    }

    /// The latest paid twin in this epoch or, with none, in any.
    pub(super) fn twin(&self, fingerprint: Digest, epoch: &str, now: Time) -> Option<Twin> {
        let (id, since) = *self.twins.get(&twin_tag(fingerprint, epoch))?;
        (since.plus_seconds(self.duplicate_window_seconds) > now).then(|| Twin {
            id,
            state: TwinState::Settled,
            epoch: epoch.to_owned(),
            since,
        })
    }
}
