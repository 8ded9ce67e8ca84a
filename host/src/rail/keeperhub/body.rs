//! An action as the body of a request to KeeperHub.

use alloy_primitives::{Address, hex};
use serde_json::{Map, Value, json};

use crate::abi::Function;
use crate::action::{Action, Call, Class};

/// KeeperHub reads a call's `value` with these decimals on every chain.
const NATIVE_DECIMALS: u8 = 18;

/// The route and the body's members. Absent fields are left out, since `null` is an error there.
pub(super) fn build(action: &Action) -> Result<(&'static str, Map<String, Value>), String> {
    let mut body = Map::new();
    let mut set = |member: &str, value: Value| drop(body.insert(member.to_owned(), value));
    set("chainId", action.chain_id.into());
    let decimals = if action.asset.token.is_some() { action.asset.decimals } else { NATIVE_DECIMALS };
    let amount = action.amount.in_whole_units(decimals);
    let route = match (&action.call, action.asset.token.zip(action.spender)) {
        (Some(call), _) => {
            let payable = !action.amount.0.is_zero();
            if payable {
                set("value", amount.into());
            }
            contract_call(action.to, call, payable, &mut set)?
        }
        (None, Some((token, spender))) if action.class == Class::Allowance => {
            let approve = Function::parse("approve(address,uint256)").ok_or("the ABI of `approve` cannot be read")?;
            set("contractAddress", json!(token));
            function_call(&approve, &json!([spender, action.amount]), false, &mut set)
        }
        (None, _) => {
            set("recipientAddress", json!(action.to));
            set("amount", amount.into());
            action.asset.token.into_iter().for_each(|token| set("tokenAddress", json!(token)));
            "transfer"
        }
    };
    Ok((route, body))
}

const CONTRACT_CALL: &str = "contract-call";

fn contract_call(
    contract: Address,
    call: &Call,
    payable: bool,
    set: &mut impl FnMut(&str, Value),
) -> Result<&'static str, String> {
    set("contractAddress", json!(contract));
    match &call.function {
        // A person approved this bare name and these arguments. KeeperHub finds the ABI.
        Some(name) if call.calldata.is_empty() => {
            set("functionName", name.as_str().into());
            call.arguments.iter().for_each(|arguments| set("functionArgs", arguments.as_str().into()));
        }
        Some(signature) => {
            let read =
                Function::parse(signature).and_then(|function| Some((function.arguments(&call.calldata)?, function)));
            let (arguments, function) = read.ok_or("the calldata is not a call to the function that was judged")?;
            function_call(&function, &arguments.into(), payable, set);
        }
        None => set("data", hex::encode_prefixed(&call.calldata).into()),
    }
    Ok(CONTRACT_CALL)
}

/// With an ABI of this one function, KeeperHub cannot pick another overload.
fn function_call(
    function: &Function,
    arguments: &Value,
    payable: bool,
    set: &mut impl FnMut(&str, Value),
) -> &'static str {
    set("functionName", function.name().into());
    set("functionArgs", arguments.to_string().into());
    set("abi", function.abi(payable).to_string().into());
    CONTRACT_CALL
}
