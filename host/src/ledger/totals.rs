//! Spend over any window in a few look-ups, however many payments the window holds.
//!
//! A *series* is one scope's spend in one asset on one chain, or its number of payments. For each
//! second in which a series changed, a row holds its running sum. What lies in a window is the
//! last sum less the sum before the window. Reserved and open payments are booked at a second
//! that never comes, so that every window holds them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Included, Unbounded};

use alloy_primitives::aliases::U512;
use alloy_primitives::{Address, U256, hex};

use super::Sealer;
use super::store::{NEVER, Store, Total};
use crate::action::Amount;
use crate::error::{Error, Result};
use crate::facts::{Answer, Measure, Question, Scope};
use crate::json::Digest;
use crate::payment::{Counted, Fee, Payment};
use crate::time::Time;

/// Wide enough that no sum of amounts overflows. A change is a sum too, and wraps when negative.
pub(crate) type Sum = U512;

/// The sum of each of everyone's series over all time and chains, by the hex of their prefix.
pub(crate) type GrandTotals = BTreeMap<String, Sum>;

const EVERYONE: u8 = 0;
const AGENT: u8 = 1;
const COUNTERPARTY: u8 = 2;
const CHAIN_BYTES: usize = 8;

/// The start of the name of each series with this scope and measure. Only the chain follows.
fn prefix(scope: Scope, agent: &str, measure: Measure) -> Vec<u8> {
    let (tag, address) = match measure {
        Measure::Spend { token: None, .. } => (0, None),
        Measure::Spend { token, .. } => (1, token),
        Measure::Count => (2, None),
    };
    let mut name = match scope {
        Scope::Everyone => vec![EVERYONE],
        Scope::Agent => [&[AGENT][..], &Digest::of(agent).first_half()].concat(),
        Scope::Counterparty(counterparty) => [&[COUNTERPARTY], counterparty.as_slice()].concat(),
    };
    name.push(tag);
    name.extend(address.iter().flat_map(|address: &Address| address.0.0));
    name
}

fn series(scope: Scope, agent: &str, measure: Measure, chain_id: u64) -> Vec<u8> {
    let mut name = prefix(scope, agent, measure);
    name.extend(chain_id.to_be_bytes());
    name
}

/// How the name of each series starts that an answer to this question, asked by `agent`, adds up.
pub(crate) fn name_start(question: &Question, agent: &str) -> Vec<u8> {
    let mut start = prefix(question.scope, agent, question.measure);
    if let Measure::Spend { chain_id: Some(chain_id), .. } = question.measure {
        start.extend(chain_id.to_be_bytes());
    }
    start
}

pub(crate) fn is_counterpartys(series: &[u8]) -> bool {
    series.first() == Some(&COUNTERPARTY)
}

/// What a payment with these effects adds to each series.
pub(crate) fn shares(agent: &str, effects: &[crate::Effect]) -> BTreeMap<Vec<u8>, Sum> {
    let series = |scope, measure, chain_id| series(scope, agent, measure, chain_id);
    let mut shares = BTreeMap::new();
    for scope in [Scope::Everyone, Scope::Agent] {
        shares.insert(series(scope, Measure::Count, 0), Sum::ONE);
    }
    for effect in effects {
        let payee = Scope::Counterparty(effect.counterparty);
        shares.insert(series(payee, Measure::Count, 0), Sum::ONE);
        let spend = Measure::Spend { token: effect.asset.token, chain_id: None };
        for scope in [Scope::Everyone, Scope::Agent, payee].into_iter().filter(|_| effect.spends()) {
            *shares.entry(series(scope, spend, effect.chain_id)).or_default() += Sum::from(effect.amount.0);
        }
    }
    shares
}

/// How a payment and its fee are counted.
pub(super) type Booked = (Counted, Option<Fee>);

/// A fee is spend of the chain's coin, by everyone and by the agent.
pub(crate) fn fee_entries(agent: &str, fee: Option<Fee>) -> impl Iterator<Item = (Vec<u8>, u64, Sum)> {
    let coin = Measure::Spend { token: None, chain_id: None };
    [Scope::Everyone, Scope::Agent].into_iter().filter_map(move |scope| {
        let Fee { chain_id, amount, counted } = fee?;
        Some((series(scope, agent, coin, chain_id), second(counted)?, Sum::from(amount.0)))
    })
}

/// All that a payment adds, by series and second.
pub(crate) fn entries(payment: &Payment) -> impl Iterator<Item = (Vec<u8>, u64, Sum)> {
    let own = second(payment.counted).into_iter().flat_map(|second| {
        shares(&payment.agent, &payment.effects).into_iter().map(move |(series, share)| (series, second, share))
    });
    own.chain(fee_entries(&payment.agent, payment.fee))
}

