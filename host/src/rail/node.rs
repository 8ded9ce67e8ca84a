//! An EVM node of the operator's choosing, and what it shows of a payment.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use alloy_primitives::{Address, B256, U64, U256, b256, hex};
use reqwest::Method;
use serde_json::{Value, json};

use crate::action::{Asset, Class, Effect};
use crate::http::{self, Endpoint, READ_TIMEOUT, REPLY_BYTES, items, text};
use crate::module::Description;
use crate::text::clipped;

/// `Transfer(address,address,uint256)`
const TRANSFER: B256 = b256!("ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef");
/// `decimals()`
const DECIMALS: &str = "0x313ce567";
/// Holds a whole block, or all its logs.
pub(super) const BLOCK_BYTES: usize = 64 << 20;

/// A chain id, with a token and its decimals or alone.
type Agreed = (u64, Option<(Address, u8)>);

/// The nodes that confirm payments.
#[derive(Clone, Default)]
pub struct Nodes {
    /// For any chain that has none of its own.
    pub default: Option<Endpoint>,
    /// By chain id.
    pub by_chain: BTreeMap<u64, Endpoint>,
    /// What nodes have confirmed that cannot change.
    agreed: Arc<Mutex<HashSet<Agreed>>>,
}

pub(super) struct Node<'a> {
    endpoint: &'a Endpoint,
    chain_id: u64,
    agreed: &'a Mutex<HashSet<Agreed>>,
}

/// What a node says of a transaction.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Onchain {
    NotMined,
    Reverted,
    /// It succeeded, and shows the payment's effects.
    Paid,
    /// It succeeded, and does not.
    NoEffect,
}

impl Nodes {
    pub(super) fn of(&self, chain_id: u64) -> Option<Node<'_>> {
        let endpoint = self.by_chain.get(&chain_id).or(self.default.as_ref())?;
        Some(Node { endpoint, chain_id, agreed: &self.agreed })
    }
}

pub(super) fn parsed<T: std::str::FromStr>(value: &Value, pointer: &str) -> Option<T> {
    text(value, pointer)?.parse().ok()
}

/// The number in hex at a JSON pointer, if it fits.
pub(super) fn quantity(value: &Value, pointer: &str) -> Option<u64> {
    parsed::<U64>(value, pointer).map(|number| number.to())
}

/// A call's result, or the node's own error object with no secret in it.
pub(super) type Answered = Result<Value, Value>;

/// Fails if there is no JSON-RPC answer.
pub(super) async fn call(
    endpoint: &Endpoint,
    method: &str,
    params: Value,
    reply_bytes: usize,
) -> Result<Answered, String> {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
    let answer = endpoint.ask_up_to(reply_bytes, Method::POST, &[], |request| request.timeout(READ_TIMEOUT).body(body));
    let mut answer = answer.await.map_err(|silence| silence.cause)?;
    if let Some(error) = answer.body.get_mut("error").filter(|error| error.is_object()) {
        endpoint.secrets().for_each(|secret| http::redact(error, secret));
        return Ok(Err(error.take()));
    }
    answer.body.get_mut("result").map(|result| Ok(result.take())).ok_or_else(|| answer.status.as_str().to_owned())
}

/// The result, or else the cause in words.
pub(super) fn result(answer: Result<Answered, String>) -> Result<Value, String> {
    answer?.map_err(|error| clipped(text(&error, "/message").unwrap_or("it gave no cause"), 300))
}

