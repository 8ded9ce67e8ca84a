//! What agents ask for and what the operator allows, in the simulation's own plain terms.

use serde_json::json;
use spendgate::{Action, Digest, Purpose, Request, U256, Uuid};

use super::machine::{chance, pick, roll};
use crate::asking::USDC;

pub const AGENTS: u64 = 4;
pub const DAY_SECONDS: u64 = 86_400;
const PAYEES: u64 = 4;

/// Money moving, counted in thousandths of an ether or of a USDC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub is_token: bool,
    pub payee: u64,
    pub units: u64,
}

/// One decision to pay. A rewording makes another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wish {
    pub transfer: Transfer,
    pub agent: u64,
    pub wording: u64,
    pub epoch: Option<u64>,
}

/// A policy. Both assets have the same figures, and budgets of their own.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub version: u64,
    pub per_payment: u64,
    pub per_day: u64,
    pub per_agent_hour: u64,
    pub per_payee_week: u64,
    pub approval_from: u64,
    /// From here up, two must approve.
    pub quorum_from: u64,
    pub denied_payee: u64,
    pub duplicate_window_seconds: u64,
}

fn address(payee: u64) -> String {
    format!("0x{}", (payee + 1).to_string().repeat(40))
}

fn whole(units: u64) -> String {
    format!("{}.{:03}", units / 1000, units % 1000).trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl Transfer {
    pub fn any() -> Self {
        Self { is_token: chance(30), payee: roll(0..PAYEES), units: roll(1..41) }
    }

    fn base_units(self) -> u64 {
        self.units * if self.is_token { 1000 } else { 1_000_000_000_000_000 }
    }

    pub fn is_done_by(self, action: &Action) -> bool {
        (action.chain_id, action.to, action.amount.0)
            == (8453, address(self.payee).parse().unwrap(), U256::from(self.base_units()))
            && (action.asset.token, &action.call) == (self.is_token.then(|| USDC.parse().unwrap()), &None)
    }
}

impl Wish {
    fn purpose(self) -> Purpose {
        let (reason, epoch) = (format!("reason {}", self.wording), self.epoch.map(|epoch| epoch.to_string()));
        Purpose::new(format!("agent{}", self.agent), Some(&reason), epoch.as_deref())
    }

    /// In one of the spellings that all mean the same.
    pub fn request(self) -> Request {
        let Transfer { is_token, payee, units } = self.transfer;
        let (unit, token) =
            if is_token { ("usdc", pick(&[USDC.to_owned(), USDC.to_lowercase()])) } else { ("ETH", None) };
        let spellings = [
            self.transfer.base_units().to_string(),
            format!("{}{unit}", whole(units)),
            format!(" {}00 ", whole(units)),
        ];
        Request { token, ..Request::transfer(8453, address(payee), pick(&spellings).unwrap()).because(self.purpose()) }
    }

    /// The key for the rail after this many proven failures, derived as docs/policy.md says.
    pub fn key(self, failures: u64) -> Uuid {
        let Purpose { agent, reason, epoch } = self.purpose();
        let mut members = std::collections::BTreeMap::from([
            ("agent", json!(agent)),
            ("amount", json!(whole(self.transfer.units))),
            ("chainId", json!(8453)),
            ("intent", json!("transfer")),
            ("reason", json!(reason)),
            ("recipientAddress", json!(address(self.transfer.payee))),
        ]);
        members.extend(epoch.map(|epoch| ("epoch", json!(epoch))));
        members.extend(self.transfer.is_token.then(|| ("tokenAddress", json!(USDC))));
        let first = Digest::of(serde_json::to_string(&members).unwrap()).to_key();
        if failures == 0 { first } else { Digest::of(format!("{first}:{}", failures + 1)).to_key() }
    }
}

impl Rules {
    pub fn any(version: u64) -> Self {
        Self {
            version,
            per_payment: roll(37..42),
            per_day: roll(150..700),
            per_agent_hour: roll(100..400),
            per_payee_week: roll(200..1000),
            approval_from: roll(24..34),
            quorum_from: roll(34..38),
            denied_payee: roll(0..4 * PAYEES).min(PAYEES),
            duplicate_window_seconds: pick(&[3600, DAY_SECONDS]).unwrap(),
        }
    }

    pub fn approvers_needed(&self, transfer: Transfer) -> usize {
        usize::from(transfer.units >= self.approval_from) + usize::from(transfer.units >= self.quorum_from)
    }

    pub fn document(&self, approvers: &[String]) -> String {
        let [ether, token] = ["eth", "USDC"].map(|unit| {
            let amount = |units| format!("{} {unit}", whole(units));
            let budgets = json!([
                { "each": "agent", "max": amount(self.per_agent_hour), "per": "hour" },
                { "each": "payee", "max": amount(self.per_payee_week), "per": "week" },
            ]);
            let quorums = json!([{ "from": amount(self.quorum_from), "approvals": 2 }]);
            ([self.per_payment, self.per_day, self.approval_from].map(amount), budgets, quorums)
        });
        let policy = json!({
            "version": self.version.to_string(), "chainAllowlist": [8453], "approvers": approvers,
            "recipientDenylist": [address(self.denied_payee)], "duplicateWindowSeconds": self.duplicate_window_seconds,
            "maxPerTxWei": ether.0[0], "maxPerDayWei": ether.0[1], "requireApprovalOverWei": ether.0[2],
            "budgets": ether.1, "quorums": ether.2,
            "tokens": { USDC: {
                "symbol": "USDC", "decimals": 6,
                "maxPerTx": token.0[0], "maxPerDay": token.0[1], "requireApprovalOver": token.0[2],
                "budgets": token.1, "quorums": token.2,
            } },
        });
        policy.to_string()
    }
}
