//! Rules on how much: each applies to an action's effects summed per asset.

use alloy_primitives::U256;

use super::permission::unlisted_token;
use crate::amount::{name, show};
use crate::contract::{Action, Answer, Asset, Check, Class, Facts, Figures, Verdict, from_words, to_words};
use crate::policy::{Caps, Policy, Window};
use crate::wording::duration;

const PER_PAYMENT: &str = "per-tx-cap-exceeded";
const PER_WINDOW: &str = "daily-cap-exceeded";
const THRESHOLD: &str = "approval-required-over-threshold";

/// The answers that no rule has taken yet.
pub type Answers<'a> = std::slice::Iter<'a, Answer>;

/// What an action does in one asset. A sum is none past 256 bits, which is over any cap.
pub struct Tally<'p> {
    pub caps: &'p Caps,
    first_effect: u32,
    pub paid: Option<U256>,
    pub paid_or_allowed: Option<U256>,
    has_allowance: bool,
}

impl Tally<'_> {
    pub fn only_allows(&self) -> bool {
        self.has_allowance && self.paid == Some(U256::ZERO)
    }

    pub fn check(
        &self,
        name: &str,
        verdict: Verdict,
        fault: Option<String>,
        [amount, spent, limit]: [U256; 3],
    ) -> Check {
        let figures = Figures {
            effect: self.first_effect,
            amount: to_words(amount),
            spent: to_words(spent),
            limit: to_words(limit),
        };
        Check { figures: Some(figures), ..Check::new(name, verdict, fault) }
    }
}

/// One tally per asset, in the order of the effects.
pub fn tally<'p>(policy: &'p Policy, action: &Action) -> Result<Vec<Tally<'p>>, Box<Check>> {
    let mut tallies = Vec::<Tally>::with_capacity(1);
    for (index, effect) in (0..).zip(&action.effects) {
        let (token, amount) = (effect.asset.token, from_words(effect.amount));
        let has_allowance = effect.class == Class::Allowance;
        let paid = if has_allowance { U256::ZERO } else { amount };
        if let Some(tally) = tallies.iter_mut().find(|tally| tally.caps.asset.token == token) {
            tally.paid = tally.paid.and_then(|sum| sum.checked_add(paid));
            tally.paid_or_allowed = tally.paid_or_allowed.and_then(|sum| sum.checked_add(amount));
            tally.has_allowance |= has_allowance;
        } else {
            let caps = policy.assets.caps(token, action.chain_id);
            let caps = caps.ok_or_else(|| unlisted_token(policy, token.unwrap_or_default(), action.chain_id))?;
            tallies.push(Tally {
                caps,
                first_effect: index,
                paid: Some(paid),
                paid_or_allowed: Some(amount),
                has_allowance,
            });
        }
    }
    Ok(tallies)
}

pub fn per_payment(tallies: &[Tally], checks: &mut Vec<Check>) {
    pass_if_nothing_moves(PER_PAYMENT, tallies, checks);
    for tally in tallies {
        let (asset, limit) = (&tally.caps.asset, tally.caps.per_payment);
        let amount = tally.paid_or_allowed.unwrap_or(U256::MAX);
        let fault = tally.paid_or_allowed.is_none_or(|amount| amount > limit).then(|| {
            let (amount, limit) = (show(amount, asset), show(limit, asset));
            format!("{amount} is over the cap of {limit} for one payment; ask for no more than that, or have the operator raise the cap")
        });
        checks.push(tally.check(PER_PAYMENT, Verdict::Block, fault, [amount, U256::ZERO, limit]));
    }
}

/// None if the answers do not fit.
pub fn per_window(tallies: &[Tally], facts: &Facts, answers: &mut Answers, checks: &mut Vec<Check>) -> Option<()> {
    pass_if_nothing_moves(PER_WINDOW, tallies, checks);
    for tally in tallies {
        for window in &tally.caps.windows {
            let (spent, frees_at_ms) = spent_in(window, answers)?;
            let amount = tally.paid.unwrap_or(U256::MAX);
            let fault = (!tally.only_allows() && !window.has_room(tally.paid, spent)).then(|| {
                let frees_in_ms = frees_at_ms.map(|at| at.saturating_sub(facts.now_ms));
                over_window(&tally.caps.asset, window, "", [amount, spent], frees_in_ms)
            });
            checks.push(tally.check(PER_WINDOW, Verdict::Block, fault, [amount, spent, window.limit]));
        }
    }
    Some(())
}

/// What counts against a window, and when some of that ages out.
pub fn spent_in(window: &Window, answers: &mut Answers) -> Option<(U256, Option<u64>)> {
    let all = answers.next()?;
    let (mut spent, mut frees_at_ms) = (from_words(all.total), all.frees_at_ms);
    for _ in &window.other_coins {
        let other = answers.next()?;
        // A saturated total hides how much of it is ether.
        if spent != U256::MAX {
            spent = spent.checked_sub(from_words(other.total))?;
        }
        frees_at_ms = frees_at_ms.filter(|at| Some(*at) != other.frees_at_ms);
    }
    Some((spent, frees_at_ms))
}

pub fn over_window(
    asset: &Asset,
    window: &Window,
    whose: &str,
    [amount, spent]: [U256; 2],
    frees_in_ms: Option<u64>,
) -> String {
    let mend = if amount > window.limit {
        "waiting will not help, so ask for less or have the operator raise the cap".to_owned()
    } else {
        when_more_frees_up(frees_in_ms)
    };
    let [amount, left, limit] =
        [amount, window.limit.saturating_sub(spent), window.limit].map(|figure| show(figure, asset));
    let span = duration(window.question.window_seconds);
    let place = window.chain_id().map(|id| format!(" on chain {id}")).unwrap_or_default();
    format!("{amount} is more than the {left} left of {limit} per {span}{place}{whose}; {mend}")
}

pub fn when_more_frees_up(frees_in_ms: Option<u64>) -> String {
    match frees_in_ms {
        Some(ms) => format!("more frees up in {}", duration(ms.div_ceil(1_000))),
        None => "more frees up as earlier payments settle and age out".to_owned(),
    }
}

pub fn approval_threshold(tallies: &[Tally], is_blocked: bool, checks: &mut Vec<Check>) {
    pass_if_nothing_moves(THRESHOLD, tallies, checks);
    for tally in tallies {
        let (asset, threshold) = (&tally.caps.asset, tally.caps.approval_threshold);
        let amount = tally.paid_or_allowed.unwrap_or(U256::MAX);
        let fault = if is_blocked {
            None
        } else if tally.has_allowance {
            Some(format!("this changes who may take {} later; a person must approve every allowance", name(asset)))
        } else {
            threshold.filter(|threshold| amount >= *threshold).map(|threshold| {
                let (amount, threshold) = (show(amount, asset), show(threshold, asset));
                format!("{amount} is at or over the approval threshold of {threshold}; a person must approve it")
            })
        };
        checks.push(match threshold {
            Some(threshold) => tally.check(THRESHOLD, Verdict::Hold, fault, [amount, U256::ZERO, threshold]),
            None => Check::new(THRESHOLD, Verdict::Hold, fault),
        });
    }
}

fn pass_if_nothing_moves(name: &str, tallies: &[Tally], checks: &mut Vec<Check>) {
    if tallies.is_empty() {
        checks.push(Check::new(name, Verdict::Allow, None));
    }
}
