//! From a request as spelled to an action, or to the reasons why it has none.

mod fields;

use alloy_primitives::U256;

pub use self::fields::{Amount, Fields, Token};
use crate::contract::{Action, AmountStyle, Check, Class, Effect, Prepared, Reading, Refusal, Request, to_words};
use crate::policy::Policy;
use crate::wording::quote;
use crate::{address, calldata, fingerprint, key, rules};

impl Policy {
    /// Reads a request into an action and the questions that judging it needs.
    pub fn prepare(&self, request: &Request) -> Prepared {
        let fields = Fields::read(self, request);
        let purpose = request.purpose.as_ref();
        let read = read_action(self, request, &fields).and_then(|action| {
            let questions = rules::questions(self, &action).map_err(|check| vec![*check])?;
            Ok(Reading { fingerprint: purpose.map(|_| fingerprint::of(&action, request)), questions, action })
        });
        let outcome = match read {
            Ok(reading) => Ok(reading),
            Err(checks) => Err(Refusal {
                checks,
                amount: base_units(&fields).map(to_words),
                asset: fields.caps.map(|caps| caps.asset.clone()),
            }),
        };
        let identity = purpose.and_then(|purpose| key::identity(request, purpose, &fields));
        Prepared { identity, outcome }
    }
}

fn base_units(fields: &Fields) -> Option<U256> {
    fields.amount.as_ref().ok()?.as_ref()?.base_units
}

fn read_action(policy: &Policy, request: &Request, fields: &Fields) -> Result<Action, Vec<Check>> {
    let faults = faults(request, fields);
    let (true, Ok(to), Ok(chain_id), Ok(spender), Ok(token), Ok(class), Ok(input)) =
        (faults.is_empty(), &fields.to, &fields.chain_id, &fields.spender, &fields.token, &fields.class, &fields.input)
    else {
        return Err(faults);
    };
    let Some(caps) = fields.caps else {
        return Err(vec![match token {
            Token::Address(token) => rules::unlisted_token(policy, token.address, *chain_id),
            _ => rules::token_by_name(policy, request.token.as_deref().unwrap_or_default()),
        }]);
    };
    let amount = base_units(fields).unwrap_or_default();
    if let Some(input) = input {
        return calldata::read(policy, *chain_id, to.address, amount, input).map_err(|check| vec![*check]);
    }
    let spender = spender.map(|spender| spender.address);
    let effect = Effect {
        class: *class,
        chain_id: *chain_id,
        asset: caps.asset.clone(),
        counterparty: spender.filter(|_| *class == Class::Allowance).unwrap_or(to.address),
        amount: to_words(amount),
    };
    Ok(Action {
        class: effect.class,
        chain_id: effect.chain_id,
        to: to.address,
        spender,
        asset: effect.asset.clone(),
        amount: effect.amount,
        call: None,
        effects: vec![effect],
    })
}

/// What a request sets out to be, which decides the fields it needs.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Payment,
    Allowance,
    Call,
    /// Its class cannot be read, so no field can be called out of place.
    Unclear,
}

fn faults(request: &Request, fields: &Fields) -> Vec<Check> {
    let shape = match (&fields.input, &fields.class) {
        (Ok(Some(_)) | Err(_), _) => Shape::Call,
        (Ok(None), Ok(Class::Allowance)) => Shape::Allowance,
        (Ok(None), Ok(_)) => Shape::Payment,
        (Ok(None), Err(_)) => Shape::Unclear,
    };
    let mut faults = Vec::new();
    let mut note = |name, fault: Option<String>| {
        if let Some(detail) = fault {
            faults.push(Check::block(name, detail));
        }
    };
    note("invalid-recipient", recipient_fault(fields, shape));
    note("invalid-amount", amount_fault(request, fields, shape));
    note("invalid-chain", fields.chain_id.as_ref().err().cloned());
    note("invalid-spender", spender_fault(request, fields, shape));
    note("invalid-token", token_fault(request, fields, shape));
    note("invalid-action", fields.class.as_ref().err().cloned());
    note("invalid-calldata", fields.input.as_ref().err().cloned());
    faults
}

fn recipient_fault(fields: &Fields, shape: Shape) -> Option<String> {
    let token = match fields.token {
        Ok(Token::Address(token)) if shape == Shape::Payment => Some(token.address),
        _ => None,
    };
    match &fields.to {
        Ok(to) => rules::lost_payment(to.address, token),
        Err(fault) => Some(fault.clone()),
    }
}

fn amount_fault(request: &Request, fields: &Fields, shape: Shape) -> Option<String> {
    let needs_more_than_zero = shape == Shape::Payment && request.amount_style != AmountStyle::WholeUnits;
    match &fields.amount {
        Err(fault) => Some(fault.clone()),
        Ok(None) if shape != Shape::Call => Some("the request has no amount; give one".to_owned()),
        Ok(Some(amount)) if needs_more_than_zero && amount.written.is_zero() => {
            let text = quote(request.amount.as_deref().unwrap_or_default());
            Some(format!("{text} pays nothing; give an amount above zero"))
        }
        Ok(_) => None,
    }
}

fn spender_fault(request: &Request, fields: &Fields, shape: Shape) -> Option<String> {
    match (&fields.spender, shape) {
        (Err(fault), _) => Some(fault.clone()),
        (Ok(None), Shape::Allowance) => {
            Some("an allowance needs a spender; give the address that may take the tokens".to_owned())
        }
        (Ok(Some(spender)), Shape::Allowance) if spender.address == address::ZERO => {
            Some("the zero address cannot be a spender; give the address that may take the tokens".to_owned())
        }
        // With no class named, an allowance may have been meant. With one, the spender is only a label.
        (Ok(Some(spender)), Shape::Payment) if request.class.is_none() => Some(format!(
            "spender {} is given, but only an allowance has one; leave it out, or set the action to `allowance`",
            spender.checksummed()
        )),
        (Ok(Some(spender)), Shape::Call) => Some(format!(
            "spender {} is given with a call, whose arguments alone say who may spend; leave it out",
            spender.checksummed()
        )),
        (Ok(_), _) => None,
    }
}

fn token_fault(request: &Request, fields: &Fields, shape: Shape) -> Option<String> {
    match (&fields.token, &request.token) {
        (Err(fault), _) => Some(fault.clone()),
        (Ok(_), None) if shape == Shape::Allowance => {
            Some("an allowance needs a token, since the native coin has none; give the token's address".to_owned())
        }
        (Ok(_), Some(token)) if request.payload.is_some() => Some(format!(
            "token {} is given with a call, whose calldata alone says what moves; leave it out",
            quote(token)
        )),
        (Ok(_), _) => None,
    }
}
