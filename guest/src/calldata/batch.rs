//! Takes a batch apart into its calls.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::U256;

use super::signature::decode;
use crate::address;
use crate::contract::Address;

/// How a batch function lays out its calls. Each is its last argument.
#[derive(Clone, Copy)]
pub enum Batch {
    /// `bytes[]`, each a call to the same contract.
    Multicall,
    /// Tuples of a target, perhaps `allowFailure` and a value, and calldata.
    Multicall3,
    /// Packed operation, target, value, length and calldata.
    MultiSend,
    /// A mode, and data that the mode gives a type.
    Erc7821,
}

pub struct Part {
    pub target: Address,
    pub value: U256,
    pub calldata: Vec<u8>,
}

/// The calls of a batch, as far as they can be read.
#[derive(Default)]
pub struct Contents {
    pub parts: Vec<Part>,
    /// Whether it has an ERC-7821 mode or `opData` whose meaning is the account's own.
    pub has_unread: bool,
}

pub enum Fault {
    Malformed,
    Delegatecall,
}

impl Batch {
    pub fn open(self, contract: Address, arguments: &DynSolValue) -> Result<Contents, Fault> {
        use DynSolValue::{Array, Bytes, FixedBytes};
        let parts = match (self, arguments.as_tuple().unwrap_or_default()) {
            (Self::Multicall, [.., Array(calls)]) => {
                let part = |call: &DynSolValue| {
                    Some(Part { target: contract, value: U256::ZERO, calldata: call.as_bytes()?.to_vec() })
                };
                calls.iter().map(part).collect::<Option<_>>().ok_or(Fault::Malformed)
            }
            (Self::Multicall3, [.., Array(calls)]) => tuples(calls),
            (Self::MultiSend, [Bytes(packed)]) => multi_send(packed),
            (Self::Erc7821, [FixedBytes(mode, _), Bytes(data)]) => {
                return erc7821(contract, &mode.0, data);
            }
            _ => Err(Fault::Malformed),
        }?;
        Ok(Contents { parts, has_unread: false })
    }
}

fn tuples(calls: &[DynSolValue]) -> Result<Vec<Part>, Fault> {
    let part = |call: &DynSolValue| {
        let [target, between @ .., calldata] = call.as_tuple()? else {
            return None;
        };
        Some(Part {
            target: address::from_abi(target.as_address()?),
            value: between.iter().find_map(DynSolValue::as_uint).map_or(U256::ZERO, |(value, _)| value),
            calldata: calldata.as_bytes()?.to_vec(),
        })
    };
    calls.iter().map(part).collect::<Option<_>>().ok_or(Fault::Malformed)
}

fn multi_send(mut packed: &[u8]) -> Result<Vec<Part>, Fault> {
    let mut parts = Vec::new();
    while let Some((operation, rest)) = packed.split_first() {
        let (part, rest) = match operation {
            0 => packed_part(rest).ok_or(Fault::Malformed)?,
            1 => return Err(Fault::Delegatecall),
            _ => return Err(Fault::Malformed),
        };
        parts.push(part);
        packed = rest;
    }
    Ok(parts)
}

fn packed_part(packed: &[u8]) -> Option<(Part, &[u8])> {
    let (target, rest) = packed.split_first_chunk::<20>()?;
    let (value, rest) = rest.split_first_chunk::<32>()?;
    let (length, rest) = rest.split_first_chunk::<32>()?;
    let (calldata, rest) = rest.split_at_checked(U256::from_be_bytes(*length).try_into().ok()?)?;
    let target = address::from_abi(target.into());
    Some((Part { target, value: U256::from_be_bytes(*value), calldata: calldata.to_vec() }, rest))
}

/// A mode is a call type, an execution type, four reserved bytes, a selector and
/// a payload, as in ERC-7579.
fn erc7821(contract: Address, mode: &[u8; 32], data: &[u8]) -> Result<Contents, Fault> {
    let [call_type, _, _, _, _, _, a, b, c, d, payload @ ..] = *mode;
    let is_plain = matches!(mode, [_, 0 | 1, 0, 0, 0, 0, ..]) && payload == [0; 22];
    let mut contents = Contents { parts: Vec::new(), has_unread: !is_plain };
    match (call_type, u32::from_be_bytes([a, b, c, d])) {
        (0xff, _) => return Err(Fault::Delegatecall),
        (1, 0 | 0x7821_0001) => add_erc7821_calls(&mut contents, data)?,
        (1, 0x7821_0002) => {
            let decoded = decode(&DynSolType::Tuple(vec![DynSolType::Array(DynSolType::Bytes.into())]), data);
            let Some([DynSolValue::Array(batches)]) = decoded.as_ref().and_then(DynSolValue::as_tuple) else {
                return Err(Fault::Malformed);
            };
            for batch in batches {
                add_erc7821_calls(&mut contents, batch.as_bytes().ok_or(Fault::Malformed)?)?;
            }
        }
        _ => contents.has_unread = true,
    }
    // Here the zero address means the account itself. Value sent to it is still
    // refused, since an account that lacks the convention would burn it.
    for part in &mut contents.parts {
        if part.target == address::ZERO && part.value.is_zero() {
            part.target = contract;
        }
    }
    Ok(contents)
}

fn add_erc7821_calls(contents: &mut Contents, data: &[u8]) -> Result<(), Fault> {
    let call = DynSolType::Tuple(vec![DynSolType::Address, DynSolType::Uint(256), DynSolType::Bytes]);
    let calls = DynSolType::Array(call.into());
    let decoded = decode(&DynSolType::Tuple(vec![calls.clone()]), data)
        .or_else(|| decode(&DynSolType::Tuple(vec![calls, DynSolType::Bytes]), data));
    let Some([DynSolValue::Array(calls), op_data @ ..]) = decoded.as_ref().and_then(DynSolValue::as_tuple) else {
        return Err(Fault::Malformed);
    };
    contents.parts.extend(tuples(calls)?);
    contents.has_unread |= op_data.iter().any(|op_data| op_data.as_bytes() != Some(&[]));
    Ok(())
}
