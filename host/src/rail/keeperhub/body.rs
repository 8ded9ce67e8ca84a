//! An action as the body of a request to KeeperHub.

use alloy_primitives::hex;
use serde_json::{Value, json};

use crate::abi::Function;
use crate::action::{Action, Call, Class};
use crate::json;
use crate::report::merged;

/// KeeperHub reads a call's `value` with these decimals on every chain.
const NATIVE_DECIMALS: u8 = 18;
/// The functions with which a token may report failure by returning false.
const RETURN_A_FLAG: [&str; 4] = ["transfer", "transferFrom", "approve", "increaseAllowance"];

/// A request. Absent members are left out, since `null` is an error there.
pub(super) struct Body {
    pub route: &'static str,
    members: Value,
    /// Goes as an ABI of its own, so that KeeperHub cannot pick another overload.
    function: Option<Function>,
    returns_flag: bool,
}

impl Body {
    pub(super) fn new(action: &Action) -> Result<Self, String> {
        let decimals = if action.asset.token.is_some() { action.asset.decimals } else { NATIVE_DECIMALS };
        let amount = action.amount.in_whole_units(decimals);
        let (route, members, function) = match (&action.call, action.asset.token.zip(action.spender)) {
            (Some(call), _) => {
                let value = (!action.amount.0.is_zero()).then(|| json!({ "value": amount }));
                let (called, function) = called(call)?;
                ("contract-call", merged([json!({ "contractAddress": action.to }), json!(value), called]), function)
            }
            (None, Some((token, spender))) if action.class == Class::Allowance => {
                let approve =
                    Function::parse("approve(address,uint256)").ok_or("the ABI of `approve` cannot be read")?;
                let called = named(approve.name(), Some(json!([spender, action.amount]).to_string()));
                ("contract-call", merged([json!({ "contractAddress": token }), called]), Some(approve))
            }
            (None, _) => {
                let token = action.asset.token.map(|token| json!({ "tokenAddress": token }));
                ("transfer", merged([json!({ "recipientAddress": action.to, "amount": amount }), json!(token)]), None)
            }
        };
        let members = merged([members, json!({ "chainId": action.chain_id })]);
        Ok(Self { route, members, function, returns_flag: false })
    }

    /// Declares that the function returns a flag, if it is one that may. Only for a contract that
    /// is known to return something: KeeperHub will not send a call whose result does not fit the
    /// ABI, and tokens such as USDT return nothing.
    pub(super) fn expect_flag(&mut self) -> bool {
        self.returns_flag = self.function.as_ref().is_some_and(|function| RETURN_A_FLAG.contains(&function.name()));
        self.returns_flag
    }

    pub(super) fn text(&self, simulate: bool) -> String {
        let payable = self.members.get("value").is_some();
        let abi = self.function.as_ref().map(|function| function.abi(payable, self.returns_flag).to_string());
        let (abi, simulate) = (abi.map(|abi| json!({ "abi": abi })), simulate.then(|| json!({ "simulate": true })));
        json::canonical(merged([self.members.clone(), json!(abi), json!(simulate)]))
    }
}

fn named(name: &str, arguments: Option<String>) -> Value {
    merged([json!({ "functionName": name }), json!(arguments.map(|arguments| json!({ "functionArgs": arguments })))])
}

/// The members that say what is called, and the function if it is known.
fn called(call: &Call) -> Result<(Value, Option<Function>), String> {
    Ok(match &call.function {
        // A person approved this bare name and these arguments. KeeperHub finds the ABI.
        Some(name) if call.calldata.is_empty() => (named(name, call.arguments.clone()), None),
        // Tuples go as objects: KeeperHub takes an array for the tuple's first member.
        Some(signature) => {
            let read =
                Function::parse(signature).and_then(|function| Some((function.arguments(&call.calldata)?, function)));
            let (arguments, function) = read.ok_or("the calldata is not a call to the function that was judged")?;
            (named(function.name(), Some(Value::from(arguments).to_string())), Some(function))
        }
        None => (json!({ "data": hex::encode_prefixed(&call.calldata) }), None),
    })
}
