//! The rail on which the gate signs with its own key, and sends through any EVM node.

mod draft;
mod price;
mod sighting;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use alloy_primitives::{Address, B256, U256};
use alloy_signer_local::PrivateKeySigner;
pub(crate) use draft::{Draft, Plight};
use serde_json::{Value, json};
pub(crate) use sighting::{Sighting, Watch};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use uuid::Uuid;

use super::node::{Node, Nodes};
use super::{Diagnosis, Finding, Rail, Reply, async_trait};
use crate::action::{Action, Amount};
use crate::event::{Parcel, Receipt, SignedTransaction};
use crate::module::Description;
use crate::payment::Payment;

const DEFAULT_CONFIRMATIONS: u64 = 3;
const NO_PARCELS: &str = "the wallet signs only with a nonce from the ledger";

/// What the wallet keeps to on a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most that one transaction may offer the network, in base units of the chain's coin.
    pub max_fee: Amount,
    /// How many blocks, its own included, make an outcome final. None for the default.
    pub confirmations: Option<u64>,
    /// How long a transaction may wait before it is outbid.
    pub stuck_seconds: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_fee: Amount(U256::from(10_u64.pow(16))), confirmations: None, stuck_seconds: 30 }
    }
}

/// The payments whose hash may never get a receipt, as far as the log has been read for them.
#[derive(Default)]
pub(crate) struct Superseded {
    pub read_to: u64,
    pub payments: HashMap<B256, Uuid>,
}

/// A key and its nodes. All that it remembers can be had again from them or from the ledger.
pub struct Wallet {
    signer: PrivateKeySigner,
    nodes: Nodes,
    limits: Limits,
    by_chain: BTreeMap<u64, Limits>,
    prices: price::Prices,
    tips: sighting::Tips,
    /// By chain, the turns to simulate.
    simulations: Mutex<HashMap<u64, Arc<Semaphore>>>,
    /// The chains whose node has said that it is no development node.
    public_chains: Mutex<HashSet<u64>>,
    pub(crate) superseded: Mutex<Superseded>,
}

impl Wallet {
    pub(crate) fn new(signer: PrivateKeySigner, nodes: Nodes, limits: Limits, by_chain: BTreeMap<u64, Limits>) -> Self {
        let (prices, tips, simulations, public_chains, superseded) = Default::default();
        Self { signer, nodes, limits, by_chain, prices, tips, simulations, public_chains, superseded }
    }

    /// Where payments come from.
    pub fn address(&self) -> Address {
        self.signer.address()
    }

    /// Whether a URL is set that may serve this chain.
    pub fn has_node(&self, chain_id: u64) -> bool {
        self.nodes.of(chain_id).is_some()
    }

    /// Refuses a chain that no node serves.
    pub async fn check_chain(&self, chain_id: u64) -> Result<(), String> {
        self.node(chain_id).await.map(drop)
    }

    /// Like [`Self::check_chain`], asking again, before budget is freed on the node's word.
    pub(crate) async fn recheck_chain(&self, chain_id: u64) -> Result<(), String> {
        self.node(chain_id).await?.recheck_chain().await
    }

    /// Passes a call to a chain's node, and returns its result or its error object, with no secret
    /// of the URL in either. The caller must see to it that the method only reads.
    pub async fn relay(&self, chain_id: u64, method: &str, params: Value) -> Result<Result<Value, Value>, String> {
        self.node(chain_id).await?.relay(method, params).await
    }

    pub(crate) async fn ask(&self, chain_id: u64, method: &str, params: Value) -> Result<Value, String> {
        self.node(chain_id).await?.ask(method, params).await
    }

    /// Refuses an action whose chain or tokens are not what the policy takes them for.
    pub(crate) async fn check(&self, action: &Action) -> Result<(), String> {
        self.node(action.chain_id).await?.check_effects(&action.effects).await
    }

