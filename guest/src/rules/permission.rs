//! Rules on what may be done at all: assets, classes, chains, allowances, calls.

use super::caps::Tally;
use crate::contract::{Action, Address, Check, Class, from_words};
use crate::policy::Policy;
use crate::wording::{list, quote};
use crate::{address, amount, class};

/// The refusal of a token that has no caps.
pub fn unlisted_token(policy: &Policy, token: Address, chain_id: u64) -> Check {
    let name = address::format(token);
    let mut detail = format!(
        "token {name} has no caps in the policy; the operator can add it under `tokens`, with its real symbol and decimals: \
         \"{name}\": {{\"symbol\": \"<symbol>\", \"decimals\": <decimals>, \"chains\": [{chain_id}], \
         \"maxPerTx\": \"10.0\", \"maxPerDay\": \"50.0\", \"requireApprovalOver\": \"5.0\"}}"
    );
    if let Some(listed) = policy.listed_contracts.with_same_ends(token).filter(|listed| *listed != token) {
        detail += &format!(". Beware: it only looks like the listed {}", address::format(listed));
    }
    Check::block("asset-not-configured", detail)
}

/// The refusal of a token that is not given as an address.
pub fn token_by_name(policy: &Policy, name: &str) -> Check {
    let tokens = policy.assets.tokens.iter();
    let namesakes = tokens.filter(|(_, caps)| caps.asset.symbol.eq_ignore_ascii_case(name.trim()));
    let namesakes: Vec<_> = namesakes.map(|(token, _)| address::format(*token)).collect();
    let mut detail = format!("{} is not a token's address; write `0x` and 40 hex digits", quote(name));
    if !namesakes.is_empty() {
        detail += &format!(". The policy has that symbol for {}", list(namesakes.iter()));
    }
    Check::block("asset-not-configured", detail)
}

pub fn class(policy: &Policy, action: &Action) -> Option<String> {
    let mut classes = action.effects.iter().map(|effect| effect.class).chain([action.class]);
    let refused = class::name(classes.find(|class| !policy.classes.contains(class))?);
    let allowed = match policy.classes.as_slice() {
        [] => "nothing".to_owned(),
        classes => format!("only {}", list(classes.iter().map(|class| class::name(*class)))),
    };
    Some(format!(
        "`{refused}` is not allowed: the policy allows {allowed}; the operator can add it to `allowedActions`"
    ))
}

pub fn chain(policy: &Policy, chain_id: u64) -> Option<String> {
    if chain_id == 0 {
        return Some("chain 0 is no chain; give a real chain's id, such as 8453 for Base".to_owned());
    }
    if policy.chain_ids.is_empty() || policy.chain_ids.contains(&chain_id) {
        return None;
    }
    let allowed = list(policy.chain_ids.iter());
    Some(format!("chain {chain_id} is not allowed; use {allowed}, or have the operator add it to `chainAllowlist`"))
}

pub fn token_chain(tallies: &[Tally], chain_id: u64) -> Option<String> {
    let caps = tallies.iter().map(|tally| tally.caps).find(|caps| !caps.applies_on(chain_id))?;
    let (token, own) = (address::format(caps.asset.token?), list(caps.chain_ids.iter()));
    Some(format!(
        "token {token} is listed for chain {own}, not {chain_id}; pay on its own chain, or give the address it has on chain {chain_id}"
    ))
}

pub fn unlimited_allowance(policy: &Policy, action: &Action) -> Option<String> {
    let mut allowances = action.effects.iter().filter(|effect| effect.class == Class::Allowance);
    let unlimited = allowances.find(|effect| amount::is_unlimited(from_words(effect.amount)))?;
    unlimited_allowance_to(policy, unlimited.counterparty, &amount::name(&unlimited.asset))
}

/// The fault, if the policy sees one, in letting `spender` take any amount.
pub fn unlimited_allowance_to(policy: &Policy, spender: Address, asset_name: &str) -> Option<String> {
    (!policy.allow_unlimited_allowance).then(|| {
        let spender = address::format(spender);
        format!("this would let {spender} take any amount of {asset_name}; approve only the amount that is needed")
    })
}

pub fn unread(action: &Action) -> Option<String> {
    let (first, others) = action.call.as_ref()?.unread.split_first()?;
    let others = match others.len() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    Some(format!(
        "{first}{others}; a person must approve it, or the operator can describe the function under `contracts`"
    ))
}
