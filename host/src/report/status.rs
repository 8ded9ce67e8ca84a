//! Budgets and the gate's status.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Brief;
use crate::action::Amount;
use crate::event::Mode;
use crate::facts::{Measure, Scope};
use crate::gate::{BudgetUse, Gate, Status};
use crate::json::{self, Digest};
use crate::keys::PublicKey;
use crate::payment::State;
use crate::time::Time;

/// A budget and its use, in base units and for people.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Budget")]
struct Used<'a> {
    /// `native`, the token's address, or `payments` for a limit on their number.
    asset: String,
    symbol: &'a str,
    decimals: u8,
    chain_ids: &'a [u64],
    /// `everyone`, `agent` for one that an agent has to itself, or `payee`.
    scope: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    payee: Option<String>,
    window_seconds: u64,
    cap: Amount,
    per_payment: Amount,
    spent: Amount,
    left: Amount,
    frees_at: Option<Time>,
    summary: String,
}

impl<'a> Used<'a> {
    fn new(used: &'a BudgetUse) -> Self {
        let BudgetUse { budget, used: answer } = used;
        let (scope, payee) = match budget.question.scope {
            Scope::Everyone => ("everyone", None),
            Scope::Agent => ("agent", None),
            Scope::Counterparty(payee) => ("payee", Some(payee.to_string())),
        };
        let counts = budget.question.measure == Measure::Count;
        Self {
            asset: if counts { "payments".to_owned() } else { crate::action::asset_key(budget.asset.token) },
            symbol: &budget.asset.symbol,
            decimals: budget.asset.decimals,
            chain_ids: &budget.chain_ids,
            scope,
            payee,
            window_seconds: budget.question.window_seconds,
            cap: budget.per_window,
            per_payment: budget.per_payment,
            spent: answer.total,
            left: used.left(),
            frees_at: answer.frees_at,
            summary: used.to_string(),
        }
    }
}

/// A budget and its use.
pub fn budget(used: &BudgetUse) -> Value {
    json::value(Used::new(used))
}

/// The gate at one moment.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Status")]
pub struct Overview<'a> {
    mode: Mode,
    gate_public_key: PublicKey,
    records: u64,
    head: Option<Digest>,
    policy_version: &'a str,
    frozen: bool,
    frozen_because: Option<&'a str>,
    budgets: Vec<Used<'a>>,
    held: Vec<Brief<'a>>,
    reserved: Vec<Brief<'a>>,
    /// Payments that may have moved money and have not ended.
    open: Vec<Brief<'a>>,
}

impl<'a> Overview<'a> {
    /// `status` is this gate's.
    pub fn new(gate: &Gate, status: &'a Status) -> Self {
        let waiting = |state| status.waiting.iter().filter(|payment| payment.state == state).map(Brief::new).collect();
        Self {
            mode: gate.location().mode,
            gate_public_key: gate.public_key(),
            records: status.head.count,
            head: status.head.hash,
            policy_version: &status.policy_version,
            frozen: status.frozen.is_some(),
            frozen_because: status.frozen.as_deref(),
            budgets: status.budgets.iter().map(Used::new).collect(),
            held: waiting(State::Held),
            reserved: waiting(State::Reserved),
            open: status.open.iter().map(Brief::new).collect(),
        }
    }
}

impl std::fmt::Display for BudgetUse {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (asset, seconds) = (&self.budget.asset, self.budget.question.window_seconds);
        let span = match (seconds % 86_400, seconds % 3600) {
            (0, _) if seconds > 86_400 => format!("{} days", seconds / 86_400),
            (_, 0) => format!("{} h", seconds / 3600),
            _ => format!("{seconds} s"),
        };
        let [spent, cap, left] =
            [self.used.total, self.budget.per_window, self.left()].map(|amount| asset.show(amount));
        let whose = match self.budget.question.scope {
            Scope::Everyone => String::new(),
            Scope::Agent => " by this agent".to_owned(),
            Scope::Counterparty(payee) => format!(" for {payee}"),
        };
        write!(f, "{spent} of {cap} used{whose} in {span}, {left} left")?;
        if !self.budget.chain_ids.is_empty() {
            write!(f, ", on chains {:?}", self.budget.chain_ids)?;
        }
        Ok(())
    }
}
