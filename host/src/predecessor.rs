//! The payments in a log of keeperguard or pi-crypto-gate.

use std::collections::HashMap;

use alloy_primitives::Address;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::action::{Amount, Asset, Class, Effect};
use crate::event::{Ending, Inherited, Receipt};
use crate::json::Digest;
use crate::ledger::chain::Tool;
use crate::time::Time;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KeeperguardRecord {
    agent: String,
    decision_hash: Digest,
    chain_id: u64,
    target: String,
    value_wei: Amount,
    phase: String,
    execution_id: Option<String>,
    transaction_hash: Option<String>,
    transaction_link: Option<String>,
    #[serde(default)]
    detail: String,
    ts: Time,
}

#[derive(Deserialize)]
struct PiRecord {
    at: Time,
    proposal: PiProposal,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PiProposal {
    to: Address,
    spender: Option<Address>,
    amount: Amount,
    chain_id: u64,
    token: Option<String>,
    action: Class,
    asset: PiAsset,
}

#[derive(Deserialize)]
struct PiAsset {
    key: String,
    symbol: Option<String>,
    decimals: u8,
}

/// Collects payments from a log's records, given in order.
#[derive(Default)]
pub(crate) struct Payments {
    found: Vec<Option<Inherited>>,
    /// By decision, the attempts that were simulated and have no execution yet.
    unanswered: HashMap<Digest, Vec<usize>>,
    /// By decision and execution id, which the service may have given to several attempts.
    executions: HashMap<(Digest, String), usize>,
}

impl Payments {
    pub(crate) fn read(&mut self, tool: Tool, members: Map<String, Value>) -> serde_json::Result<()> {
        let is = |member, values: &[&str]| {
            members.get(member).and_then(Value::as_str).is_some_and(|value| values.contains(&value))
        };
        match tool {
            Tool::Keeperguard if is("phase", &["simulated", "broadcast", "settled", "failed"]) => {
                self.keeperguard(serde_json::from_value(members.into())?);
            }
            Tool::PiCryptoGate if is("event", &["executed"]) => self.pi(serde_json::from_value(members.into())?)?,
            _ => {}
        }
        Ok(())
    }

    fn pi(&mut self, PiRecord { at, proposal }: PiRecord) -> serde_json::Result<()> {
        let is_token = proposal.token.is_some() && proposal.asset.key != "native";
        let token = is_token.then(|| serde_json::from_value(proposal.asset.key.into())).transpose()?;
        let asset =
            Asset { token, symbol: proposal.asset.symbol.unwrap_or_default(), decimals: proposal.asset.decimals };
        let counterparty = proposal.spender.filter(|_| proposal.action == Class::Allowance).unwrap_or(proposal.to);
        let effect = Effect {
            class: proposal.action,
            chain_id: proposal.chain_id,
            asset,
            counterparty,
            amount: proposal.amount,
        };
        self.found.push(Some(Inherited {
            made_at: at,
            ending: Ending::Settled,
            agent: Tool::PiCryptoGate.name().to_owned(),
            decision_hash: None,
            fingerprint: None,
            effects: vec![effect],
            receipt: Receipt::default(),
        }));
        Ok(())
    }

    /// An attempt starts at `simulated`, since the broadcast follows at once and may go unrecorded.
    fn keeperguard(&mut self, record: KeeperguardRecord) {
        let hash = record.decision_hash;
        let Some(execution_id) = record.execution_id.clone() else {
            // A `failed` with no execution is an error on the wire, which proves nothing.
            if record.phase == "simulated" {
                self.unanswered.entry(hash).or_default().push(self.found.len());
                self.found.push(Some(attempt(&record)));
            }
            return;
        };
        let unanswered = (record.phase == "broadcast").then(|| self.unanswered.get_mut(&hash)?.pop()).flatten();
        let started = unanswered.and_then(|index| self.found.get_mut(index)?.take());
        let index = *self.executions.entry((hash, execution_id)).or_insert_with(|| {
            self.found.push(started.or_else(|| Some(attempt(&record))));
            self.found.len() - 1
        });
        let Some(Some(payment)) = self.found.get_mut(index) else { return };
        let KeeperguardRecord { execution_id, transaction_hash, transaction_link, .. } = record;
        payment.receipt.update(&Receipt { execution_id, transaction_hash, transaction_link, confirmed: false });
        match record.phase.as_str() {
            "settled" => (payment.ending, payment.made_at) = (Ending::Settled, record.ts),
            "failed" if payment.ending != Ending::Settled && says_reverted(&record.detail) => {
                payment.ending = Ending::Failed
            }
            _ => {}
        }
    }

    /// Settled payments come last, since a retry replays the last payment under its key.
    pub(crate) fn finish(self) -> Vec<Inherited> {
        let mut payments: Vec<_> = self.found.into_iter().flatten().collect();
        payments.sort_by_key(|payment| (payment.ending, payment.made_at));
        payments
    }
}

fn says_reverted(detail: &str) -> bool {
    let detail = detail.to_lowercase();
    detail.contains("reverted") && !detail.contains("not reverted") && !detail.contains("may have")
}

/// keeperguard recorded native value alone, and sent on a target that it never checked.
fn attempt(record: &KeeperguardRecord) -> Inherited {
    let effect = Effect {
        class: Class::ValueTransfer,
        chain_id: record.chain_id,
        asset: Asset { token: None, symbol: "ETH".to_owned(), decimals: 18 },
        counterparty: record.target.trim().parse().unwrap_or_default(),
        amount: record.value_wei,
    };
    Inherited {
        made_at: record.ts,
        ending: Ending::Unknown,
        agent: record.agent.clone(),
        decision_hash: Some(record.decision_hash),
        fingerprint: None,
        effects: vec![effect],
        receipt: Receipt::default(),
    }
}
