//! From an action to a signed transaction: simulated, priced under the cap, and outbid when stuck.

use std::sync::{Arc, PoisonError};

use alloy_consensus::{SignableTransaction, Signed, TxEip1559};
use alloy_eips::eip2718::Encodable2718;
use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_signer::SignerSync;
use alloy_sol_types::{SolCall, sol};
use serde_json::json;
use tokio::sync::Semaphore;

use super::Wallet;
use super::price::Price;
use crate::action::{Action, Amount, Class};
use crate::event::SignedTransaction;
use crate::rail::node::parsed;

/// A transfer to an account with no code takes exactly this.
const PLAIN_GAS: u64 = 21_000;
/// The rest of a burst waits, and then finds the chain id and the price known.
const SIMULATIONS_AT_ONCE: usize = 8;
/// How many versions a node may go on refusing before the payment is cancelled.
const REFUSED_VERSIONS: usize = 3;
/// How many it may take and never mine. Every later payment waits for this one.
const UNMINED_VERSIONS: usize = 10;

sol! {
    function transfer(address to, uint256 amount) returns (bool);
    function transferFrom(address from, address to, uint256 amount) returns (bool);
    function approve(address spender, uint256 amount) returns (bool);
}

/// A transaction that lacks only its nonce and signature.
pub(crate) struct Draft {
    /// Its nonce is the node's count of the wallet's transactions, pending ones included.
    fields: TxEip1559,
    data_fee: U256,
    void: bool,
    replaces: Option<B256>,
}

/// How a transaction that is not mined stands.
pub(crate) struct Plight {
    /// It has waited for longer than it may.
    pub is_overdue: bool,
    /// The node does not have it, and did not take it.
    pub is_refused: bool,
    /// No earlier nonce holds it up.
    pub is_next: bool,
    /// How many transactions have its nonce.
    pub versions: usize,
}

/// The contract or recipient, the value and the calldata.
fn message(action: &Action) -> Result<(Address, U256, Bytes), String> {
    let amount = action.amount.0;
    Ok(match (&action.call, action.asset.token, action.spender) {
        (Some(call), ..) if call.calldata.is_empty() => {
            return Err("a node cannot look up a function by its name; give its full signature, or calldata".to_owned());
        }
        (Some(call), ..) => (action.to, amount, call.calldata.clone()),
        (None, Some(token), Some(spender)) if action.class == Class::Allowance => {
            (token, U256::ZERO, approveCall { spender, amount }.abi_encode().into())
        }
        (None, Some(token), _) => (token, U256::ZERO, transferCall { to: action.to, amount }.abi_encode().into()),
        (None, None, _) => (action.to, amount, Bytes::new()),
    })
}

fn gas_fee(fields: &TxEip1559) -> U256 {
    U256::from(fields.gas_limit) * U256::from(fields.max_fee_per_gas)
}

/// The fields of a transaction that the gate signed.
pub(super) fn fields_of(signed: &SignedTransaction) -> Result<TxEip1559, String> {
    let decoded = Signed::<TxEip1559>::eip2718_decode(&mut signed.raw.as_ref());
    decoded.map(Signed::strip_signature).map_err(|error| format!("{} cannot be read: {error}", signed.hash))
}

impl Draft {
    pub(crate) fn chain_id(&self) -> u64 {
        self.fields.chain_id
    }

    /// How many transactions of the wallet the node knows.
    pub(crate) fn count(&self) -> u64 {
        self.fields.nonce
    }

    pub(super) fn max_fee(&self) -> Amount {
        Amount(gas_fee(&self.fields).saturating_add(self.data_fee))
    }

    fn cost(&self) -> U256 {
        self.fields.value.saturating_add(self.max_fee().0)
    }

    /// Offers the going price, and at least an eighth more than `beaten`: nodes ask for a tenth.
    fn bid(&mut self, price: Price, cap: Amount, beaten: Option<&TxEip1559>) -> Result<(), String> {
        let above = |old: u128| old.saturating_add(old / 8 + 1);
        let (least, least_tip) =
            beaten.map_or((0, 0), |old| (above(old.max_fee_per_gas), above(old.max_priority_fee_per_gas)));
        let (least, tip) = (least.max(price.base + price.tip), least_tip.max(price.tip));
        let affordable = cap.0.saturating_sub(self.data_fee) / U256::from(self.fields.gas_limit.max(1));
        let offer = least.max(price.base.saturating_mul(2).saturating_add(tip)).min(affordable.saturating_to());
        (self.fields.max_fee_per_gas, self.fields.max_priority_fee_per_gas) = (offer.max(least), tip);
        if self.max_fee() > cap {
            let [fee, cap] = [self.max_fee(), cap].map(|amount| amount.in_whole_units(18));
            return Err(format!(
                "the network fee would be {fee} of the chain's coin, over the cap of {cap}; wait, or have the operator raise max_fee_gwei"
            ));
        }
        Ok(())
    }
}

impl Wallet {
    /// Tries an action at the node without moving money.
    pub(crate) async fn draft(&self, action: &Action) -> Result<Draft, String> {
        let turns = {
            let mut all = self.simulations.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(all.entry(action.chain_id).or_insert_with(|| Arc::new(Semaphore::new(SIMULATIONS_AT_ONCE))))
        };
        let _turn = turns.acquire().await;
        self.check(action).await?;
        self.simulate(action.chain_id, message(action)?, None).await
    }

