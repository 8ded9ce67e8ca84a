//! Rules on who is paid, or may take.

use std::collections::{BTreeMap, BTreeSet};

use alloy_primitives::U256;

use crate::address;
use crate::contract::{Action, Address, Class, from_words};
use crate::policy::Policy;

/// The fault in paying `recipient`, if nobody could ever get the money back.
pub fn lost_payment(recipient: Address, token: Option<Address>) -> Option<String> {
    let what = match recipient {
        address::ZERO => "the zero address",
        _ if token == Some(recipient) => "the token's own contract",
        _ => return None,
    };
    let recipient = address::format(recipient);
    Some(format!("{recipient} is {what}, where money is lost; give the recipient's address"))
}

/// Everyone who gains by an action. Revoking an allowance gives its spender nothing.
fn screened(action: &Action) -> impl Iterator<Item = Address> {
    let effects = action.effects.iter();
    let gains = effects.filter(|effect| effect.class != Class::Allowance || !from_words(effect.amount).is_zero());
    gains.map(|effect| effect.counterparty)
}

/// Everyone with whom the ledger counts an action as a payment.
pub fn all(action: &Action) -> BTreeSet<Address> {
    action.effects.iter().map(|effect| effect.counterparty).collect()
}

/// What each payee receives of one asset, if anything. A sum is none past 256 bits.
pub fn paid(action: &Action, token: Option<Address>) -> BTreeMap<Address, Option<U256>> {
    let mut sums = BTreeMap::new();
    for effect in action.effects.iter().filter(|effect| effect.asset.token == token) {
        let amount = from_words(effect.amount);
        if effect.class != Class::Allowance && !amount.is_zero() {
            let sum = sums.entry(effect.counterparty).or_insert(Some(U256::ZERO));
            *sum = sum.and_then(|sum| sum.checked_add(amount));
        }
    }
    sums
}

pub fn denylisted(policy: &Policy, action: &Action) -> Option<String> {
    let denied = address::format(screened(action).find(|party| policy.denylist.contains(*party))?);
    Some(format!("{denied} is on the denylist; only the operator can take it off `recipientDenylist`"))
}

pub fn not_allowlisted(policy: &Policy, action: &Action) -> Option<String> {
    if policy.allowlist.is_empty() {
        return None;
    }
    let stranger = address::format(screened(action).find(|party| !policy.allowlist.contains(*party))?);
    Some(format!(
        "{stranger} is not on the allowlist; check the address, or have the operator add it to `recipientAllowlist`"
    ))
}

pub fn lookalike(policy: &Policy, action: &Action) -> Option<String> {
    let lists = [&policy.allowlist, &policy.listed_contracts];
    let mut strangers = screened(action).filter(|party| !lists.iter().any(|list| list.contains(*party)));
    strangers.find_map(|stranger| {
        let listed = address::format(lists.iter().find_map(|list| list.with_same_ends(stranger))?);
        let stranger = address::format(stranger);
        Some(format!(
            "{stranger} is not the listed {listed}, but starts and ends like it, as a poisoned address does; take the address from a source you trust"
        ))
    })
}