/// The second at which a payment is booked.
pub(crate) fn second(counted: Counted) -> Option<u64> {
    match counted {
        Counted::No => None,
        Counted::Always => Some(NEVER),
        Counted::From(time) => Some(time.seconds()),
    }
}

/// The first second that a window holds. Rounding down counts a payment for under a second longer.
pub(crate) fn window_start(question: &Question, now: Time) -> u64 {
    now.minus_seconds(question.window_seconds).seconds()
}

/// An answer from a window's sum and the oldest second in it.
pub(crate) fn answer_from(question: &Question, sum: Sum, oldest: Option<u64>) -> Answer {
    let frees_at = oldest
        .filter(|_| !sum.is_zero())
        .map(|oldest| Time::default().plus_seconds(oldest + 1).plus_seconds(question.window_seconds));
    Answer { total: Amount(U256::saturating_from(sum)), frees_at }
}

/// Notes a change to a series in the grand totals, if it is one of everyone's.
pub(crate) fn add_to_grand(grand: &mut GrandTotals, series: &[u8], change: Sum) {
    if let Some((prefix @ [EVERYONE, ..], _)) = series.split_last_chunk::<CHAIN_BYTES>() {
        let name = hex::encode(prefix);
        match grand.remove(&name).unwrap_or_default().wrapping_add(change) {
            Sum::ZERO => None,
            sum => grand.insert(name, sum),
        };
    }
}

/// What some series hold from one second on.
#[derive(Clone, Copy)]
struct Window {
    sum: Sum,
    /// The first second that holds anything, or [`NEVER`].
    oldest: u64,
}

impl Window {
    const EMPTY: Self = Self { sum: Sum::ZERO, oldest: NEVER };

    fn and(self, other: Self) -> Self {
        Self { sum: self.sum.wrapping_add(other.sum), oldest: self.oldest.min(other.oldest) }
    }
}

/// One transaction's view of the totals. However many requests it judges, it reads each window
/// once and writes each series once.
#[derive(Default)]
pub(super) struct Tally {
    pub bookings: Bookings,
    /// As the store has them, by the start of the series' names and the first second.
    stored: HashMap<(Vec<u8>, u64), Window>,
}

impl Tally {
    pub(super) fn write(&mut self, totals: &Totals, grand: &mut GrandTotals) -> Result<()> {
        totals.write(std::mem::take(self).bookings, grand)
    }

    /// Answers a question that `agent` asks, leaving out the payment being judged.
    pub(super) fn answer(
        &mut self,
        totals: &Totals,
        (question, agent): (&Question, &str),
        own: Option<&Payment>,
        now: Time,
        grand: &mut GrandTotals,
    ) -> Result<Answer> {
        let (name, start) = (name_start(question, agent), window_start(question, now));
        let unwritten = match self.bookings.window(&name, start) {
            Some(window) => window,
            None => self.write(totals, grand).map(|()| Window::EMPTY)?,
        };
        let stored = match self.stored.entry((name.clone(), start)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(totals.window(question, agent, start, grand)?),
        };
        let Window { mut sum, oldest } = stored.and(unwritten);
        if sum.leading_zeros() == 0 {
            return Err(edited());
        }
        if let Some(own) = own.filter(|own| second(own.counted) >= Some(start)) {
            for (_, share) in shares(&own.agent, &own.effects).iter().filter(|(series, _)| series.starts_with(&name)) {
                sum = sum.checked_sub(*share).ok_or_else(edited)?;
            }
        }
        Ok(answer_from(question, sum, Some(oldest).filter(|oldest| *oldest != NEVER)))
    }
}

/// Changes that are not in the store yet, by series and second.
#[derive(Default)]
pub(super) struct Bookings(BTreeMap<Vec<u8>, BTreeMap<u64, Sum>>);

impl Bookings {
    /// Moves a payment and its fee from where they were counted to where they are now.
    pub(super) fn rebook(&mut self, payment: &Payment, (was, old_fee): Booked) {
        let (from, to) = (second(was), second(payment.counted));
        if from != to {
            for (series, share) in shares(&payment.agent, &payment.effects) {
                self.add(series, [(from, share.wrapping_neg()), (to, share)]);
            }
        }
        if old_fee != payment.fee {
            for (series, second, share) in fee_entries(&payment.agent, old_fee) {
                self.add(series, [(Some(second), share.wrapping_neg())]);
            }
            for (series, second, share) in fee_entries(&payment.agent, payment.fee) {
                self.add(series, [(Some(second), share)]);
            }
        }
    }

    fn add(&mut self, series: Vec<u8>, moves: impl IntoIterator<Item = (Option<u64>, Sum)>) {
        let changes = self.0.entry(series).or_default();
        for (second, change) in moves {
            if let Some(sum) = second.map(|second| changes.entry(second).or_default()) {
                *sum = sum.wrapping_add(change);
            }
        }
    }

