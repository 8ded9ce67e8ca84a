//! Rules on a policy's `budgets` and `paymentLimits`.

use alloy_primitives::U256;

use super::caps::{self, Answers, Tally};
use super::counterparty;
use crate::address;
use crate::contract::{Action, Check, Facts, Question, Scope, Verdict};
use crate::policy::{Budget, Limits, Policy, Window};
use crate::wording::{duration, payments, quote};

/// A budget as it bears on one action.
pub struct Claim<'a> {
    budget: &'a Budget,
    scope: Scope,
    /// The asset, and the amount in it. None for a limit on the number of payments.
    spend: Option<(&'a Tally<'a>, Option<U256>)>,
}

impl Claim<'_> {
    /// The same for every agent, so that the questions rest on the action alone.
    pub fn ask(&self, questions: &mut Vec<Question>) {
        self.budget.window(self.scope, U256::ZERO).ask(questions);
    }

    fn limit(&self, agent: &str) -> Option<U256> {
        match (&self.budget.limits, self.scope) {
            (Limits::Everyone(limit), _) => Some(*limit),
            (Limits::Agents(each), _) => each.of_agent(agent),
            (Limits::Payees(each), Scope::Counterparty(payee)) => each.of_payee(payee),
            (Limits::Payees(_), _) => None,
        }
    }
}

/// Like the daily cap, a budget has no claim on an asset that is only allowed.
pub fn claims<'a>(policy: &'a Policy, tallies: &'a [Tally<'a>], action: &Action) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    for tally in tallies.iter().filter(|tally| !tally.only_allows()) {
        for budget in &tally.caps.budgets {
            let mut claim = |scope, amount| claims.push(Claim { budget, scope, spend: Some((tally, amount)) });
            match &budget.limits {
                Limits::Everyone(_) => claim(Scope::Everyone, tally.paid),
                Limits::Agents(_) => claim(Scope::Agent, tally.paid),
                Limits::Payees(each) => counterparty::paid(action, tally.caps.asset.token)
                    .into_iter()
                    .filter(|(payee, _)| each.of_payee(*payee).is_some())
                    .for_each(|(payee, amount)| claim(Scope::Counterparty(payee), amount)),
            }
        }
    }
    for budget in &policy.payment_limits {
        let mut claim = |scope| claims.push(Claim { budget, scope, spend: None });
        match &budget.limits {
            Limits::Everyone(_) => claim(Scope::Everyone),
            Limits::Agents(_) => claim(Scope::Agent),
            Limits::Payees(each) => counterparty::all(action)
                .into_iter()
                .filter(|payee| each.of_payee(*payee).is_some())
                .for_each(|payee| claim(Scope::Counterparty(payee))),
        }
    }
    claims
}

/// Facts that name no agent come from no ledger: they tell a day's total and nothing else.
pub fn history_unknown() -> Check {
    let detail = "this policy's `budgets`, `paymentLimits` or `holdNewPayees` rest on who is asking and on earlier payments, \
                  which a day's total does not tell; ask a gate as a named agent, or give `agent` and `history` to `spendgate evaluate`";
    Check::block("history-unknown", detail.to_owned())
}

/// None if the answers do not fit.
pub fn check(claims: &[Claim], facts: &Facts, answers: &mut Answers, checks: &mut Vec<Check>) -> Option<()> {
    for claim in claims {
        let limit = claim.limit(&facts.agent);
        let window = claim.budget.window(claim.scope, limit.unwrap_or_default());
        let (spent, frees_at_ms) = caps::spent_in(&window, answers)?;
        if limit.is_none() {
            continue;
        }
        let frees_in_ms = frees_at_ms.map(|at| at.saturating_sub(facts.now_ms));
        let whose = || whose(claim.scope, &facts.agent);
        checks.push(match claim.spend {
            Some((tally, paid)) => {
                let amount = paid.unwrap_or(U256::MAX);
                let fault = (!window.has_room(paid, spent))
                    .then(|| caps::over_window(&tally.caps.asset, &window, &whose(), [amount, spent], frees_in_ms));
                tally.check(spend_reason(claim.scope), Verdict::Block, fault, [amount, spent, window.limit])
            }
            None => {
                let fault = (spent >= window.limit).then(|| too_many(&window, &whose(), frees_in_ms));
                Check::new("payment-count-exceeded", Verdict::Block, fault)
            }
        });
    }
    Some(())
}

fn spend_reason(scope: Scope) -> &'static str {
    match scope {
        Scope::Everyone => "window-cap-exceeded",
        Scope::Agent => "agent-cap-exceeded",
        Scope::Counterparty(_) => "payee-cap-exceeded",
    }
}

fn whose(scope: Scope, agent: &str) -> String {
    match scope {
        Scope::Everyone => String::new(),
        Scope::Agent => format!(" for agent {}", quote(agent)),
        Scope::Counterparty(payee) => format!(" to {}", address::format(payee)),
    }
}

fn too_many(window: &Window, whose: &str, frees_in_ms: Option<u64>) -> String {
    let mend = if window.limit.is_zero() {
        "waiting will not help, so have the operator raise the limit".to_owned()
    } else {
        caps::when_more_frees_up(frees_in_ms)
    };
    let (limit, span) = (payments(window.limit), duration(window.question.window_seconds));
    format!("none is left of {limit} per {span}{whose}; {mend}")
}
