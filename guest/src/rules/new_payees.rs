//! The hold on a first payment to a payee.
//!
//! Only money that has settled makes a payee known. A count would also take in
//! allowances and payments of nothing, and a total alone what is merely reserved.

use super::caps::{Answers, Tally};
use super::counterparty;
use crate::address;
use crate::amount::name;
use crate::contract::{Action, Address, Asset, Holding, Measure, Question, Scope, from_words};
use crate::policy::{MAX_SECONDS, Policy};
use crate::wording::list;

/// Someone whom an action pays in one asset.
pub struct Payee<'p> {
    address: Address,
    asset: &'p Asset,
}

impl Payee<'_> {
    /// One chain only: elsewhere the address may be another's, and the coin worthless.
    pub fn question(&self, chain_id: u64) -> Question {
        Question {
            measure: Measure::Spend(Holding { token: self.asset.token, chain_id: Some(chain_id) }),
            scope: Scope::Counterparty(self.address),
            window_seconds: MAX_SECONDS,
        }
    }
}

/// Those who must be known. Empty unless the policy holds new payees.
pub fn payees<'p>(policy: &Policy, tallies: &[Tally<'p>], action: &Action) -> Vec<Payee<'p>> {
    if !policy.hold_new_payees {
        return Vec::new();
    }
    let assets = tallies.iter().map(|tally| &tally.caps.asset);
    let paid = |asset: &'p Asset| {
        counterparty::paid(action, asset.token).into_keys().map(move |address| Payee { address, asset })
    };
    assets.flat_map(paid).collect()
}

/// Those to whom nothing has settled. None if the answers do not fit.
pub fn unknown<'p>(payees: Vec<Payee<'p>>, answers: &mut Answers) -> Option<Vec<Payee<'p>>> {
    let mut unknown = Vec::new();
    for payee in payees {
        let answer = answers.next()?;
        if answer.frees_at_ms.is_none() || from_words(answer.total).is_zero() {
            unknown.push(payee);
        }
    }
    Some(unknown)
}

pub fn fault(unknown: &[Payee], chain_id: u64) -> Option<String> {
    (!unknown.is_empty()).then(|| {
        let firsts = unknown.iter().map(|payee| format!("{} to {}", name(payee.asset), address::format(payee.address)));
        format!("no payment of {} has settled on chain {chain_id}; a person must approve the first", list(firsts))
    })
}