    pub(crate) fn signer(&self) -> &PrivateKeySigner {
        &self.signer
    }

    pub(crate) fn limits(&self, chain_id: u64) -> Limits {
        self.by_chain.get(&chain_id).copied().unwrap_or(self.limits)
    }

    /// By default one block is enough only on a development node that mines each transaction at
    /// once, where no further block would come.
    pub(crate) async fn confirmations(&self, chain_id: u64) -> u64 {
        match self.limits(chain_id).confirmations {
            Some(confirmations) => confirmations,
            None if self.mines_at_once(chain_id).await => 1,
            None => DEFAULT_CONFIRMATIONS,
        }
    }

    async fn mines_at_once(&self, chain_id: u64) -> bool {
        let public_chains = || self.public_chains.lock().unwrap_or_else(PoisonError::into_inner);
        if public_chains().contains(&chain_id) {
            return false;
        }
        let answer = self.relay(chain_id, "anvil_getAutomine", json!([])).await;
        if let Ok(Err(_)) = answer {
            public_chains().insert(chain_id);
        }
        answer == Ok(Ok(true.into()))
    }

    /// Gives the node a transaction that is on disk. An error does not show that it was not passed on.
    pub(crate) async fn broadcast(&self, signed: &SignedTransaction) -> Result<(), String> {
        self.ask(signed.chain_id, "eth_sendRawTransaction", json!([signed.raw])).await.map(drop)
    }

    async fn node(&self, chain_id: u64) -> Result<Node<'_>, String> {
        let node = self.nodes.of(chain_id);
        let node =
            node.ok_or_else(|| format!("chain {chain_id} has no node; add one under [rpc_urls] in config.toml"))?;
        node.check_chain().await.map(|()| node)
    }

    async fn balance(&self, node: &Node<'_>) -> Result<U256, String> {
        node.number("eth_getBalance", json!([self.address(), "latest"])).await
    }

    async fn examine_funds(&self, chain_id: u64) -> Result<String, String> {
        let (draft, confirmations) = (self.void(chain_id).await?, self.confirmations(chain_id).await);
        let balance = Amount(self.balance(&self.node(chain_id).await?).await?);
        let [balance, fee, cap] =
            [balance, draft.max_fee(), self.limits(chain_id).max_fee].map(|amount| amount.in_whole_units(18));
        Ok(format!(
            "the wallet holds {balance} of the coin; a transfer's fee is up to {fee}, the cap is {cap}, and an outcome is final at depth {confirmations}"
        ))
    }
}

#[async_trait]
impl Rail for Wallet {
    async fn rehearse(&self, _: &Action, _: Uuid, _: Instant) -> Result<Parcel, String> {
        Err(NO_PARCELS.to_owned())
    }

    async fn pace(&self, _: Instant) -> Result<(), String> {
        Ok(())
    }

    fn resend_seconds(&self, _: &Parcel) -> Option<u64> {
        None
    }

    async fn send(&self, _: &Parcel) -> Reply {
        Reply::Refused(NO_PARCELS.to_owned())
    }

    async fn observe(&self, _: &Payment, _: Instant) -> (Finding, Receipt) {
        (Finding::Unknowable("it was sent through another rail; follow it there".to_owned()), Receipt::default())
    }

    async fn diagnose(&self, policy: &Description) -> Vec<Diagnosis> {
        let mut found = vec![Diagnosis::new("wallet", Ok(format!("payments come from {}", self.address())))];
        for &id in &policy.chain_ids {
            let node = async { self.node(id).await?.examine(policy).await }.await;
            let funds = if node.is_ok() { Some(self.examine_funds(id).await) } else { None };
            found.push(Diagnosis::new(format!("node for chain {id}"), node));
            found.extend(funds.map(|funds| Diagnosis::new(format!("fees on chain {id}"), funds)));
        }
        found
    }

    fn wallet(&self) -> Option<&Wallet> {
        Some(self)
    }
}
