//! The rules, in the order in which their checks are listed.

mod caps;
mod counterparty;
mod permission;
mod twins;

pub use self::caps::questions;
pub use self::counterparty::lost_payment;
pub use self::permission::{token_by_name, unlimited_allowance_to, unlisted_token};
use crate::contract::{Action, Check, Class, Facts, Judgement, Verdict};
use crate::policy::Policy;

impl Policy {
    /// Judges an action that [`Policy::prepare`] returned.
    pub fn evaluate(&self, action: &Action, facts: &Facts) -> Judgement {
        let checks = checks(self, action, facts).unwrap_or_else(|check| vec![*check]);
        Judgement { checks, quorum: 1 }
    }
}

/// Fails with the one check that keeps all others from running.
fn checks(policy: &Policy, action: &Action, facts: &Facts) -> Result<Vec<Check>, Box<Check>> {
    let tallies = caps::tally(policy, action)?;
    let mut checks = Checks(Vec::with_capacity(10));

    checks.block("asset-not-configured", None);
    checks.block("action-not-allowed", permission::class(policy, action));
    checks.block("chain-not-allowed", permission::chain(policy, action.chain_id));
    checks.only_if_failed("token-not-on-chain", Verdict::Block, permission::token_chain(&tallies, action.chain_id));
    checks.block("recipient-denylisted", counterparty::denylisted(policy, action));
    checks.block("recipient-not-allowlisted", counterparty::not_allowlisted(policy, action));
    let on_lookalike = if policy.allowlist.is_empty() { Verdict::Hold } else { Verdict::Block };
    checks.only_if_failed("lookalike-recipient", on_lookalike, counterparty::lookalike(policy, action));
    if action.effects.iter().any(|effect| effect.class == Class::Allowance) {
        checks.block("unlimited-allowance", permission::unlimited_allowance(policy, action));
    }
    caps::per_payment(&tallies, &mut checks.0);
    caps::per_window(&tallies, facts, &mut checks.0)?;

    if checks.0.iter().any(|check| check.verdict == Verdict::Block) {
        // No approval can lift a block, so nothing asks for one.
        checks.0.retain(|check| check.verdict != Verdict::Hold);
        caps::approval_threshold(&tallies, true, &mut checks.0);
    } else {
        caps::approval_threshold(&tallies, false, &mut checks.0);
        checks.only_if_failed("unreadable-call", Verdict::Hold, permission::unread(action));
        checks.only_if_failed("possible-duplicate", Verdict::Hold, twins::duplicate(facts));
    }
    Ok(checks.0)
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
