//! What the chain shows of a payment's transactions.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use alloy_primitives::{Address, B256, U64, U256};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Wallet;
use super::draft::fields_of;
use crate::action::Amount;
use crate::event::{Receipt, SignedTransaction};
use crate::payment::Payment;
use crate::rail::Finding;
use crate::rail::node::{Node, Onchain, parsed, quantity};

/// Where a payment's nonce stands.
pub(crate) enum Sighting {
    /// It is unused, and the chain takes this nonce next.
    Unmined { next: u64 },
    /// It is used, but too recently, or the node cannot yet say by what.
    Shallow { detail: String, is_own: bool },
    /// It is used at the depth that counts as final. The finding is never `Pending`.
    Final { finding: Finding, receipt: Receipt, fee: Amount },
}

/// How far a chain and a wallet on it have come.
#[derive(Clone, Copy)]
pub(super) struct Tip {
    block: u64,
    /// The nonce that the chain takes next.
    next: u64,
    confirmations: u64,
}

/// The last tip of each chain and wallet, and when it came. Open payments share it, so
/// that waiting costs the node the same for one as for many.
pub(super) type Tips = Mutex<HashMap<(u64, Address), Arc<tokio::sync::Mutex<LastTip>>>>;
type LastTip = Option<(Instant, Result<Tip, String>)>;

/// What one look at a payment saves the next from asking.
pub(crate) struct Watch {
    /// A tip from before this has nothing new.
    since: Instant,
    /// When the node last had the payment's latest version.
    pub held_at: Option<Instant>,
    /// The block in which a version was seen.
    mined: Option<(u64, B256)>,
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self { since: Instant::now(), held_at: None, mined: None }
    }
}

fn fee_paid(signed: &SignedTransaction, receipt: &Value) -> Amount {
    let number = |pointer| parsed::<U256>(receipt, pointer);
    let gas = number("/gasUsed").zip(number("/effectiveGasPrice")).map(|(gas, price)| gas.saturating_mul(price));
    gas.map_or(signed.max_fee, |gas| Amount(gas.saturating_add(number("/l1Fee").unwrap_or_default())))
}

async fn count_at(node: &Node<'_>, signed: &SignedTransaction, block: u64) -> Result<u64, String> {
    node.count("eth_getTransactionCount", json!([signed.wallet, U64::from(block)])).await
}

/// The block that used a nonce which was used by block `used`. It steps back from there, since
/// most nodes keep only recent state.
async fn block_using(node: &Node<'_>, signed: &SignedTransaction, mut used: u64) -> Result<u64, String> {
    let (mut unused, mut step) = (None, 1_u64);
    while unused.map_or(0, |unused| unused + 1) < used {
        let block = unused.map_or(used.saturating_sub(step), |unused: u64| unused.midpoint(used));
        if count_at(node, signed, block).await? > signed.nonce {
            (used, step) = (block, step.saturating_mul(2));
        } else {
            unused = Some(block);
        }
    }
    Ok(used)
}

impl Wallet {
    async fn tip(&self, node: &Node<'_>, signed: &SignedTransaction, since: Instant) -> Result<Tip, String> {
        let key = (signed.chain_id, signed.wallet);
        let shared = Arc::clone(self.tips.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        let mut known = shared.lock().await;
        if let Some((_, tip)) = known.as_ref().filter(|(answered_at, _)| *answered_at > since) {
            return tip.clone();
        }
        let (block, next, confirmations) = tokio::join!(
            node.count("eth_blockNumber", json!([])),
            node.count("eth_getTransactionCount", json!([signed.wallet, "latest"])),
            self.confirmations(signed.chain_id),
        );
        let tip = block.and_then(|block| Ok(Tip { block, next: next?, confirmations }));
        known.insert((Instant::now(), tip)).1.clone()
    }

    /// Whether the node has a transaction, mined or waiting.
    pub(crate) async fn is_known(&self, signed: &SignedTransaction) -> Result<bool, String> {
        Ok(self.ask(signed.chain_id, "eth_getTransactionByHash", json!([signed.hash])).await?.is_object())
    }

    /// Those of a payment's transactions that have a receipt, each with it.
    pub(crate) async fn mined<'a>(&self, payment: &'a Payment) -> Result<Vec<(&'a SignedTransaction, Value)>, String> {
        let ask =
            |signed: &SignedTransaction| self.ask(signed.chain_id, "eth_getTransactionReceipt", json!([signed.hash]));
        let receipts = try_join_all(payment.signed().map(ask).collect::<Vec<_>>()).await?;
        Ok(payment.signed().zip(receipts).filter(|(_, receipt)| quantity(receipt, "/blockNumber").is_some()).collect())
    }

