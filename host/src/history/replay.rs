//! Checking that each recorded verdict is what its bundle gives on its recorded facts.

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use crate::bundle::Bundle;
use crate::decision::{Decision, Verdict};
use crate::error::Result;
use crate::event::{Costing, Event};
use crate::gate::{CHANGED, EXPIRED, FROZEN};
use crate::grant::Grant;
use crate::ledger::chain::Flaw;
use crate::module::{LoadedPolicies, Policy, Sandbox};
use crate::record::Record;

/// History moves from one policy to the next, so few need to stay loaded.
const LOADED_POLICIES: usize = 16;

/// Finds a bundle by its policy version.
type Find<'a> = dyn FnMut(&str) -> Result<Option<Arc<Bundle>>> + 'a;

struct Policies<'a> {
    find: Box<Find<'a>>,
    loaded: LoadedPolicies,
}

fn flaw(seq: u64, reason: &'static str, cause: String) -> Flaw {
    Flaw { seq: Some(seq), reason, detail: format!("record {seq} {cause}") }
}

impl Policies<'_> {
    /// The policy under which record `seq` was decided, or the flaw that it is not at hand.
    fn load(&mut self, seq: u64, version: &str) -> Result<Result<&mut Policy, Flaw>> {
        let find = || Ok((self.find)(version)?.filter(|bundle| bundle.policy_version() == version));
        let missing = || format!("was decided under {version}, and that bundle is not at hand; give it with --bundle");
        Ok(self.loaded.get(version, find)?.ok_or_else(|| flaw(seq, "bundle_missing", missing())))
    }
}

/// Re-runs a log's decisions, given its records in order.
pub struct Replay<'a> {
    policies: Policies<'a>,
    /// The grants of payments that have not ended.
    grants: HashMap<Uuid, Vec<Grant>>,
    /// How many decisions have been re-run.
    pub decisions: u64,
}

impl<'a> Replay<'a> {
    /// `find` gives the bundle with a policy version. No signature on it matters: the version is a
    /// hash of its content, and the record that names it is signed.
    pub fn new(sandbox: Sandbox, find: impl FnMut(&str) -> Result<Option<Arc<Bundle>>> + 'a) -> Self {
        let policies = Policies { find: Box::new(find), loaded: LoadedPolicies::new(sandbox, LOADED_POLICIES) };
        Self { policies, grants: HashMap::new(), decisions: 0 }
    }

    fn check_fee(&mut self, seq: u64, costing: &Costing, was_afforded: bool) -> Result<Option<Flaw>> {
        let policy = match self.policies.load(seq, &costing.policy_version)? {
            Ok(policy) => policy,
            Err(missing) => return Ok(Some(missing)),
        };
        let cause = match (costing.objection(policy), was_afforded) {
            (Some(objection), true) => format!("allows a fee, but its bundle gives: {objection}"),
            (None, false) => "refuses a fee that its bundle allows".to_owned(),
            _ => return Ok(None),
        };
        Ok(Some(flaw(seq, "verdict_mismatch", cause)))
    }

    /// What is wrong with this record's decision, if it has one and anything is.
    pub fn check(&mut self, record: Record) -> Result<Option<Flaw>> {
        let (Some(id), seq) = (record.id, record.seq) else { return Ok(None) };
        let is_recheck = matches!(record.event, Event::Rechecked(_));
        let recorded = match record.event {
            Event::Proposed(decision) | Event::Rechecked(decision) => decision,
            Event::Signed { transaction, costing: Some(costing) }
                if transaction.replaces.is_none() && costing.added != transaction.max_fee =>
            {
                return Ok(Some(flaw(seq, "verdict_mismatch", "was judged for another fee than it offers".to_owned())));
            }
            Event::Signed { costing: Some(costing), .. } => return self.check_fee(seq, &costing, true),
            Event::Unaffordable { costing, .. } => {
                self.grants.remove(&id);
                return self.check_fee(seq, &costing, false);
            }
            Event::Approved { grant, .. } => {
                self.grants.entry(id).or_default().push(*grant);
                return Ok(None);
            }
            Event::Executed { .. }
            | Event::Failed { .. }
            | Event::Lapsed {}
            | Event::Rejected { .. }
            | Event::Resolved { .. } => {
                self.grants.remove(&id);
                return Ok(None);
            }
            _ => return Ok(None),
        };
        self.decisions += 1;
        let flaw = |reason, cause| Ok(Some(flaw(seq, reason, cause)));
        let policy = match self.policies.load(seq, &recorded.policy_version)? {
            Ok(policy) => policy,
            Err(missing) => return Ok(Some(missing)),
        };
        let grants = self.grants.get(&id).map_or(&[][..], Vec::as_slice);
        let expired = policy.bundle().check_expiry(record.at).is_err();
        // The gate blocks for these reasons whatever the modules say. A freeze of the whole home may
        // have no record, but it stops a request before any facts are gathered.
        let by_the_gate = match recorded.reasons.as_slice() {
            [only] if only == FROZEN => recorded.facts.is_none(),
            [only] if only == EXPIRED => expired,
            [only] if only == CHANGED => is_recheck,
            _ => false,
        };
        if by_the_gate && recorded.verdict == Verdict::Block {
            return Ok(None);
        }
        match difference(policy, id, &recorded)? {
            Some(cause) => flaw("verdict_mismatch", cause),
            None if expired => flaw("verdict_mismatch", "was judged, though its bundle had expired".to_owned()),
            None if !is_approved(policy, id, &recorded, grants) => {
                flaw("approval_mismatch", "claims approvals for which the log has no valid grants".to_owned())
            }
            None => Ok(None),
        }
    }
}

fn difference(policy: &mut Policy, id: Uuid, recorded: &Decision) -> Result<Option<String>> {
    let prepared = policy.prepare(&recorded.request);
    let facts = || recorded.facts.clone().unwrap_or_default();
    let again = policy.decide(recorded.request.clone(), &prepared, Some(id.to_string()), |_| Ok(facts()))?;
    let outcome = |decision: &Decision| format!("{} {:?}", decision.verdict.name(), decision.reasons);
    Ok(if (again.verdict, &again.reasons, again.quorum) != (recorded.verdict, &recorded.reasons, recorded.quorum) {
        Some(format!("says {}, but its bundle gives {}", outcome(recorded), outcome(&again)))
    } else if (&again.effects, &again.proposal, again.action_hash)
        != (&recorded.effects, &recorded.proposal, recorded.action_hash)
    {
        Some("gives another action than its bundle reads in the request".to_owned())
    } else if (again.decision_hash, again.fingerprint) != (recorded.decision_hash, recorded.fingerprint) {
        Some("gives another key or fingerprint than its bundle derives".to_owned())
    } else {
        None
    })
}

/// A home's registered approver is not in the bundle, so where the policy names none, any key does.
fn is_approved(policy: &Policy, id: Uuid, decision: &Decision, grants: &[Grant]) -> bool {
    let approvers = &policy.terms().approvers;
    let covers = |grant: &&Grant| {
        (grant.decision_id, grant.action_hash) == (id, decision.action_hash)
            && decision.approved_by.contains(&grant.approver_key)
            && (approvers.is_empty() || approvers.contains(&grant.approver_key))
            && decision.reasons.iter().all(|reason| grant.reasons.contains(reason))
            && grant.is_signed()
    };
    let signers =
        || grants.iter().filter(covers).map(|grant| grant.approver_key).collect::<std::collections::HashSet<_>>();
    decision.approved_by.is_empty() || signers().len() >= decision.quorum as usize
}
