//! Reads a contract call into its effects. The calldata decides the class, and
//! a function given by name is encoded first, so that bytes are what is judged.

mod arguments;
mod batch;
mod function;
mod layout;
mod path;
mod reader;
mod signature;
mod standards;

use alloy_dyn_abi::parser::is_valid_identifier;
use alloy_primitives::U256;

pub use self::function::{Flow, Function, Meaning, Source};
pub use self::path::{Field, Path};
use self::reader::Reader;
pub use self::signature::Signature;
pub use self::standards::Standard;
use crate::contract::{Action, Address, Call, Check, Class, Effect, from_words, to_words};
use crate::policy::Policy;
use crate::wording::{list, quote};
use crate::{address, json};

/// A call as a request gives it.
pub enum Input<'a> {
    /// Never empty.
    Calldata(Vec<u8>),
    Named {
        function: &'a str,
        arguments: Option<&'a str>,
    },
}

/// The check that refuses a call.
type Refused = Box<Check>;

fn invalid(detail: String) -> Refused {
    Check::block("invalid-calldata", detail).into()
}

pub fn read(policy: &Policy, chain_id: u64, contract: Address, value: U256, input: &Input) -> Result<Action, Refused> {
    let mut reader = Reader::new(policy, chain_id);
    let (signature, calldata) = match *input {
        Input::Calldata(ref calldata) => (None, calldata.clone()),
        Input::Named { function, arguments } => {
            let known = standards::functions_at(policy, chain_id, contract);
            let encoded = encode(known, function.trim(), arguments.unwrap_or("[]")).map_err(invalid)?;
            if encoded.is_none() {
                let (function, contract) = (quote(function), address::format(contract));
                reader.unread.push(format!("function {function} of {contract} is not one that the policy can read"));
            }
            encoded.map_or((None, Vec::new()), |(signature, calldata)| (Some(signature), calldata))
        }
    };
    let function = reader.call(contract, value, &calldata, 0)?;
    let signature = signature.or_else(|| function.map(|function| function.signature.canonical.clone()));
    Ok(Action {
        class: summary(&reader.effects).or(function.map(|function| function.class)).unwrap_or(Class::ValueTransfer),
        chain_id,
        to: contract,
        spender: None,
        asset: policy.assets.native(chain_id).asset.clone(),
        amount: to_words(value),
        call: Some(Call { signature, calldata, unread: reader.unread }),
        effects: reader.effects,
    })
}

/// An allowance outlasts the call, so it is what an approver must see first.
fn summary(effects: &[Effect]) -> Option<Class> {
    let rank = |effect: &&Effect| (effect.class != Class::Allowance, from_words(effect.amount).is_zero());
    effects.iter().min_by_key(rank).map(|effect| effect.class)
}

/// The canonical signature and calldata of a named call. None for a bare name
/// that no known function has with that many arguments.
fn encode<'p>(
    known: impl Iterator<Item = &'p Function>,
    function: &str,
    arguments: &str,
) -> Result<Option<(String, Vec<u8>)>, String> {
    let items = json::parse_array(arguments)
        .map_err(|_| format!("{} is not a JSON array; write arguments like [\"0x…\", \"1000\"]", quote(arguments)))?;
    let encode_as = |signature: &Signature| {
        let values = arguments::sequence(&signature.parameters, &items)?;
        Ok(Some((signature.canonical.clone(), signature.encode(&values))))
    };
    if !is_valid_identifier(function) {
        return encode_as(&Signature::parse(function)?);
    }
    let signatures = known.map(|function| &function.signature);
    let mut namesakes: Vec<_> =
        signatures.filter(|known| known.name() == function && known.parameter_count() == items.len()).collect();
    namesakes.sort_by_key(|signature| signature.selector);
    namesakes.dedup_by_key(|signature| signature.selector);
    match namesakes.as_slice() {
        [] => Ok(None),
        [signature] => encode_as(signature),
        several => {
            let signatures = list(several.iter().map(|signature| format!("`{}`", signature.canonical)));
            Err(format!("{} could be any of {signatures}; give the full signature", quote(function)))
        }
    }
}