    /// Looks once for every version of the payment whose first transaction is `first`.
    pub(crate) async fn look(
        &self,
        payment: &Payment,
        first: &SignedTransaction,
        watch: &mut Watch,
    ) -> Result<Sighting, String> {
        let (node, nonce) = (self.node(first.chain_id).await?, first.nonce);
        let tip = self.tip(&node, first, watch.since).await;
        watch.since = Instant::now();
        let Tip { block: latest, next, confirmations } = tip?;
        if next <= nonce {
            watch.mined = None;
            return Ok(Sighting::Unmined { next });
        }
        let last_final = latest.checked_sub(confirmations.saturating_sub(1));
        let shallow = |hash, is_own| Sighting::Shallow {
            detail: format!("{hash} is mined, and waits for {confirmations} confirmations"),
            is_own,
        };
        if let Some((_, hash)) = watch.mined.filter(|(block, _)| Some(*block) > last_final) {
            return Ok(shallow(hash, false));
        }
        let mined = self.mined(payment).await?;
        let fee = mined.iter().map(|(signed, receipt)| fee_paid(signed, receipt));
        let fee = fee.fold(Amount::default(), Amount::saturating_add);
        let own = mined.iter().find(|(signed, _)| signed.nonce == nonce);
        let Some((signed, receipt)) = own else {
            let found = match last_final {
                Some(block) if count_at(&node, first, block).await? > nonce => {
                    node.recheck_chain().await?;
                    usurped(&node, payment, first, block).await.unwrap_or_else(|cause| {
                        Some(Finding::Unknowable(format!("nonce {nonce} is used, but by what is not known: {cause}")))
                    })
                }
                _ => None,
            };
            return Ok(match found {
                Some(finding @ Finding::Unpaid(_)) => {
                    Sighting::Final { finding, receipt: Receipt { confirmed: true, ..Receipt::default() }, fee }
                }
                // One of its own may have used the nonce, so all that it offered stays counted.
                Some(finding) => Sighting::Final {
                    finding,
                    receipt: Receipt::default(),
                    fee: payment.fee.map_or(fee, |offered| offered.amount),
                },
                None => Sighting::Shallow {
                    detail: format!("nonce {nonce} is used, and the node does not yet show for certain by what"),
                    is_own: false,
                },
            });
        };
        let (hash, block) = (signed.hash.to_string(), quantity(receipt, "/blockNumber").unwrap_or(u64::MAX));
        // A node may go on serving the receipt from a block that a reorg has replaced.
        let is_final = Some(block) <= last_final && {
            let standing = node.ask("eth_getBlockByNumber", json!([U64::from(block), false])).await?;
            parsed::<B256>(&standing, "/hash").is_some_and(|hash| parsed(receipt, "/blockHash") == Some(hash))
        };
        if !is_final {
            watch.mined = Some((block, signed.hash));
            watch.held_at = None;
            return Ok(shallow(signed.hash, !signed.void));
        }
        if signed.void {
            let finding = Finding::Unpaid(format!("it could not be mined, and was cancelled by {hash}"));
            return Ok(Sighting::Final { finding, receipt: Receipt { confirmed: true, ..Receipt::default() }, fee });
        }
        // The coin moves as the signed bytes say, but a token only as its own code does.
        let tokens: Vec<_> = payment.effects.iter().filter(|effect| effect.asset.token.is_some()).cloned().collect();
        let is_call = payment.decision.as_ref().is_some_and(|decision| decision.proposal.call.is_some());
        let finding = match node.weigh(&hash, receipt, &tokens, is_call, &[first.wallet]).await? {
            Onchain::Paid => Finding::Paid,
            Onchain::Reverted => Finding::Unpaid(format!("{hash} reverted")),
            Onchain::NoEffect => {
                Finding::Unknowable(format!("{hash} succeeded, but has no Transfer log for this payment"))
            }
            Onchain::NotMined => return Err(format!("the receipt for {hash} has no status")),
        };
        let confirmed = !matches!(finding, Finding::Unknowable(_));
        Ok(Sighting::Final {
            finding,
            receipt: Receipt { transaction_hash: Some(hash), confirmed, ..Receipt::default() },
            fee,
        })
    }
}

/// What follows from a nonce that is used by block `used`. A missing receipt proves nothing, since
/// a node's index may lag or be pruned: the proof is the transaction that used the nonce. None if that
/// is one of the payment's own.
async fn usurped(
    node: &Node<'_>,
    payment: &Payment,
    first: &SignedTransaction,
    used: u64,
) -> Result<Option<Finding>, String> {
    let (nonce, number) = (first.nonce, block_using(node, first, used).await?);
    let block = node.ask("eth_getBlockByNumber", json!([U64::from(number), true])).await?;
    let whole = block.get("transactions").and_then(Value::as_array).filter(|all| all.iter().all(Value::is_object));
    let user = whole
        .ok_or_else(|| format!("the node does not give block {number}"))?
        .iter()
        .find(|other| parsed(other, "/from") == Some(first.wallet) && quantity(other, "/nonce") == Some(nonce));
    // An EIP-7702 authorization looks like this, but so does a node that miscounts at older blocks.
    let user = user.ok_or_else(|| format!("block {number} has no transaction with it"))?;
    let (hash, own) = (parsed::<B256>(user, "/hash").ok_or("a transaction has no hash")?, fields_of(first)?);
    let does_the_same = parsed(user, "/to") == own.to.to().copied()
        && parsed(user, "/value") == Some(own.value)
        && parsed(user, "/input") == Some(own.input);
    Ok(if payment.signed().any(|signed| signed.hash == hash) {
        None
    } else if does_the_same {
        Some(Finding::Unknowable(format!("nonce {nonce} was used elsewhere by {hash}, which makes the same payment")))
    } else {
        Some(Finding::Unpaid(format!("nonce {nonce} was used elsewhere, by {hash}")))
    })
}
