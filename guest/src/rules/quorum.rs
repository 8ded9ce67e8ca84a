//! How many distinct approvers a hold needs.

use alloy_primitives::U256;

use super::caps::Tally;
use crate::contract::Action;
use crate::policy::Policy;

/// An allowance counts as what it lets be taken, and a call that was not read could move anything.
pub fn needed(policy: &Policy, tallies: &[Tally], action: &Action) -> u32 {
    if action.call.as_ref().is_some_and(|call| !call.unread.is_empty()) {
        return policy.highest_quorum;
    }
    let by_amount = tallies.iter().flat_map(|tally| {
        let amount = tally.paid_or_allowed.unwrap_or(U256::MAX);
        tally.caps.quorums.iter().filter(move |quorum| amount >= quorum.from)
    });
    by_amount.fold(policy.quorum, |most, quorum| most.max(quorum.approvals))
}
