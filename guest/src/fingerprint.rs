//! A hash of what an action does. Payments that share one are twins.

use alloy_primitives::U256;
use sha2::{Digest as _, Sha256};

use crate::address;
use crate::contract::{Action, Class, Digest, Effect, Payload, Request, from_words, to_words};
use crate::json::{self, Json};

/// Arguments nested deeper are hashed as they were written.
const MAX_NORMALISED_DEPTH: usize = 8;

pub fn of(action: &Action, request: &Request) -> Digest {
    let only_screens =
        |effect: &Effect| action.call.is_some() && effect.asset.token.is_none() && from_words(effect.amount).is_zero();
    let effects = action.effects.iter().filter(|effect| !only_screens(effect));
    let mut effects: Vec<_> = effects
        .map(|effect| (effect.class == Class::Allowance, effect.asset.token, effect.counterparty, effect.amount))
        .collect();
    effects.sort_unstable();

    let mut hasher = Sha256::new();
    hasher.update(action.chain_id.to_be_bytes());
    hasher.update((effects.len() as u64).to_be_bytes());
    for &(is_allowance, token, counterparty, amount) in &effects {
        hasher.update([u8::from(is_allowance)]);
        hasher.update(address::to_abi(token.unwrap_or(address::ZERO)));
        hasher.update(address::to_abi(counterparty));
        hasher.update(from_words(amount).to_be_bytes::<32>());
    }
    // Where the effects do not tell two calls apart, the calls themselves must.
    if let Some(call) = &action.call
        && (effects.is_empty() || !call.unread.is_empty())
    {
        hasher.update(address::to_abi(action.to));
        hash_text(&mut hasher, &call.calldata);
        if let (true, Some(Payload::NamedCall(named))) = (call.calldata.is_empty(), &request.payload) {
            hash_text(&mut hasher, named.function.trim().as_bytes());
            let arguments = json::parse_array(named.arguments.as_deref().unwrap_or_default());
            hash_arguments(&mut hasher, &arguments.unwrap_or_default(), MAX_NORMALISED_DEPTH);
        }
    }
    to_words(U256::from_be_bytes::<32>(hasher.finalize().into()))
}

/// Ignores spacing, the case of hex and whether a number is quoted.
fn hash_arguments(hasher: &mut Sha256, arguments: &[Json], depth: usize) {
    hasher.update("[");
    for argument in arguments {
        match (argument.string(), argument.array()) {
            (Some(text), _) if text.starts_with("0x") => hash_text(hasher, text.to_ascii_lowercase().as_bytes()),
            (Some(text), _) => hash_text(hasher, text.as_bytes()),
            (None, Some(items)) if depth > 0 => hash_arguments(hasher, &items, depth - 1),
            (None, _) => hash_text(hasher, argument.text().as_bytes()),
        }
    }
    hasher.update("]");
}

fn hash_text(hasher: &mut Sha256, text: &[u8]) {
    hasher.update((text.len() as u64).to_be_bytes());
    hasher.update(text);
}
