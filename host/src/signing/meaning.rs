//! What typed data would let its holder do, as the request that a module can judge.

use alloy_primitives::aliases::{U48, U160};
use alloy_primitives::{Address, B256, Bytes, U256};
use alloy_sol_types::SolCall;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TypedData;
use crate::action::{Action, Amount, Class};
use crate::request::{Payload, Request};

pub(super) const TRANSFER: &str = "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)";
const RECEIVE: &str = "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)";
const PERMIT: &str = "Permit(address owner,address spender,uint256 value,uint256 nonce,uint256 deadline)";
const DAI_PERMIT: &str = "Permit(address holder,address spender,uint256 nonce,uint256 expiry,bool allowed)";

const DETAILS: &str = "PermitDetails(address token,uint160 amount,uint48 expiration,uint48 nonce)";
const PERMISSIONS: &str = "TokenPermissions(address token,uint256 amount)";
/// How each of Permit2's type strings begins, and the type of what it permits. One that begins with
/// an open list goes on with a witness, which is the spender's own and takes nothing more.
#[rustfmt::skip]
const PERMIT2: [(&str, &str); 6] = [
    ("PermitSingle(PermitDetails details,address spender,uint256 sigDeadline)", DETAILS),
    ("PermitBatch(PermitDetails[] details,address spender,uint256 sigDeadline)", DETAILS),
    ("PermitTransferFrom(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline)", PERMISSIONS),
    ("PermitBatchTransferFrom(TokenPermissions[] permitted,address spender,uint256 nonce,uint256 deadline)", PERMISSIONS),
    ("PermitWitnessTransferFrom(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,", PERMISSIONS),
    ("PermitBatchWitnessTransferFrom(TokenPermissions[] permitted,address spender,uint256 nonce,uint256 deadline,", PERMISSIONS),
];

mod calls {
    alloy_sol_types::sol! {
        function permit(address owner, ((address, uint160, uint48, uint48)[], address, uint256) batch, bytes signature);
        function signTypedData(bytes32 hash);
    }
}

/// An EIP-3009 authorization: anyone who holds its signature can make this transfer, once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// The wallet.
    pub from: Address,
    /// Who is paid.
    pub to: Address,
    /// In base units.
    pub value: Amount,
    /// In Unix seconds, like the next.
    pub valid_after: Amount,
    /// From when the token refuses it.
    pub valid_before: Amount,
    /// The token accepts each once.
    pub nonce: B256,
}

pub(super) enum Meaning {
    Transfer {
        token: Address,
        authorization: Authorization,
    },
    Allowance {
        token: Address,
        spender: Address,
        amount: U256,
    },
    /// Stands for the signature, and is never sent. The module knows where Permit2 is, and holds a
    /// call that it cannot read.
    Call {
        contract: Address,
        calldata: Bytes,
    },
}

fn field<T: std::str::FromStr>(of: &Value, name: &str) -> Result<T, String> {
    of.get(name)
        .and_then(Value::as_str)
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| format!("`{name}` is missing"))
}

