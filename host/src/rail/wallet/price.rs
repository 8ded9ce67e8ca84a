//! What a chain charges just now.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use alloy_primitives::{Address, Bytes, U256, address};
use alloy_sol_types::{SolCall, sol};
use serde_json::json;
use tokio::time::Instant;

use crate::rail::node::{Node, parsed};

/// An offer is twice the base fee, which no chain outgrows in this time.
const FRESH: Duration = Duration::from_secs(1);
/// Where an OP Stack chain quotes the fee for publishing a transaction's bytes.
const DATA_FEE_ORACLE: Address = address!("420000000000000000000000000000000000000F");
/// The most that a transaction's fields add to its calldata.
const ENVELOPE_BYTES: usize = 128;

sol! {
    function getL1FeeUpperBound(uint256 size) returns (uint256);
}

/// In base units of the coin for each unit of gas.
#[derive(Clone, Copy)]
pub(super) struct Price {
    pub base: u128,
    pub tip: u128,
}

#[derive(Default)]
struct Known {
    prices: HashMap<u64, (Instant, Price)>,
    without_data_fee: HashSet<u64>,
}

#[derive(Default)]
pub(super) struct Prices(Mutex<Known>);

impl Prices {
    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn recent(&self, node: &Node<'_>, chain_id: u64) -> Result<Price, String> {
        let known = self.known().prices.get(&chain_id).copied();
        match known {
            Some((at, price)) if at.elapsed() < FRESH => Ok(price),
            _ => self.current(node, chain_id).await,
        }
    }

    pub(super) async fn current(&self, node: &Node<'_>, chain_id: u64) -> Result<Price, String> {
        let (both, tip) =
            tokio::try_join!(node.count("eth_gasPrice", json!([])), node.count("eth_maxPriorityFeePerGas", json!([])))?;
        let price = Price { base: both.saturating_sub(tip).into(), tip: tip.into() };
        self.known().prices.insert(chain_id, (Instant::now(), price));
        Ok(price)
    }

    /// Twice what the chain quotes beside gas, since no field of a transaction limits that charge.
    pub(super) async fn data_fee(&self, node: &Node<'_>, chain_id: u64, calldata_bytes: usize) -> Result<U256, String> {
        if self.known().without_data_fee.contains(&chain_id) {
            return Ok(U256::ZERO);
        }
        let data =
            Bytes::from(getL1FeeUpperBoundCall { size: U256::from(calldata_bytes + ENVELOPE_BYTES) }.abi_encode());
        let quote = node.ask("eth_call", json!([{ "to": DATA_FEE_ORACLE, "data": data }, "latest"])).await?;
        if quote == "0x" {
            self.known().without_data_fee.insert(chain_id);
            return Ok(U256::ZERO);
        }
        let quote =
            parsed::<U256>(&quote, "").ok_or_else(|| format!("chain {chain_id} quotes no readable data fee"))?;
        Ok(quote.saturating_mul(U256::from(2)))
    }
}
