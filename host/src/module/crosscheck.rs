//! Checks that an action is the request's own, so that no module can redirect a payment.

use alloy_primitives::{Address, hex};
use serde_json::Value;

use crate::abi::Function;
use crate::action::{Action, Call, Class};
use crate::request::{Payload, Request};

const MOST_EFFECTS: usize = 1024;

fn hex_of(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix("0X").unwrap_or(text)
}

fn names(text: Option<&String>, address: Option<Address>) -> bool {
    text.map(|text| hex_of(text).parse::<Address>().ok()) == address.map(Some)
}

/// Returns which part of the action is not the request's, if any is.
pub(super) fn mismatch(request: &Request, action: &Action) -> Option<&'static str> {
    let on_its_chain = action.effects.iter().all(|effect| effect.chain_id == action.chain_id);
    let parts = [
        ("chain", request.chain_id.trim().parse() == Ok(action.chain_id) && on_its_chain),
        ("recipient", names(Some(&request.to), Some(action.to))),
        ("token", names(request.token.as_ref(), action.asset.token)),
        ("spender", names(request.spender.as_ref(), action.spender)),
        ("calldata", is_own_call(request.payload.as_ref(), action.call.as_ref())),
        ("effects", action.effects.len() <= MOST_EFFECTS && counts_what_it_sends(action)),
    ];
    parts.into_iter().find(|(_, is_own)| !is_own).map(|(part, _)| part)
}

fn is_own_call(payload: Option<&Payload>, call: Option<&Call>) -> bool {
    let signed = |call: &Call| Function::parse(call.function.as_deref()?);
    match (payload, call) {
        (None, None) => true,
        (Some(Payload::Calldata(data)), None) => hex::decode(hex_of(data)).is_ok_and(|data| data.is_empty()),
        (Some(Payload::Calldata(data)), Some(call)) => {
            hex::decode(hex_of(data)).is_ok_and(|data| data == *call.calldata)
                && (call.function.is_none()
                    || signed(call).is_some_and(|function| function.arguments(&call.calldata).is_some()))
        }
        (Some(Payload::NamedCall { .. }), Some(call)) if call.calldata.is_empty() => true,
        (Some(Payload::NamedCall { function: asked, arguments }), Some(call)) => signed(call).is_some_and(|function| {
            let arguments = arguments.as_deref().filter(|text| !text.trim().is_empty()).unwrap_or("[]");
            let arguments = serde_json::from_str::<Vec<Value>>(arguments).ok();
            function.answers_to(asked)
                && arguments
                    .and_then(|arguments| function.encode(&arguments))
                    .is_some_and(|data| data == *call.calldata)
        }),
        _ => false,
    }
}

fn counts_what_it_sends(action: &Action) -> bool {
    if action.call.is_some() {
        let native = action.effects.iter().filter(|effect| effect.spends() && effect.asset.token.is_none());
        let counted = native.fold(Default::default(), |sum, effect| effect.amount.saturating_add(sum));
        return action.asset.token.is_none() && action.amount <= counted;
    }
    let counterparty = if action.class == Class::Allowance {
        action.spender.filter(|_| action.asset.token.is_some())
    } else {
        Some(action.to)
    };
    matches!(&*action.effects, [effect]
        if (effect.class, &effect.asset, effect.amount, Some(effect.counterparty)) == (action.class, &action.asset, action.amount, counterparty))
}