    /// A transaction that does nothing but use up a nonce.
    pub(crate) async fn void(&self, chain_id: u64) -> Result<Draft, String> {
        self.void_over(chain_id, None).await
    }

    async fn void_over(&self, chain_id: u64, beaten: Option<&TxEip1559>) -> Result<Draft, String> {
        let draft = self.simulate(chain_id, (self.address(), U256::ZERO, Bytes::new()), beaten).await?;
        Ok(Draft { void: true, ..draft })
    }

    /// Makes all its calls at once, so that it takes one round trip.
    async fn simulate(
        &self,
        chain_id: u64,
        (to, value, input): (Address, U256, Bytes),
        beaten: Option<&TxEip1559>,
    ) -> Result<Draft, String> {
        let (node, from) = (self.node(chain_id).await?, self.address());
        let call = json!({ "from": from, "to": to, "value": value, "data": input });
        // A token may report failure by returning false, which estimating gas does not show.
        let flagged = [transferCall::SELECTOR, transferFromCall::SELECTOR, approveCall::SELECTOR];
        let returns_false = async {
            if !flagged.iter().any(|selector| input.starts_with(selector)) {
                return Ok(false);
            }
            node.ask("eth_call", json!([call, "latest"])).await.map(|word| parsed(&word, "") == Some(B256::ZERO))
        };
        let (gas, returns_false, nonce, balance, price, data_fee) = tokio::join!(
            node.count("eth_estimateGas", json!([call, "latest"])),
            returns_false,
            node.count("eth_getTransactionCount", json!([from, "pending"])),
            self.balance(&node),
            self.prices.recent(&node, chain_id),
            self.prices.data_fee(&node, chain_id, input.len()),
        );
        let balance = balance?;
        let check_covers = |cost: U256| {
            let [has, needs] = [balance, cost].map(|amount| Amount(amount).in_whole_units(18));
            let short = || format!("insufficient funds: the wallet {from} holds {has} of the coin, and needs {needs}");
            (cost <= balance).then_some(()).ok_or_else(short)
        };
        check_covers(value)?;
        let failed = |cause| format!("the simulation failed: {cause}");
        let gas = gas.map_err(failed)?;
        if returns_false.map_err(failed)? {
            return Err(failed(format!("{to} returns false")));
        }
        let gas_limit = if gas == PLAIN_GAS { gas } else { gas.saturating_add(gas / 4) };
        let fields =
            TxEip1559 { chain_id, nonce: nonce?, gas_limit, to: to.into(), value, input, ..Default::default() };
        let mut draft = Draft { fields, data_fee: data_fee?, void: false, replaces: None };
        draft.bid(price?, self.limits(chain_id).max_fee, beaten)?;
        check_covers(draft.cost()).map(|()| draft)
    }

    /// What should take the place of a transaction that is not mined, if anything should yet: the
    /// same with a higher fee, or a void one if it cannot be mined at all.
    pub(crate) async fn replacement(&self, old: &SignedTransaction, plight: Plight) -> Result<Option<Draft>, String> {
        let (chain_id, beaten) = (old.chain_id, fields_of(old)?);
        let Plight { is_overdue, is_refused, is_next, versions } = plight;
        if !is_overdue && !is_refused {
            return Ok(None);
        }
        let node = self.node(chain_id).await?;
        let (price, balance) = tokio::try_join!(self.prices.current(&node, chain_id), self.balance(&node))?;
        let data_fee = old.max_fee.0.saturating_sub(gas_fee(&beaten));
        let mut draft = Draft { fields: beaten.clone(), data_fee, void: old.void, replaces: Some(old.hash) };
        let most_versions = if is_refused { REFUSED_VERSIONS } else { UNMINED_VERSIONS };
        let is_hopeless = draft.cost() > balance || is_overdue && versions >= most_versions;
        if is_next && is_hopeless && !old.void {
            return Ok(Some(Draft { replaces: Some(old.hash), ..self.void_over(chain_id, Some(&beaten)).await? }));
        }
        if !(is_next && is_overdue || beaten.max_fee_per_gas < price.base) {
            return Ok(None);
        }
        draft.bid(price, self.limits(chain_id).max_fee, Some(&beaten))?;
        let is_covered = draft.cost() <= balance;
        is_covered.then_some(Some(draft)).ok_or_else(|| "the wallet cannot pay a higher fee".to_owned())
    }

    pub(crate) fn sign(&self, draft: &Draft, nonce: u64) -> Result<SignedTransaction, String> {
        let fields = TxEip1559 { nonce, ..draft.fields.clone() };
        let signature = self.signer.sign_hash_sync(&fields.signature_hash());
        let raw = fields.into_signed(signature.map_err(|error| format!("signing failed: {error}"))?).encoded_2718();
        Ok(SignedTransaction {
            chain_id: draft.chain_id(),
            wallet: self.address(),
            nonce,
            hash: keccak256(&raw),
            raw: raw.into(),
            max_fee: draft.max_fee(),
            void: draft.void,
            replaces: draft.replaces,
        })
    }
}
