//! Fixing what a cleared request has signed, and learning from the chain what became of it.

use alloy_primitives::{Address, B256, Bytes, U256};
use alloy_sol_types::SolCall;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Authorization, Meaning, Signing, bytes, unsigned};
use crate::action::Action;
use crate::http::text;
use crate::json::Digest;
use crate::request::Request;
use crate::time::Time;

alloy_sol_types::sol! {
    function authorizationState(address authorizer, bytes32 nonce) returns (bool);
}

/// What the ledger keeps of a signature. Signing is deterministic, so this gives the same one again,
/// and no export of the log holds anything that could be spent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft {
    /// What the key signs.
    pub hash: B256,
    /// The token and the transfer, if it is for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<(Address, Authorization)>,
}

/// What became of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// It has done its work, or must be taken to have: it is no transfer, or its nonce is spent.
    Used,
    /// It can still move money.
    Pending,
    /// It never moved money, and no longer can.
    Expired,
}

/// What the wallet `own` is to sign for a cleared request, if `action` is what that means. `key` is
/// the rail's, and `ask` calls a node of the action's chain.
pub async fn draft<Answer: Future<Output = Result<Value, String>>>(
    request: &Request,
    action: &Action,
    key: Uuid,
    own: Address,
    now: Time,
    ask: impl Fn(&'static str, Value) -> Answer,
) -> Result<Draft, String> {
    let data = match request.signing.as_ref().ok_or("the request asks for no signature")? {
        Signing::TypedData { wallet, data } if *wallet == own => (**data).clone(),
        Signing::TypedData { wallet, .. } => return Err(format!("the gate's wallet is {own}, not {wallet}")),
        Signing::Offer(offer) => {
            let nonce = Digest::of_parts(&[b"spendgate authorization nonce", key.as_bytes()]);
            offer.typed_data(action.chain_id, &offer.authorization(own, nonce.0.into(), now.seconds()))?
        }
    };
    let transfer = match Meaning::of(&data, action.chain_id, own)? {
        meaning if !meaning.is(action) => return Err("what was judged is not what would be signed".to_owned()),
        meaning if meaning.is_misread(action) => {
            return Err(
                "unknown typed data needs an approver; take `signTypedData` out of the policy's `contracts`".to_owned()
            );
        }
        Meaning::Transfer { token, authorization } => Some((token, authorization)),
        _ => None,
    };
    if let Some((token, authorization)) = &transfer {
        authorization.check_bound(now)?;
        // A token that cannot answer could never show that the budget is free again.
        let Authorization { nonce, valid_before, .. } = authorization;
        match usage(*token, authorization, 1, ask).await? {
            Usage::Used => return Err(format!("token {token} has already taken an authorization with nonce {nonce}")),
            Usage::Pending if valid_before.0 > U256::from(now.seconds()) => {}
            _ => return Err(format!("the authorization's `validBefore`, {valid_before}, has passed")),
        }
    }
    Ok(Draft { hash: data.hash(), transfer })
}

impl Draft {
    /// What the newest block with this many confirmations shows, where the latest has one.
    pub async fn usage<Answer: Future<Output = Result<Value, String>>>(
        &self,
        confirmations: u64,
        ask: impl Fn(&'static str, Value) -> Answer,
    ) -> Result<Usage, String> {
        match &self.transfer {
            Some((token, authorization)) => usage(*token, authorization, confirmations, ask).await,
            None => Ok(Usage::Used),
        }
    }
}

/// The time and the nonce are read in one block, so that neither a lagging node nor a transfer
/// between two questions can make a used authorization look expired.
async fn usage<Answer: Future<Output = Result<Value, String>>>(
    token: Address,
    authorization: &Authorization,
    confirmations: u64,
    ask: impl Fn(&'static str, Value) -> Answer,
) -> Result<Usage, String> {
    let unreadable = || "the node gave no readable block".to_owned();
    let number = |block: &Value, pointer| text(block, pointer).and_then(unsigned).ok_or_else(unreadable);
    let mut block = ask("eth_getBlockByNumber", json!(["latest", false])).await?;
    if confirmations > 1 {
        let deep = number(&block, "/number")?.saturating_sub(U256::from(confirmations - 1));
        block = ask("eth_getBlockByNumber", json!([deep, false])).await?;
    }
    let hash: B256 = text(&block, "/hash").and_then(|hash| hash.parse().ok()).ok_or_else(unreadable)?;
    let call = authorizationStateCall { authorizer: authorization.from, nonce: authorization.nonce };
    let call = json!([{ "to": token, "data": Bytes::from(call.abi_encode()) }, { "blockHash": hash }]);
    let silent = format!("token {token} does not answer EIP-3009's `authorizationState`");
    let state = ask("eth_call", call).await.map_err(|cause| format!("{silent}: {cause}"))?;
    let state = state.as_str().and_then(bytes).filter(|word| word.len() == 32).ok_or(silent)?;
    Ok(if state.iter().any(|byte| *byte != 0) {
        Usage::Used
    } else if number(&block, "/timestamp")? >= authorization.valid_before.0 {
        Usage::Expired
    } else {
        Usage::Pending
    })
}
