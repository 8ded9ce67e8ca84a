//! Each field of a request, read on its own. A field that cannot be read holds
//! the sentence that says why.

use alloy_primitives::{U256, hex};

use crate::address::{self, Spelled};
use crate::amount::Written;
use crate::calldata::Input;
use crate::contract::{AmountStyle, Class, Payload, Request};
use crate::policy::{Caps, Policy};
use crate::wording::quote;
use crate::{chain, class};

pub struct Fields<'a> {
    pub to: Result<Spelled<'a>, String>,
    pub amount: Result<Option<Amount<'a>>, String>,
    pub chain_id: Result<u64, String>,
    pub spender: Result<Option<Spelled<'a>>, String>,
    pub token: Result<Token<'a>, String>,
    pub class: Result<Class, String>,
    /// None for a plain transfer or allowance.
    pub input: Result<Option<Input<'a>>, String>,
    /// None when the token is not one that the policy lists.
    pub caps: Option<&'a Caps>,
}

#[derive(Clone, Copy)]
pub enum Token<'a> {
    /// The request is in the native coin.
    None,
    Address(Spelled<'a>),
    /// Something like a symbol, which no policy can list.
    Name,
}

#[derive(Clone, Copy)]
pub struct Amount<'a> {
    pub written: Written<'a>,
    /// Certain only when the policy lists the asset.
    pub base_units: Option<U256>,
}

impl<'a> Fields<'a> {
    pub fn read(policy: &'a Policy, request: &'a Request) -> Self {
        let chain_id = chain::parse(&request.chain_id);
        let token = request.token.as_deref().map_or(Ok(Token::None), token);
        let caps = match (&token, &chain_id) {
            (Ok(Token::None), Ok(id)) => Some(policy.assets.native(*id)),
            (Ok(Token::None), Err(_)) => Some(&policy.assets.ether),
            (Ok(Token::Address(token)), _) => policy.assets.tokens.get(&token.address),
            (Ok(Token::Name) | Err(_), _) => None,
        };
        let is_given = |text: &&str| !text.is_empty() || request.payload.is_none();
        let amount_text = request.amount.as_deref().filter(is_given);
        Self {
            to: address::parse(&request.to),
            amount: amount_text.map(|text| amount(policy, text, request.amount_style, caps)).transpose(),
            chain_id,
            spender: request.spender.as_deref().map(address::parse).transpose(),
            token,
            class: request.class.as_deref().map_or(Ok(Class::ValueTransfer), class::parse),
            input: request.payload.as_ref().map_or(Ok(None), input),
            caps,
        }
    }
}

fn token(text: &str) -> Result<Token<'_>, String> {
    let trimmed = text.trim();
    let not_a_token = || {
        format!("{} is not a token; give the token's address, or no token at all to pay the native coin", quote(text))
    };
    match address::parse(text) {
        Ok(token) if token.address == address::ZERO => Err(not_a_token()),
        Ok(token) => Ok(Token::Address(token)),
        Err(_) if trimmed.is_empty() || trimmed.eq_ignore_ascii_case("native") => Err(not_a_token()),
        Err(failed_checksum) if address::parse_any_case(text).is_ok() => Err(failed_checksum),
        Err(_) => Ok(Token::Name),
    }
}

fn amount<'a>(policy: &Policy, text: &'a str, style: AmountStyle, caps: Option<&Caps>) -> Result<Amount<'a>, String> {
    let written = Written::parse(text, style)?;
    let base_units = match caps {
        Some(caps) => Some(written.base_units(&caps.asset)?),
        None if style == AmountStyle::WholeUnits => None,
        // The request will be refused. pi-crypto-gate reports its amount as if in ether.
        None => written.base_units(&policy.assets.ether.asset).ok(),
    };
    Ok(Amount { written, base_units })
}

fn input(payload: &Payload) -> Result<Option<Input<'_>>, String> {
    match payload {
        Payload::NamedCall(call) => Ok(Some(Input::Named {
            function: &call.function,
            arguments: call.arguments.as_deref().filter(|text| !text.is_empty()),
        })),
        Payload::Calldata(text) => match hex::decode(text.trim()) {
            Ok(bytes) if text.trim().starts_with("0x") => Ok((!bytes.is_empty()).then_some(Input::Calldata(bytes))),
            _ => Err(format!("{} is not calldata; write `0x` and an even number of hex digits", quote(text))),
        },
    }
}
