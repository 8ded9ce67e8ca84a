//! The notifications that wait to be accepted, and the limits on how many there can be.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::SHELF_SECONDS;
use super::notice::{Kind, Notice};
use super::webhook::Failure;
use crate::time::Time;

const HOUR_MS: u64 = 3_600_000;
/// A kind's allowance is this many sources' worth, since on the command line an agent picks its name.
const SOURCES_PER_KIND: u64 = 5;
const WAITING_PER_KIND: usize = 200;
/// After this many failures a notification steps aside, or is given up if its body was refused.
const PATIENCE: u32 = 3;
const LONGEST_BACKOFF_SECONDS: u64 = 300;
/// Under a hold's usual life.
const SUMMARY_EVERY_SECONDS: u64 = 600;
const SOURCES_IN_SUMMARY: usize = 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Letter {
    pub id: String,
    pub kind: Kind,
    pub body: String,
    failures: u32,
    due: Time,
    refusals: u32,
    queued_at: Time,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Outbox {
    /// Oldest first.
    letters: Vec<Letter>,
    /// When each kind, and each source within it, will have its whole allowance back.
    whole_at: BTreeMap<String, Time>,
    skipped: Vec<(Kind, String, u64)>,
    summed_up_at: Time,
    /// Until when the receiver is sent nothing.
    quiet_until: Time,
}

impl Outbox {
    pub(super) fn waiting(&self) -> usize {
        self.letters.len()
    }

    /// Queues a notice, or counts it for the next summary if there have been too many like it.
    pub(super) fn offer(&mut self, notice: Notice, now: Time, per_hour: u64) {
        let kind = notice.kind.name();
        let allowances =
            [(format!("{kind} {}", notice.source), per_hour), (kind.to_owned(), per_hour * SOURCES_PER_KIND)];
        let after = allowances.map(|(name, per_hour)| {
            let whole_at = self.whole_at.get(&name).map_or(now, |at| now.max(*at));
            (name, Time::from_ms(whole_at.ms() + HOUR_MS / per_hour))
        });
        let has_room = self.letters.iter().filter(|letter| letter.kind == notice.kind).count() < WAITING_PER_KIND;
        if has_room && after.iter().all(|(_, whole_at)| whole_at.ms() <= now.ms() + HOUR_MS) {
            self.whole_at.extend(after);
            self.push(&notice, now);
        } else {
            self.skip(notice.kind, &notice.source);
        }
    }

    fn push(&mut self, notice: &Notice, queued_at: Time) {
        let (id, body) = (notice.id(), notice.body());
        self.letters.push(Letter {
            id,
            kind: notice.kind,
            body,
            failures: 0,
            refusals: 0,
            due: Time::default(),
            queued_at,
        });
    }

    fn skip(&mut self, kind: Kind, source: &str) {
        let is_listed = self.skipped.iter().any(|listed| (listed.0, listed.1.as_str()) == (kind, source));
        let source = if is_listed || self.skipped.len() < SOURCES_IN_SUMMARY { source } else { "" };
        match self.skipped.iter_mut().find(|listed| (listed.0, listed.1.as_str()) == (kind, source)) {
            Some((.., count)) => *count += 1,
            None if kind == Kind::Skipped => {}
            None => self.skipped.push((kind, source.to_owned(), 1)),
        }
    }

    /// Gives up what is too old, and queues a summary if one is due.
    pub(super) fn tidy(&mut self, now: Time, address: impl FnOnce(Notice) -> Notice) {
        self.whole_at.retain(|_, at| *at > now && !is_from_a_wrong_clock(*at, now));
        self.give_up(|letter| letter.queued_at.plus_seconds(SHELF_SECONDS) <= now);
        let is_due = self.summed_up_at.seconds().abs_diff(now.seconds()) >= SUMMARY_EVERY_SECONDS;
        if is_due && !self.skipped.is_empty() && self.letters.iter().all(|letter| letter.kind != Kind::Skipped) {
            let mut counts = std::mem::take(&mut self.skipped);
            counts.sort();
            self.push(&address(Notice::skipped(now, &counts)), now);
            self.summed_up_at = now;
        }
    }

    fn give_up(&mut self, is_hopeless: impl Fn(&Letter) -> bool) {
        let hopeless: Vec<_> = self.letters.extract_if(.., |letter| is_hopeless(letter)).collect();
        hopeless.iter().for_each(|letter| self.skip(letter.kind, ""));
    }

    /// The most urgent of those that are due. Freezes and their ends keep their order.
    pub(super) fn next(&self, now: Time, tried: &[String]) -> Option<&Letter> {
        let has_come = |time: Time| time <= now || is_from_a_wrong_clock(time, now);
        let is_switch = |letter: &&Letter| letter.kind <= Kind::Unfrozen && letter.failures < PATIENCE;
        let first_switch = self.letters.iter().find(is_switch);
        let in_order = self.letters.iter().filter(|letter| !is_switch(letter) || Some(*letter) == first_switch);
        let due = in_order.filter(|letter| has_come(letter.due.max(self.quiet_until)) && !tried.contains(&letter.id));
        due.min_by_key(|letter| (letter.failures >= PATIENCE, letter.kind.max(Kind::Unfrozen)))
    }

    /// Makes everything due.
    pub(super) fn hurry(&mut self) {
        self.quiet_until = Time::default();
        self.letters.iter_mut().for_each(|letter| letter.due = Time::default());
    }

    pub(super) fn attempted(&mut self, id: &str, failure: Option<&Failure>, now: Time) {
        let Some(failure) = failure else { return self.letters.retain(|letter| letter.id != id) };
        self.quiet_until =
            if failure.pause_seconds == 0 { Time::default() } else { now.plus_seconds(failure.pause_seconds) };
        for letter in self.letters.iter_mut().filter(|letter| letter.id == id) {
            letter.due = now.plus_seconds(2_u64.saturating_pow(letter.failures).min(LONGEST_BACKOFF_SECONDS));
            letter.failures = letter.failures.saturating_add(1);
            letter.refusals += u32::from(failure.is_about_body);
        }
        self.give_up(|letter| letter.refusals >= PATIENCE);
    }
}

/// Nothing here waits for over an hour, unless the clock has been put back since.
fn is_from_a_wrong_clock(time: Time, now: Time) -> bool {
    time.ms() > now.ms() + 2 * HOUR_MS
}
