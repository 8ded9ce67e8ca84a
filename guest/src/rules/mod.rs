//! The rules, in the order in which their checks are listed.

mod budgets;
mod caps;
mod counterparty;
mod new_payees;
mod permission;
mod quorum;
mod twins;

use self::caps::Tally;
pub use self::counterparty::lost_payment;
pub use self::permission::{token_by_name, unlimited_allowance_to, unlisted_token};
use crate::contract::{Action, Check, Class, Facts, Judgement, Question, Verdict};
use crate::policy::{MAX_QUESTIONS, Policy};

impl Policy {
    /// Judges an action that [`Policy::prepare`] returned.
    pub fn evaluate(&self, action: &Action, facts: &Facts) -> Judgement {
        let refused = |check| Judgement { checks: vec![check], quorum: 1 };
        let tallies = match caps::tally(self, action) {
            Ok(tallies) => tallies,
            Err(check) => return refused(*check),
        };
        let Some(checks) = checks(self, action, &tallies, facts) else {
            let detail = "the answers do not fit this action's questions; prepare the request again";
            return refused(Check::block("invalid-facts", detail.to_owned()));
        };
        let is_held = checks.iter().any(|check| check.verdict == Verdict::Hold);
        Judgement { checks, quorum: if is_held { quorum::needed(self, &tallies, action) } else { 1 } }
    }
}

/// The questions whose answers [`checks`] takes, in the same order.
pub fn questions(policy: &Policy, action: &Action) -> Result<Vec<Question>, Box<Check>> {
    let tallies = caps::tally(policy, action)?;
    let mut questions = Vec::with_capacity(1);
    tallies.iter().flat_map(|tally| &tally.caps.windows).for_each(|window| window.ask(&mut questions));
    budgets::claims(policy, &tallies, action).iter().for_each(|claim| claim.ask(&mut questions));
    let payees = new_payees::payees(policy, &tallies, action);
    questions.extend(payees.iter().map(|payee| payee.question(action.chain_id)));
    if questions.len() > MAX_QUESTIONS {
        let detail = format!(
            "the call's assets and payees need over {MAX_QUESTIONS} totals from the ledger; split it into smaller ones"
        );
        return Err(Check::block("batch-too-large", detail).into());
    }
    Ok(questions)
}

/// None if the answers do not fit the questions.
fn checks(policy: &Policy, action: &Action, tallies: &[Tally], facts: &Facts) -> Option<Vec<Check>> {
    let mut checks = Checks(Vec::with_capacity(10));

    checks.block("asset-not-configured", None);
    checks.block("action-not-allowed", permission::class(policy, action));
    checks.block("chain-not-allowed", permission::chain(policy, action.chain_id));
    checks.only_if_failed("token-not-on-chain", Verdict::Block, permission::token_chain(tallies, action.chain_id));
    checks.block("recipient-denylisted", counterparty::denylisted(policy, action));
    checks.block("recipient-not-allowlisted", counterparty::not_allowlisted(policy, action));
    let on_lookalike = if policy.allowlist.is_empty() { Verdict::Hold } else { Verdict::Block };
    checks.only_if_failed("lookalike-recipient", on_lookalike, counterparty::lookalike(policy, action));
    if action.effects.iter().any(|effect| effect.class == Class::Allowance) {
        checks.block("unlimited-allowance", permission::unlimited_allowance(policy, action));
    }
    caps::per_payment(tallies, &mut checks.0);
    let mut answers = facts.answers.iter();
    caps::per_window(tallies, facts, &mut answers, &mut checks.0)?;
    let (claims, payees) = (budgets::claims(policy, tallies, action), new_payees::payees(policy, tallies, action));
    let mut unknown = Vec::new();
    if facts.agent.is_empty() && !(claims.is_empty() && payees.is_empty()) {
        checks.0.push(budgets::history_unknown());
    } else {
        budgets::check(&claims, facts, &mut answers, &mut checks.0)?;
        unknown = new_payees::unknown(payees, &mut answers)?;
        if answers.next().is_some() {
            return None;
        }
    }

    if checks.0.iter().any(|check| check.verdict == Verdict::Block) {
        // No approval can lift a block, so nothing asks for one.
        checks.0.retain(|check| check.verdict != Verdict::Hold);
        caps::approval_threshold(tallies, true, &mut checks.0);
    } else {
        caps::approval_threshold(tallies, false, &mut checks.0);
        checks.only_if_failed("new-payee", Verdict::Hold, new_payees::fault(&unknown, action.chain_id));
        checks.only_if_failed("unreadable-call", Verdict::Hold, permission::unread(action));
        checks.only_if_failed("possible-duplicate", Verdict::Hold, twins::duplicate(facts));
    }
    Some(checks.0)
}

/// The checks so far. A rule gives its fault, or none when it passes.
struct Checks(Vec<Check>);

impl Checks {
    fn block(&mut self, name: &str, fault: Option<String>) {
        self.0.push(Check::new(name, Verdict::Block, fault));
    }

    fn only_if_failed(&mut self, name: &str, verdict: Verdict, fault: Option<String>) {
        if fault.is_some() {
            self.0.push(Check::new(name, verdict, fault));
        }
    }
}
