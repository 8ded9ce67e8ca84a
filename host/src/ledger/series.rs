//! Spend over time, from the totals. Its cost grows with the points asked for, not with the ledger.

use alloy_primitives::U256;

use super::Transaction;
use super::store::{NEVER, Total};
use super::totals::{self, Sum};
use crate::action::Amount;
use crate::error::Result;
use crate::facts::Question;
use crate::time::Time;

/// The answer to a question, as it was at several times.
pub(crate) struct Course {
    /// What had been spent within the window that ended at each time.
    pub spent: Vec<Amount>,
    /// What is reserved or open now.
    pub reserved: Amount,
}

impl Course {
    /// What had been spent at the last of its times.
    pub(crate) fn used(&self) -> Amount {
        self.spent.last().copied().unwrap_or_default()
    }

    /// That, and what is reserved or open.
    pub(crate) fn counted(&self) -> Amount {
        self.used().saturating_add(self.reserved)
    }
}

fn amount(sum: Sum) -> Amount {
    Amount(U256::saturating_from(sum))
}

impl Transaction<'_> {
    /// The last total of each series that an answer to this question adds up.
    fn last_totals(&self, question: &Question, agent: &str) -> Result<Vec<Total>> {
        let (start, mut lasts) = (totals::name_start(question, agent), Vec::new());
        let mut after = [&start[..], &[0xff; size_of::<u64>() + 1]].concat();
        while let Some(last) = self.ledger.store.total_before(&after, 0)?.filter(|last| last.series.starts_with(&start))
        {
            after.clone_from(&last.series);
            lasts.push(last);
        }
        Ok(lasts)
    }

    /// The last total of `later`'s series before this second, which takes no look-up if that is `later`.
    fn step_back(&self, later: Option<Total>, second: u64) -> Result<Option<Total>> {
        match later {
            Some(later) if later.second >= second => {
                Ok(self.ledger.store.total_before(&later.series, second)?.filter(|total| total.series == later.series))
            }
            earlier => Ok(earlier),
        }
    }

    fn sum_of(&self, total: Option<&Total>) -> Result<Sum> {
        total.map_or(Ok(Sum::ZERO), |total| self.totals().sum(total))
    }

    /// How the answer to a question that `agent` asks has gone, at each of `times`.
    pub(crate) fn course(&self, question: &Question, agent: &str, times: &[Time]) -> Result<Course> {
        let window = |time: &Time| [totals::window_start(question, *time), time.seconds() + 1];
        let mut before: std::collections::BTreeMap<u64, Sum> =
            times.iter().flat_map(window).chain([NEVER, u64::MAX]).map(|second| (second, Sum::ZERO)).collect();
        for last in self.last_totals(question, agent)? {
            let mut total = Some(last);
            for (second, sum) in before.iter_mut().rev() {
                total = self.step_back(total, *second)?;
                *sum += self.sum_of(total.as_ref())?;
            }
        }
        let between = |seconds: [u64; 2]| {
            let [start, end] = seconds.map(|second| before.get(&second).copied().unwrap_or_default());
            end.checked_sub(start).map(amount).ok_or_else(totals::edited)
        };
        let spent = times.iter().map(window).map(between).collect::<Result<_>>()?;
        Ok(Course { spent, reserved: between([NEVER, u64::MAX])? })
    }

    /// The last `limit` seconds in which the spend that a question is about grew, latest first, and
    /// by how much. The question must name its chain.
    pub(crate) fn latest_spend(&self, question: &Question, limit: usize) -> Result<Vec<(Time, Amount)>> {
        let (mut total, mut latest) = (self.step_back(self.last_totals(question, "")?.pop(), NEVER)?, Vec::new());
        while let Some(later) = total.take_if(|_| latest.len() < limit) {
            let (second, sum) = (later.second, self.totals().sum(&later)?);
            total = self.step_back(Some(later), second)?;
            let grown = sum.checked_sub(self.sum_of(total.as_ref())?).ok_or_else(totals::edited)?;
            latest.push((Time::default().plus_seconds(second), amount(grown)));
        }
        Ok(latest)
    }
}
