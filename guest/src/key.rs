//! A decision's identity: the SHA-256 of keeperguard's decision object.
//!
//! These hashes must never change. A payment is found again by them, so another
//! hash for the same decision would pay it twice.

use std::borrow::Cow;

use alloy_primitives::{U256, hex};
use sha2::{Digest as _, Sha256};

use crate::calldata::Input;
use crate::contract::{Class, Digest, Identity, Payload, Purpose, Request, to_words};
use crate::request::{Amount, Fields, Token};
use crate::{address, amount, class};

/// The members of a decision that can be spelled in more than one way.
#[derive(Default, PartialEq)]
struct Spelling<'a> {
    to: Cow<'a, str>,
    amount: Option<Cow<'a, str>>,
    token: Option<Cow<'a, str>>,
    spender: Option<Cow<'a, str>>,
    class: Option<&'a str>,
    calldata: Option<Cow<'a, str>>,
    function: Option<&'a str>,
    arguments: Option<Cow<'a, str>>,
}

/// None when some field of the request has no normal form.
pub fn identity(request: &Request, purpose: &Purpose, fields: &Fields) -> Option<Identity> {
    let chain_id = *fields.chain_id.as_ref().ok()?;
    let normal = normalised(fields)?;
    let spelled = as_spelled(request, fields, &normal);
    let decision_hash = hash(&normal, chain_id, purpose)?;
    let as_spelled_hash = if spelled == normal { decision_hash } else { hash(&spelled, chain_id, purpose)? };
    Some(Identity { decision_hash, as_spelled_hash })
}

fn normalised<'a>(fields: &Fields<'a>) -> Option<Spelling<'a>> {
    let mut spelling = Spelling {
        to: fields.to.as_ref().ok()?.checksummed(),
        amount: match fields.amount.as_ref().ok()? {
            Some(amount) => Some(whole_units(amount, fields)?.into()),
            None => None,
        },
        token: match fields.token.as_ref().ok()? {
            Token::None => None,
            Token::Address(token) => Some(token.checksummed()),
            Token::Name => return None,
        },
        spender: fields.spender.as_ref().ok()?.map(|spender| spender.checksummed()),
        ..Spelling::default()
    };
    let class = *fields.class.as_ref().ok()?;
    match fields.input.as_ref().ok()? {
        None => spelling.class = (class != Class::ValueTransfer).then(|| class::name(class)),
        Some(Input::Calldata(bytes)) => spelling.calldata = Some(hex::encode_prefixed(bytes).into()),
        Some(Input::Named { function, arguments }) => {
            spelling.function = Some(function);
            spelling.arguments = arguments.map(|text| with_checksummed_addresses(text).into());
        }
    }
    Some(spelling)
}

fn whole_units(amount: &Amount, fields: &Fields) -> Option<String> {
    match fields.caps {
        Some(caps) => Some(amount::format(amount.base_units?, caps.asset.decimals)),
        None => amount.written.whole_units(),
    }
}

fn as_spelled<'a>(request: &'a Request, fields: &Fields, normal: &'a Spelling) -> Spelling<'a> {
    let text = |field: &'a Option<String>| field.as_deref().map(Cow::from);
    let (calldata, arguments) = match &request.payload {
        Some(Payload::Calldata(calldata)) => (Some(calldata.into()), None),
        Some(Payload::NamedCall(call)) => (None, text(&call.arguments)),
        None => (None, None),
    };
    // To keeperguard `1` is a whole unit. One base unit must not be taken for that payment.
    let amount = match &fields.amount {
        Ok(Some(amount)) if !amount.written.is_bare_base_units() => text(&request.amount),
        _ => normal.amount.as_deref().map(Cow::from),
    };
    Spelling {
        to: request.to.as_str().into(),
        amount,
        token: text(&request.token),
        spender: text(&request.spender),
        class: normal.class.and(request.class.as_deref()),
        calldata: normal.calldata.as_ref().and(calldata),
        function: normal.function,
        arguments: normal.arguments.as_ref().and(arguments),
    }
}

/// Re-cases each quoted address, and changes nothing else.
fn with_checksummed_addresses(arguments: &str) -> String {
    let pieces = arguments.split('"').map(|piece| match (piece.len() == 42).then(|| address::parse(piece)) {
        Some(Ok(address)) => address.checksummed(),
        _ => piece.into(),
    });
    pieces.collect::<Vec<_>>().join("\"")
}

fn hash(spelling: &Spelling, chain_id: u64, purpose: &Purpose) -> Option<Digest> {
    let is_call = spelling.calldata.is_some() || spelling.function.is_some();
    let (to, amount) = (&*spelling.to, spelling.amount.as_deref());
    // In the order of their keys, as canonical JSON has them.
    let members = [
        ("action", spelling.class),
        ("agent", Some(purpose.agent.as_str())),
        ("amount", amount.filter(|_| !is_call)),
        ("chainId", Some(&chain_id.to_string())),
        ("contractAddress", is_call.then_some(to)),
        ("data", spelling.calldata.as_deref()),
        ("epoch", purpose.epoch.as_deref().filter(|epoch| !epoch.is_empty())),
        ("functionArgs", spelling.arguments.as_deref()),
        ("functionName", spelling.function),
        ("intent", Some(if is_call { "contract-call" } else { "transfer" })),
        ("reason", purpose.reason.as_deref()),
        ("recipientAddress", (!is_call).then_some(to)),
        ("spender", spelling.spender.as_deref()),
        ("tokenAddress", spelling.token.as_deref()),
        ("value", amount.filter(|_| is_call)),
    ];
    let mut json = Vec::with_capacity(512);
    for (key, value) in members {
        let Some(value) = value else { continue };
        json.push(if json.is_empty() { b'{' } else { b',' });
        serde_json::to_writer(&mut json, key).ok()?;
        json.push(b':');
        match key {
            "chainId" => json.extend(value.as_bytes()),
            _ => serde_json::to_writer(&mut json, value).ok()?,
        }
    }
    json.push(b'}');
    Some(to_words(U256::from_be_bytes::<32>(Sha256::digest(json).into())))
}
