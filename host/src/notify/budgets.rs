//! Noticing, once for each crossing, that a budget is nearly used.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use alloy_primitives::{Address, U512};
use serde::{Deserialize, Serialize};

use super::notice::Notice;
use super::webhook::Config;
use crate::error::Result;
use crate::facts::{Measure, Scope};
use crate::gate::{BudgetUse, Gate};
use crate::json::Digest;
use crate::module::{Budget, Description};
use crate::time::Time;

/// Spend leaves a window with no record, so a budget that was nearly used is looked at this often.
pub(super) const SURVEY_EVERY: Duration = Duration::from_secs(60);

/// The agents that have just spent, each with its tokens, and None for the native coin.
pub(super) type Spenders = BTreeMap<String, BTreeSet<Option<Address>>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Crossing {
    /// Empty unless the budget is one agent's.
    agent: String,
    /// When all that was last counted has left the window, even if nobody is there to see it.
    over_at: Time,
}

/// The budgets that are nearly used.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Budgets(BTreeMap<String, Crossing>);

/// A budget with another cap is another budget.
fn name(budget: &Budget, agent: &str) -> String {
    Digest::of(format!("{:?} {} {agent}", budget.question, budget.per_window)).to_key().to_string()
}

fn reaches(usage: &BudgetUse, thousandths: u64) -> bool {
    let (used, cap) = (U512::from(usage.used.total.0), U512::from(usage.budget.per_window.0));
    !used.is_zero() && used * U512::from(1000) >= cap * U512::from(thousandths)
}

impl Budgets {
    pub(super) fn measure(
        &mut self,
        gate: &Gate,
        spenders: &Spenders,
        cause: Digest,
        now: Time,
        surveys: bool,
        tell: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        self.0.retain(|_, crossing| crossing.over_at > now);
        if spenders.is_empty() && (!surveys || self.0.is_empty()) {
            return Ok(());
        }
        // While the policy is broken nothing is spent, and the other notifications matter all the more.
        let Ok((_, policy)) = gate.describe() else { return Ok(()) };
        let percent = gate.settings().webhook.as_ref().map_or(100, Config::budget_percent);
        for (name, (agent, budget)) in self.to_measure(&policy, spenders, surveys) {
            let Ok(usage) = gate.budget_use_for(&agent, budget) else { continue };
            let was_told = self.0.remove(&name).is_some();
            // It must fall by a tenth before it can cross again, or spend that hovers would be told each time.
            if !reaches(&usage, percent * if was_told { 9 } else { 10 }) {
                continue;
            }
            if !was_told {
                tell(Notice::budget(Digest::of_parts(&[&cause.0, name.as_bytes()]), now, &agent, &usage));
            }
            self.0.insert(name, Crossing { agent, over_at: now.plus_seconds(usage.budget.question.window_seconds) });
        }
        Ok(())
    }

    /// The budgets whose use may have changed, by name, each with its agent if it is not shared.
    fn to_measure(
        &self,
        policy: &Description,
        spenders: &Spenders,
        surveys: bool,
    ) -> BTreeMap<String, (String, Budget)> {
        let surveyed = self.0.values().filter(|_| surveys).map(|crossing| &crossing.agent);
        let mut found = BTreeMap::new();
        for agent in spenders.keys().chain(surveyed).collect::<BTreeSet<_>>() {
            for budget in policy.budgets_for(agent) {
                let owner = if budget.question.scope == Scope::Agent { agent.as_str() } else { "" };
                let is_spent = spenders.get(agent).is_some_and(|tokens| {
                    budget.question.measure == Measure::Count || tokens.contains(&budget.asset.token)
                });
                if is_spent || surveys && self.0.contains_key(&name(&budget, owner)) {
                    found.insert(name(&budget, owner), (owner.to_owned(), budget));
                }
            }
        }
        found
    }
}