impl Node<'_> {
    fn failed(&self, method: &str, cause: &str) -> String {
        format!("the node for chain {} failed at {method}: {}", self.chain_id, clipped(cause, 300))
    }

    /// For a caller outside the gate, from whom even a result must keep the URL's secrets. It takes no
    /// turn, so that slow reads hold up no payment.
    pub(super) async fn relay(&self, method: &str, params: Value) -> Result<Answered, String> {
        let answer = call(self.endpoint, method, params, REPLY_BYTES).await;
        let mut answer = answer.map_err(|cause| self.failed(method, &cause))?;
        // A secret that is all hex digits could occur in honest data, which must stay whole.
        for secret in self.endpoint.secrets().filter(|secret| !secret.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            answer.iter_mut().for_each(|result| http::redact(result, secret));
        }
        Ok(answer)
    }

    pub(super) async fn ask(&self, method: &str, params: Value) -> Result<Value, String> {
        let _turn = self.endpoint.turn().await;
        result(call(self.endpoint, method, params, BLOCK_BYTES).await).map_err(|cause| self.failed(method, &cause))
    }

    /// A number that fits 64 bits.
    pub(super) async fn count(&self, method: &str, params: Value) -> Result<u64, String> {
        self.number(method, params).await?.try_into().map_err(|_| self.failed(method, "the number is too large"))
    }

    pub(super) async fn number(&self, method: &str, params: Value) -> Result<U256, String> {
        let result = self.ask(method, params).await?;
        let number = parsed(&result, "").filter(|_| result != "0x");
        number.ok_or_else(|| format!("the node for chain {} gave no number for {method}", self.chain_id))
    }

    fn agreed(&self) -> std::sync::MutexGuard<'_, HashSet<Agreed>> {
        self.agreed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Like [`Self::check_chain`], asking again, before a conclusion that cannot be taken back.
    pub(super) async fn recheck_chain(&self) -> Result<(), String> {
        self.agreed().remove(&(self.chain_id, None));
        self.check_chain().await
    }

    /// Refuses a node that serves another chain.
    pub(super) async fn check_chain(&self) -> Result<(), String> {
        let wanted = self.chain_id;
        if !self.agreed().contains(&(wanted, None)) {
            let served = self.number("eth_chainId", json!([])).await?;
            if served != U256::from(wanted) {
                return Err(format!(
                    "the RPC URL serves chain {served}, not chain {wanted}; give each chain its own under [rpc_urls] in config.toml"
                ));
            }
            self.agreed().insert((wanted, None));
        }
        Ok(())
    }

    /// Refuses a token whose decimals are not the policy's.
    pub(super) async fn check_decimals(&self, asset: &Asset) -> Result<(), String> {
        let Some(token) = asset.token else { return Ok(()) };
        let fact = (self.chain_id, Some((token, asset.decimals)));
        if !self.agreed().contains(&fact) {
            let onchain = self.number("eth_call", json!([{ "to": token, "data": DECIMALS }, "latest"])).await;
            let onchain = onchain.map_err(|cause| format!("the decimals of token {token} cannot be read: {cause}"))?;
            if onchain != U256::from(asset.decimals) {
                return Err(format!(
                    "token {token} has {onchain} decimals onchain, but the policy says {}",
                    asset.decimals
                ));
            }
            self.agreed().insert(fact);
        }
        Ok(())
    }

    /// Refuses a node that serves another chain, or a token whose decimals are not the policy's.
    pub(super) async fn check_effects(&self, effects: &[Effect]) -> Result<(), String> {
        self.check_chain().await?;
        for effect in effects {
            self.check_decimals(&effect.asset).await?;
        }
        Ok(())
    }

    /// Checks the node against all that a policy allows on its chain.
    pub(super) async fn examine(&self, policy: &Description) -> Result<String, String> {
        self.check_chain().await?;
        for budget in &policy.budgets {
            if budget.chain_ids.is_empty() || budget.chain_ids.contains(&self.chain_id) {
                self.check_decimals(&budget.asset).await?;
            }
        }
        Ok("it serves this chain, and each token has the policy's decimals".to_owned())
    }

    /// Looks for `effects` in a transaction. `payers` are the wallets that a plain transfer may
    /// come from; a call may move another owner's tokens, and has only its token transfers checked.
    pub(super) async fn look_up(
        &self,
        hash: &str,
        effects: &[Effect],
        is_call: bool,
        payers: &[Address],
    ) -> Result<Onchain, String> {
        self.check_chain().await?;
        let receipt = self.ask("eth_getTransactionReceipt", json!([hash])).await?;
        self.weigh(hash, &receipt, effects, is_call, payers).await
    }

    /// Like [`Self::look_up`], with the transaction's receipt at hand.
    pub(super) async fn weigh(
        &self,
        hash: &str,
        receipt: &Value,
        effects: &[Effect],
        is_call: bool,
        payers: &[Address],
    ) -> Result<Onchain, String> {
        match text(receipt, "/status") {
            Some("0x1") => {}
            Some("0x0") => return Ok(Onchain::Reverted),
            _ => return Ok(Onchain::NotMined),
        }
        let mut logs: Vec<_> = items(receipt, "/logs").iter().collect();
        let certain = |effect: &&Effect| {
            effect.spends() && !effect.amount.0.is_zero() && (!is_call || effect.class == Class::ValueTransfer)
        };
        for effect in effects.iter().filter(certain) {
            let shown = match effect.asset.token {
                Some(token) => {
                    let word = |log, pointer| parsed::<B256>(log, pointer);
                    let found = logs.iter().position(|log| {
                        parsed(log, "/address") == Some(token)
                            && word(log, "/topics/0") == Some(TRANSFER)
                            && (is_call
                                || payers.is_empty()
                                || payers.iter().any(|payer| word(log, "/topics/1") == Some(payer.into_word())))
                            && word(log, "/topics/2") == Some(effect.counterparty.into_word())
                            && word(log, "/data") == Some(effect.amount.0.into())
                    });
                    found.map(|index| logs.swap_remove(index)).is_some()
                }
                None => is_call || self.shows_native(hash, receipt, effect, payers).await?,
            };
            if !shown {
                return Ok(Onchain::NoEffect);
            }
        }
        Ok(Onchain::Paid)
    }

    /// A sponsored transfer is an internal call with no log. Its evidence is the recipient in the
    /// calldata, and a balance that moved by at least the amount in that block.
    async fn shows_native(
        &self,
        hash: &str,
        receipt: &Value,
        effect: &Effect,
        payers: &[Address],
    ) -> Result<bool, String> {
        let transaction = self.ask("eth_getTransactionByHash", json!([hash])).await?;
        let (recipient, amount) = (effect.counterparty, effect.amount.0);
        if parsed(&transaction, "/to") == Some(recipient) {
            let is_own = payers.is_empty() || parsed(&transaction, "/from").is_some_and(|from| payers.contains(&from));
            return Ok(is_own && parsed(&transaction, "/value") == Some(amount));
        }
        let named =
            text(&transaction, "/input").is_some_and(|input| input.to_lowercase().contains(&hex::encode(recipient)));
        let Some(block) = parsed::<U256>(receipt, "/blockNumber").filter(|_| named) else { return Ok(false) };
        for (owner, gains) in [(recipient, true)].into_iter().chain(payers.iter().map(|payer| (*payer, false))) {
            let before = self.number("eth_getBalance", json!([owner, block.saturating_sub(U256::ONE)])).await?;
            let after = self.number("eth_getBalance", json!([owner, block])).await?;
            if (if gains { after.saturating_sub(before) } else { before.saturating_sub(after) }) >= amount {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
