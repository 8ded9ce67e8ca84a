//! A call's parameters, read strictly. What is not understood is refused.

use alloy_primitives::{Address, B256, U256};
use serde_json::value::RawValue;

use super::fault::{Code, DELEGATION, Fault};
use crate::request::{Payload, Request};
use crate::signing::{TypedData, address, bytes, object, string, unsigned};
use crate::text::clipped;

/// The gate chooses these itself, so a client's are dropped.
const DROPPED: [&str; 7] =
    ["accessList", "gas", "gasLimit", "gasPrice", "maxFeePerGas", "maxPriorityFeePerGas", "nonce"];

fn parsed<T>(raw: &RawValue, name: &str, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, Fault> {
    let wrong = || Fault::params(format!("`{name}` must be {form}, not `{}`", clipped(raw.get(), 100)));
    string(raw).and_then(|text| parse(&text)).ok_or_else(wrong)
}

fn address_in(raw: &RawValue, name: &str) -> Result<Address, Fault> {
    parsed(raw, name, "an address, in one letter case or with its checksum", address)
}

/// Nodes differ on whether digits without `0x` are hex.
fn quantity(raw: &RawValue, name: &str) -> Result<U256, Fault> {
    parsed(raw, name, "a number in hex, such as \"0x1f\"", |text| unsigned(text).filter(|_| text.starts_with("0x")))
}

fn check_own(raw: &RawValue, wallet: Address) -> Result<(), Fault> {
    match address_in(raw, "from")? {
        own if own == wallet => Ok(()),
        other => Err(Fault::new(Code::Unauthorized, format!("the gate's wallet is {wallet}, not {other}"))),
    }
}

/// The request that `eth_sendTransaction` makes, in one spelling and without a purpose.
pub(super) fn transaction(params: &[Box<RawValue>], chain_id: u64, wallet: Address) -> Result<Request, Fault> {
    let [transaction] = params else { return Err(Fault::params("give one parameter, the transaction")) };
    let mut members = object(transaction.get(), "the transaction").map_err(Fault::params)?;
    members.retain(|name, raw| raw.get() != "null" && !DROPPED.contains(&name.as_str()));
    let refuse = |why: &str| Err(Fault::new(Code::Unsupported, format!("the transaction is refused: {why}")));
    let mut number = |name| members.remove(name).map(|raw| quantity(raw, name)).transpose();
    let (kind, chain, value) = (number("type")?.unwrap_or_default(), number("chainId")?, number("value")?);
    if kind == U256::from(4) || members.contains_key("authorizationList") {
        return refuse(DELEGATION);
    }
    if kind > U256::from(2) {
        return refuse("only types 0, 1 and 2 are sent");
    }
    if let Some(other) = chain.filter(|chain| *chain != U256::from(chain_id)) {
        return Err(Fault::new(
            Code::ChainDisconnected,
            format!("this URL is for chain {chain_id}, not chain {other}"),
        ));
    }
    members.remove("from").map(|raw| check_own(raw, wallet)).transpose()?;
    let Some(to) = members.remove("to") else {
        return refuse("with no `to` it creates a contract, which cannot be judged");
    };
    let mut calldata = |name| members.remove(name).map(|raw| parsed(raw, name, "bytes in hex", bytes)).transpose();
    let calldata = match (calldata("data")?, calldata("input")?) {
        (Some(data), Some(input)) if data != input => return Err(Fault::params("`data` and `input` differ")),
        (data, input) => data.or(input).filter(|calldata| !calldata.is_empty()),
    };
    if let Some(unknown) = members.keys().next() {
        return Err(Fault::params(format!("the gate sends no transaction with `{}`", clipped(unknown, 100))));
    }
    Ok(Request {
        payload: calldata.map(|calldata| Payload::Calldata(calldata.to_string())),
        ..Request::transfer(chain_id, address_in(to, "to")?.to_string(), value.unwrap_or_default().to_string())
    })
}

/// Clients give the typed data as JSON, or as a string of it.
pub(super) fn typed_data(params: &[Box<RawValue>], wallet: Address) -> Result<TypedData, Fault> {
    let [from, data] = params else { return Err(Fault::params("give two parameters, the address and the typed data")) };
    check_own(from, wallet)?;
    TypedData::parse(string(data).as_deref().unwrap_or(data.get())).map_err(Fault::params)
}

pub(super) fn hash(params: &[Box<RawValue>]) -> Result<B256, Fault> {
    let [hash] = params else { return Err(Fault::params("give one parameter, the transaction's hash")) };
    parsed(hash, "hash", "32 bytes in hex", |text| B256::try_from(&**bytes(text)?).ok())
}