impl Meaning {
    pub(super) fn of(data: &TypedData, chain_id: u64, wallet: Address) -> Result<Self, String> {
        let (type_string, message) = (data.type_string(), &data.message);
        let (chain, contract) =
            (field::<U256>(&data.domain, "chainId").ok(), field(&data.domain, "verifyingContract").ok());
        if let Some(other) = chain.filter(|chain| *chain != U256::from(chain_id)) {
            return Err(format!("the typed data is for chain {other}, not chain {chain_id}"));
        }
        let bound = || {
            let unbound = "typed data that moves money needs `chainId` and `verifyingContract` in its domain";
            contract.filter(|_| chain.is_some()).ok_or(unbound)
        };
        let token_of = |owner: &str| match field::<Address>(message, owner)? {
            owner if owner == wallet => Ok(bound()?),
            other => Err(format!("`{owner}` is {other}, but the gate's wallet is {wallet}")),
        };
        let is_permit2 = |&(start, permitted): &(&str, &str)| match type_string.strip_prefix(start) {
            Some(witness) if start.ends_with(',') => witness.contains(&format!("){permitted}")),
            rest => rest == Some(permitted),
        };
        Ok(match type_string.as_str() {
            TRANSFER | RECEIVE => Self::Transfer {
                token: token_of("from")?,
                authorization: Authorization::deserialize(message).map_err(|error| error.to_string())?,
            },
            PERMIT => Self::Allowance {
                token: token_of("owner")?,
                spender: field(message, "spender")?,
                amount: field(message, "value")?,
            },
            DAI_PERMIT => Self::Allowance {
                token: token_of("holder")?,
                spender: field(message, "spender")?,
                amount: if message.get("allowed") == Some(&Value::Bool(false)) { U256::ZERO } else { U256::MAX },
            },
            _ if PERMIT2.iter().any(is_permit2) => {
                Self::Call { contract: bound()?, calldata: permit2(message, wallet)? }
            }
            _ => Self::Call {
                contract: contract.unwrap_or(wallet),
                calldata: calls::signTypedDataCall { hash: data.hash() }.abi_encode().into(),
            },
        })
    }

    pub(super) fn request(&self, chain_id: u64) -> Request {
        let in_token = |class: Class, token: &Address, to: &Address, amount: U256| Request {
            class: Some(class.name().to_owned()),
            token: Some(token.to_string()),
            ..Request::transfer(chain_id, to.to_string(), amount.to_string())
        };
        match self {
            Self::Transfer { token, authorization: Authorization { to, value, .. } } => {
                in_token(Class::ExternalPayment, token, to, value.0)
            }
            Self::Allowance { token, spender, amount } => {
                Request { spender: Some(spender.to_string()), ..in_token(Class::Allowance, token, spender, *amount) }
            }
            Self::Call { contract, calldata } => Request {
                payload: Some(Payload::Calldata(calldata.to_string())),
                ..Request::transfer(chain_id, contract.to_string(), "0")
            },
        }
    }

    /// Whether it is unknown typed data that a module claims to have read. All that a module saw is its hash.
    pub(super) fn is_misread(&self, action: &Action) -> bool {
        matches!(self, Self::Call { calldata, .. } if calldata.starts_with(&calls::signTypedDataCall::SELECTOR))
            && action.call.as_ref().is_some_and(|call| call.unread.is_empty())
    }

    /// Whether a module read it as what it is. The host's check of any action leaves amounts out.
    pub(super) fn is(&self, action: &Action) -> bool {
        let moves = (action.asset.token, action.to, action.amount.0);
        match self {
            Self::Transfer { token, authorization: Authorization { to, value, .. } } => {
                action.class != Class::Allowance && moves == (Some(*token), *to, value.0)
            }
            Self::Allowance { token, spender, amount } => {
                action.class == Class::Allowance && moves == (Some(*token), *spender, *amount)
            }
            Self::Call { contract, calldata } => {
                action.to == *contract && action.call.as_ref().is_some_and(|call| call.calldata == *calldata)
            }
        }
    }
}

/// The call that would grant the same allowances.
fn permit2(message: &Value, owner: Address) -> Result<Bytes, String> {
    let permitted = match message.get("permitted").or(message.get("details")) {
        Some(Value::Array(items)) => items.as_slice(),
        one => one.map(std::slice::from_ref).unwrap_or_default(),
    };
    if permitted.is_empty() {
        return Err("the permit lists no token".to_owned());
    }
    // An amount too large for the call becomes the largest, which is read as unlimited.
    let allowance = |item| {
        Ok((field(item, "token")?, field::<U256>(item, "amount")?.saturating_to::<U160>(), U48::ZERO, U48::ZERO))
    };
    let allowances = permitted.iter().map(allowance).collect::<Result<_, String>>()?;
    let batch = (allowances, field(message, "spender")?, U256::ZERO);
    Ok(calls::permitCall { owner, batch, signature: Bytes::new() }.abi_encode().into())
}