    pub(super) fn is_large(&self) -> bool {
        self.0.len() > 50_000
    }

    /// What they add to the series whose names start so, from this second on. None if they take
    /// something out of a second that has come, which only the store can tell to be empty or not.
    fn window(&self, name: &[u8], start: u64) -> Option<Window> {
        let covered = self.0.range::<[u8], _>((Included(name), Unbounded));
        let changes =
            covered.take_while(|(series, _)| series.starts_with(name)).flat_map(|(_, all)| all.range(start..));
        changes.filter(|(_, change)| !change.is_zero()).try_fold(Window::EMPTY, |window, (&oldest, &sum)| {
            (oldest == NEVER || sum.leading_zeros() > 0).then(|| window.and(Window { sum, oldest }))
        })
    }
}

pub(super) struct Totals<'a> {
    pub store: &'a dyn Store,
    pub sealer: &'a Sealer,
}

impl Totals<'_> {
    fn seal(&self, series: &[u8], second: u64, sum: &[u8]) -> super::store::Tag {
        self.sealer.seal(&[b"total", &series.len().to_be_bytes(), series, &second.to_be_bytes(), sum])
    }

    pub(super) fn sum(&self, total: &Total) -> Result<Sum> {
        let sealed = total.seal == self.seal(&total.series, total.second, &total.sum);
        let sum = Sum::try_from_be_slice(&total.sum).filter(|_| sealed);
        sum.ok_or_else(edited)
    }

    fn sum_before(&self, series: &[u8], second: u64) -> Result<Sum> {
        let before = self.store.total_before(series, second)?;
        before.filter(|total| total.series == series).map_or(Ok(Sum::ZERO), |total| self.sum(&total))
    }

    /// Writes the bookings. Each touches the rows from its own second on: usually one or two.
    fn write(&self, bookings: Bookings, grand: &mut GrandTotals) -> Result<()> {
        for (series, changes) in bookings.0 {
            let Some(&start) = changes.keys().next() else { continue };
            let mut seconds: BTreeMap<u64, Option<Sum>> = changes.keys().map(|second| (*second, None)).collect();
            self.store.totals_from(&series, start, &mut |total| {
                if total.series == series {
                    seconds.insert(total.second, Some(self.sum(&total)?));
                }
                Ok(total.series == series)
            })?;
            let mut old = self.sum_before(&series, start)?;
            let (mut previous, mut shift) = (old, Sum::ZERO);
            for (second, stored) in seconds {
                old = stored.unwrap_or(old);
                shift = shift.wrapping_add(changes.get(&second).copied().unwrap_or_default());
                let new = old.wrapping_add(shift);
                if new == previous && stored.is_some() {
                    self.store.delete_total(&series, second)?;
                } else if new != previous && stored != Some(new) {
                    let sum = new.to_be_bytes_trimmed_vec();
                    let seal = self.seal(&series, second, &sum);
                    self.store.put_total(&Total { series: series.clone(), second, sum, seal })?;
                }
                previous = new;
            }
            add_to_grand(grand, &series, shift);
        }
        Ok(())
    }

    /// What the store holds of the series that answer a question, from this second on.
    fn window(&self, question: &Question, agent: &str, start: u64, grand: &GrandTotals) -> Result<Window> {
        let (prefix, name) = (prefix(question.scope, agent, question.measure), name_start(question, agent));
        let covered = |series: &[u8]| series.starts_with(&name);
        let (mut sum, mut ever, mut oldest) = (Sum::ZERO, Sum::ZERO, NEVER);
        // Steps back from one chain's last row to the next chain's.
        let mut after = [&prefix[..], &[0xff; CHAIN_BYTES + 1]].concat();
        while let Some(last) = self.store.total_before(&after, 0)?.filter(|last| last.series.starts_with(&prefix)) {
            let all = self.sum(&last)?;
            ever += all;
            if covered(&last.series) && last.second >= start {
                sum += all.checked_sub(self.sum_before(&last.series, start)?).ok_or_else(edited)?;
                self.store.totals_from(&last.series, start, &mut |first| {
                    oldest = oldest.min(first.second);
                    Ok(false)
                })?;
            }
            after = last.series;
        }
        // A deleted row leaves no broken seal behind, so the shared budgets have this check too.
        if question.scope == Scope::Everyone && ever != grand.get(&hex::encode(prefix)).copied().unwrap_or_default() {
            return Err(edited());
        }
        Ok(Window { sum, oldest })
    }
}

pub(super) fn edited() -> Error {
    Error::Damaged("its spend totals do not match its records".to_owned())
}
