//! Each budget's use, over time and by agent.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Look, asker};
use crate::action::Amount;
use crate::error::Result;
use crate::facts::{Question, Scope};
use crate::ledger::Page;
use crate::ledger::series::Course;
use crate::module::{Budget, Description};
use crate::time::Time;

const PLOT_STEPS: u64 = 48;
const LEAST_AGENTS: usize = 8;
const MOST_AGENTS: usize = 200;
/// The totals do not keep agents' names, so those that have no token are found in the latest records.
const RECORDS_FOR_NAMES: usize = 1000;

impl Look<'_> {
    /// Those that asked lately come first.
    fn agents(&self) -> Result<Vec<String>> {
        let page = Page { seqs: 0..u64::MAX, newest_first: true, limit: RECORDS_FOR_NAMES, ..Page::default() };
        let (lines, settings) = (self.ledger.page(&page)?, self.gate.settings());
        let decisions = lines.iter().filter(|(_, line)| line.contains(r#""event":"proposed""#));
        let lately = decisions.filter_map(|(_, line)| asker(line));
        let with_tokens = settings.home.agents()?.into_iter().map(|agent| agent.name);
        let all = lately.chain(settings.agent.clone()).chain(with_tokens);
        let mut seen = BTreeSet::new();
        Ok(all.filter(|name| seen.insert(name.clone())).collect())
    }

    /// Everyone's use of a budget, or one agent's.
    fn course(&self, budget: &Budget, agent: Option<&str>, times: &[Time]) -> Result<Course> {
        let of = |question: &Question| {
            let scope = if agent.is_some() { Scope::Agent } else { question.scope };
            self.ledger.course(&Question { scope, ..*question }, agent.unwrap_or_default(), times)
        };
        budget.less.iter().try_fold(of(&budget.question)?, |course, less| {
            let less = of(less)?;
            let spent = course.spent.iter().zip(less.spent).map(|(spent, less)| spent.saturating_sub(less));
            Ok(Course { spent: spent.collect(), reserved: course.reserved.saturating_sub(less.reserved) })
        })
    }

    /// Those of the agents whose own spend counts against a budget.
    fn under<'a>(&self, budget: &'a Budget, agents: &'a [String]) -> Vec<&'a str> {
        let names =
            |budget: &Budget, agent: &str| budget.agent.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(agent));
        let replaced: Vec<_> =
            self.glossary.description.named_budgets.iter().filter(|own| own.question == budget.question).collect();
        let mut under: Vec<_> = agents.iter().map(String::as_str).collect();
        under.retain(|agent| match (&budget.agent, budget.question.scope) {
            (Some(_), _) => names(budget, agent),
            // The totals do not split a payee's by agent.
            (None, Scope::Counterparty(_)) => false,
            (None, _) => !replaced.iter().any(|own| names(own, agent)),
        });
        if under.is_empty() { budget.agent.as_deref().into_iter().collect() } else { under }
    }

    fn budget(&self, budget: &Budget, agents: &[String]) -> Result<Value> {
        let agents = self.under(budget, agents);
        let payee = if let Scope::Counterparty(payee) = budget.question.scope { Some(payee.to_string()) } else { None };
        let (now, window_seconds) = (self.ledger.now(), budget.question.window_seconds);
        let is_each_agents = budget.question.scope == Scope::Agent;
        let whole = |amount: Amount| amount.in_whole_units(budget.asset.decimals);
        let figures = |course: &Course, agent: Option<&str>| {
            let left = (is_each_agents || agent.is_none()).then(|| budget.per_window.saturating_sub(course.counted()));
            json!({ "agent": agent, "used": whole(course.used()), "reserved": whole(course.reserved), "left": left.map(whole) })
        };
        let everyones = Budget { question: Question { scope: Scope::Everyone, ..budget.question }, ..budget.clone() };
        let is_unused = self.course(&everyones, None, &[now])?.counted().0.is_zero();
        let (mut parts, mut unseen) = (Vec::new(), 0);
        for (index, agent) in agents.iter().enumerate().filter(|_| !is_unused) {
            if index >= LEAST_AGENTS && (index >= MOST_AGENTS || !self.has_time()) {
                unseen = agents.len() - index;
                break;
            }
            parts.push((self.course(budget, Some(agent), &[now])?, *agent));
        }
        parts.retain(|(course, _)| !course.counted().0.is_zero());
        parts.sort_by_key(|(course, agent)| (Reverse(course.counted()), *agent));

        // Of a cap that each agent has to itself, the plot is of whoever is nearest to it.
        let whose = parts.first().map(|(_, agent)| *agent).filter(|_| is_each_agents);
        let times: Vec<_> = (0..=PLOT_STEPS)
            .rev()
            .map(|back| now.minus_seconds(window_seconds.saturating_mul(back) / PLOT_STEPS))
            .collect();
        let course = self.course(budget, whose, &times)?;
        Ok(json!({
            "symbol": budget.asset.symbol,
            "token": budget.asset.token.map(|token| token.to_string()),
            "chainIds": budget.chain_ids.iter().map(u64::to_string).collect::<Vec<_>>(),
            "isEachAgents": is_each_agents,
            "agent": budget.agent,
            "payee": payee,
            "windowSeconds": window_seconds,
            "cap": whole(budget.per_window),
            "figures": figures(&course, whose),
            "plot": course.spent.iter().copied().map(whole).collect::<Vec<_>>(),
            "agents": parts.iter().map(|(course, agent)| figures(course, Some(agent))).collect::<Vec<_>>(),
            "agentsNotLookedAt": unseen,
        }))
    }

    pub(super) fn budgets(&self, agent: Option<&str>) -> Result<Value> {
        let agents = agent.map_or_else(|| self.agents(), |agent| Ok(vec![agent.to_owned()]))?;
        let Description { budgets, named_budgets, .. } = &self.glossary.description;
        let applies = |budget: &&Budget| {
            agent.zip(budget.agent.as_ref()).is_none_or(|(asked, name)| asked.eq_ignore_ascii_case(name))
        };
        let budgets = budgets.iter().chain(named_budgets).filter(applies).map(|budget| self.budget(budget, &agents));
        Ok(json!({ "now": self.ledger.now(), "budgets": budgets.collect::<Result<Vec<_>>>()? }))
    }
}
