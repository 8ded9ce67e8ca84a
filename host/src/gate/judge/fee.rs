//! Asking the modules whether the budgets have room for a network fee.
//!
//! A module judges payments, and a fee pays nobody. So it is shown the smallest payment in the
//! chain's coin twice: once with nothing spent, and once with all of the real spend and the fee.
//! What it objects to only the second time is its verdict on the fee.

use alloy_primitives::U256;

use crate::action::Amount;
use crate::decision::Check;
use crate::error::Result;
use crate::event::Costing;
use crate::facts::{Answer, Facts, Measure, Question, Scope};
use crate::ledger::Transaction;
use crate::module::{Fault, Policy, Reading};
use crate::request::{Purpose, Request};

/// Stands for the network.
const PAYEE: &str = "0xfee0fee0fee0fee0fee0fee0fee0fee0fee0fee0";
const SMALLEST: Amount = Amount(U256::ONE);

impl Costing {
    /// Gathers the facts on `added` more of fee for a payment that counts already.
    pub(in crate::gate) fn new(
        transaction: &mut Transaction,
        policy: &mut Policy,
        agent: &str,
        chain_id: u64,
        added: Amount,
    ) -> Result<Self> {
        let (facts, policy_version) =
            (Facts { now: transaction.now(), ..Facts::default() }, policy.version().to_owned());
        let mut costing = Self { chain_id, agent: agent.to_owned(), added, policy_version, facts };
        costing.facts.answers = transaction.answers(&costing.questions(policy), agent, None)?;
        Ok(costing)
    }

    fn read(&self, policy: &mut Policy) -> Result<(Request, Reading), Vec<Check>> {
        let request = Request::transfer(self.chain_id, PAYEE, SMALLEST.to_string()).because(Purpose::new(
            &self.agent,
            None,
            None,
        ));
        let reading = policy.prepare(&request).outcome.map_err(|refusal| refusal.checks)?;
        Ok((request, reading))
    }

    /// What its facts must answer.
    pub(crate) fn questions(&self, policy: &mut Policy) -> Vec<Question> {
        self.read(policy).map(|(_, reading)| reading.questions).unwrap_or_default()
    }

    /// Why the fee may not be paid, if it may not.
    pub(crate) fn objection(&self, policy: &mut Policy) -> Option<String> {
        let check = self.failed_checks(policy).unwrap_or_else(|faults| faults).into_iter().next()?;
        let (name, fee) = (&check.name, self.added.in_whole_units(18));
        let cause = match check.figures {
            Some(figures) => {
                let before = figures.spent.saturating_add(SMALLEST).saturating_sub(self.added);
                let [left, limit] =
                    [figures.limit.saturating_sub(before), figures.limit].map(|sum| sum.in_whole_units(18));
                format!("{left} of {limit} is left beside the payment; wait, or have the operator raise the cap")
            }
            None => check.detail,
        };
        Some(format!(
            "the network fee may come to {fee} of the chain's coin, which the policy refuses ({name}): {cause}"
        ))
    }

    fn failed_checks(&self, policy: &mut Policy) -> Result<Vec<Check>, Vec<Check>> {
        let (request, reading) = self.read(policy)?;
        let mut judge = |answers| {
            let facts = Facts { answers, ..self.facts.clone() };
            policy.judge(&request, &reading, &facts).map(|(checks, _)| checks).map_err(Fault::into_checks)
        };
        let answers = reading.questions.iter().zip(&self.facts.answers);
        let mut failed = judge(answers.map(|(question, answer)| self.with_fee(question, *answer)).collect())?;
        failed.retain(|check| !check.passed());
        if !failed.is_empty() {
            let regardless = judge(vec![Answer::default(); reading.questions.len()])?;
            failed.retain(|check| !regardless.contains(check));
        }
        Ok(failed)
    }

    /// A fee is no further payment and has no counterparty, so only the coin's spend bears on it.
    fn with_fee(&self, question: &Question, answer: Answer) -> Answer {
        match (question.scope, question.measure) {
            (Scope::Everyone | Scope::Agent, Measure::Spend { token: None, chain_id }) => {
                let is_here = chain_id.is_none_or(|id| id == self.chain_id);
                let more = if is_here { self.added.saturating_sub(SMALLEST) } else { Amount::default() };
                Answer { total: answer.total.saturating_add(more), ..answer }
            }
            _ => Answer::default(),
        }
    }
}
