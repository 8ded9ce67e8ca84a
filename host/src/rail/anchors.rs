//! Signed heads as ERC-3722 posts: making one, and finding all that a key has made.

use alloy_primitives::{Address, B256, Bytes, U64, address, keccak256};
use alloy_sol_types::{SolCall, SolEvent, sol};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::node::{self, BLOCK_BYTES, Nodes, parsed, quantity};
use crate::action::{Action, Amount, Asset, Call, Class};
use crate::event::Anchor;
use crate::http::Endpoint;
use crate::json::{self, Digest};
use crate::keys::{PrivateKey, PublicKey, Signature};
use crate::ledger::Head;
use crate::report::merged;

/// ERC-3722's contract, which has this address on every chain where it is deployed.
pub(crate) const POSTER: Address = address!("000000000000cd17345801aa8147b8D3950260FF");
/// After so many answers in a row, a range that was narrowed is widened again.
const ANSWERS_TO_WIDEN: u32 = 16;

sol! {
    function post(string content, string tag);
    event NewPost(address indexed user, string content, string indexed tag);
}

/// A post's content.
#[derive(Serialize, Deserialize)]
struct Content {
    v: u32,
    count: u64,
    hash: Digest,
    sig: Signature,
}

fn tag(gate: PublicKey) -> String {
    format!("spendgate {gate}")
}

/// Not a checkpoint's own message, so that a stranger cannot post one of another ledger as an anchor.
fn message(count: u64, hash: Digest) -> String {
    format!("spendgate anchor 1\n{count}\n{hash}")
}

/// The call that publishes an anchor.
pub(crate) fn action(anchor: &Anchor, key: &PrivateKey) -> Action {
    let (count, hash) = (anchor.head.count, anchor.head.hash.unwrap_or_default());
    let content = json::canonical(json::value(Content { v: 1, count, hash, sig: key.sign(message(count, hash)) }));
    let calldata = postCall { content, tag: tag(key.public()) }.abi_encode().into();
    Action {
        class: Class::ExternalPayment,
        chain_id: anchor.chain_id,
        to: anchor.contract,
        spender: None,
        asset: Asset { token: None, symbol: String::new(), decimals: 18 },
        amount: Amount::default(),
        call: Some(Call {
            function: Some(postCall::SIGNATURE.to_owned()),
            calldata,
            arguments: None,
            unread: Vec::new(),
        }),
        effects: Vec::new(),
    }
}

/// Refuses an address with no code, to which a post would succeed and publish nothing.
pub(crate) async fn check_contract(nodes: &Nodes, chain_id: u64, contract: Address) -> Result<(), String> {
    let Some(node) = nodes.of(chain_id) else { return Ok(()) };
    node.check_chain().await?;
    if node.ask("eth_getCode", json!([contract, "latest"])).await? == "0x" {
        return Err(format!(
            "chain {chain_id} has no contract at {contract}; name one with ERC-3722's `post` as `contract` under [anchor] in config.toml"
        ));
    }
    Ok(())
}

/// An anchor that was found onchain, signed with the gate's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    /// What it vouches for.
    #[serde(flatten)]
    pub head: Head,
    /// Its block.
    pub block: u64,
    /// Its transaction.
    pub transaction_hash: B256,
}

impl Posted {
    /// Anyone can post under any tag, so only the signature makes a post an anchor.
    fn read(log: &Value, gate: PublicKey) -> Option<Self> {
        let (content,) = NewPost::abi_decode_data(&parsed::<Bytes>(log, "/data")?).ok()?;
        let Content { count, hash, sig, .. } = serde_json::from_str(&content).ok()?;
        gate.signed(message(count, hash), &sig).then_some(Self {
            head: Head { count, hash: Some(hash) },
            block: quantity(log, "/blockNumber")?,
            transaction_hash: parsed(log, "/transactionHash")?,
        })
    }
}

/// Where anchors are looked for.
#[derive(Clone)]
pub struct Search {
    /// A node of each chain.
    pub nodes: Vec<Endpoint>,
    /// None for every contract.
    pub contract: Option<Address>,
    /// The first block.
    pub from_block: u64,
    /// Whether to go on in narrower ranges when a node will not search all blocks at once.
    pub persists: bool,
}

impl Search {
    /// Every anchor of this key that was found, and why some block was not searched, if one was not.
    pub async fn run(&self, gate: PublicKey) -> (Vec<Posted>, Option<String>) {
        let (mut found, mut unsearched) = (Vec::new(), None);
        for endpoint in &self.nodes {
            if let Err(cause) = self.search(endpoint, gate, &mut found).await {
                unsearched.get_or_insert(format!("{} cannot be searched for anchors: {cause}", endpoint.origin()));
            }
        }
        (found, unsearched)
    }

    async fn search(&self, endpoint: &Endpoint, gate: PublicKey, found: &mut Vec<Posted>) -> Result<(), String> {
        let ask = async |method, params| node::result(node::call(endpoint, method, params, BLOCK_BYTES).await);
        let last = quantity(&ask("eth_blockNumber", json!([])).await?, "").ok_or("it gives no block number")?;
        let topics = json!({ "topics": [NewPost::SIGNATURE_HASH, null, keccak256(tag(gate))] });
        let filter = merged([topics, json!(self.contract.map(|contract| json!({ "address": contract })))]);
        let (mut from, mut blocks, mut answers) = (self.from_block, u64::MAX, 0);
        while from <= last {
            let to = from.saturating_add(blocks - 1).min(last);
            let range = json!({ "fromBlock": U64::from(from), "toBlock": U64::from(to) });
            match ask("eth_getLogs", json!([merged([filter.clone(), range])])).await {
                Ok(Value::Array(logs)) => {
                    found.extend(logs.iter().filter_map(|log| Posted::read(log, gate)));
                    (from, answers) = (to.saturating_add(1), answers + 1);
                    if answers % ANSWERS_TO_WIDEN == 0 {
                        blocks = blocks.saturating_mul(2);
                    }
                }
                // Nodes word their limits in many ways, so any failure is taken for one.
                Err(_) if self.persists && to > from => (blocks, answers) = ((to - from).div_ceil(2), 0),
                Err(cause) => return Err(cause),
                Ok(_) => return Err("it gives no list of logs".to_owned()),
            }
        }
        Ok(())
    }
}
