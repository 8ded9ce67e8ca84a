//! The assets that a policy knows, and the caps on each.

use std::collections::BTreeMap;

use alloy_primitives::{U256, uint};

use super::approvers::{self, Quorum};
use super::budgets::{self, Budget};
use super::document::{self, Section};
use crate::amount::{self, ETHER_SYMBOL, NATIVE_DECIMALS, Written};
use crate::contract::{Address, AmountStyle, Asset, Holding, Measure, Question, Scope};
use crate::json::Json;

pub const TOKEN_KEYS: &[&str] =
    &["symbol", "decimals", "chains", "maxPerTx", "maxPerDay", "requireApprovalOver", "budgets", "quorums"];
pub const CHAIN_KEYS: &[&str] =
    &["symbol", "maxPerTxWei", "maxPerDayWei", "requireApprovalOverWei", "budgets", "quorums"];

const DEFAULT_PER_PAYMENT: U256 = uint!(50_000_000_000_000_000_U256);
const DEFAULT_PER_DAY: U256 = uint!(200_000_000_000_000_000_U256);
const DEFAULT_THRESHOLD: U256 = uint!(10_000_000_000_000_000_U256);
const DAY_SECONDS: u64 = 86_400;
const MAX_DECIMALS: u64 = 36;
const MAX_SYMBOL_CHARS: usize = 32;
/// Each may add a question, and the contract bounds those.
const MAX_CHAINS: usize = 128;

/// An asset and the limits on paying it.
pub struct Caps {
    pub asset: Asset,
    /// Where these caps apply. Empty for every chain.
    pub chain_ids: Vec<u64>,
    pub per_payment: U256,
    /// None when no amount is held.
    pub approval_threshold: Option<U256>,
    /// A payment must fit in every one.
    pub windows: Vec<Window>,
    pub budgets: Vec<Budget>,
    pub quorums: Vec<Quorum>,
}

/// A cap on spend over a rolling window.
#[derive(Clone)]
pub struct Window {
    pub limit: U256,
    pub question: Question,
    /// The parts of the answer to `question` that are in another coin.
    pub other_coins: Vec<Question>,
}

impl Window {
    fn day(limit: U256, token: Option<Address>, chain_id: Option<u64>) -> Self {
        let question = Question {
            measure: Measure::Spend(Holding { token, chain_id }),
            scope: Scope::Everyone,
            window_seconds: DAY_SECONDS,
        };
        Self { limit, question, other_coins: Vec::new() }
    }

    /// Adds the questions whose answers say what counts against it.
    pub fn ask(&self, questions: &mut Vec<Question>) {
        questions.push(self.question);
        questions.extend(&self.other_coins);
    }

    /// An amount of none is past 256 bits.
    pub fn has_room(&self, amount: Option<U256>, spent: U256) -> bool {
        amount.and_then(|amount| amount.checked_add(spent)).is_some_and(|total| total <= self.limit)
    }

    /// The one chain whose spend counts, if not all do.
    pub fn chain_id(&self) -> Option<u64> {
        match self.question.measure {
            Measure::Spend(holding) => holding.chain_id,
            Measure::Count => None,
        }
    }
}

pub struct Assets {
    /// For each chain that has no entry in `chains`.
    pub ether: Caps,
    pub chains: BTreeMap<u64, Caps>,
    pub tokens: BTreeMap<Address, Caps>,
}

impl Assets {
    pub fn read(policy: &mut Section, allowed_chain_ids: &[u64], approver_count: usize) -> Self {
        let asset = coin(ETHER_SYMBOL.to_owned());
        let per_payment = policy.optional("maxPerTxWei", |value| cap(value, &asset));
        let per_day = policy.optional("maxPerDayWei", |value| cap(value, &asset));
        let held_from = policy.optional("requireApprovalOverWei", |value| threshold(value, &asset));
        let mut shared_day = Window::day(per_day.unwrap_or(DEFAULT_PER_DAY), None, None);
        let mut ether = Caps {
            asset,
            chain_ids: Vec::new(),
            per_payment: per_payment.unwrap_or(DEFAULT_PER_PAYMENT),
            approval_threshold: held_from.unwrap_or(Some(DEFAULT_THRESHOLD)),
            windows: Vec::new(),
            budgets: Vec::new(),
            quorums: Vec::new(),
        };
        ether.read_lists(policy, None, approver_count);

        let mut chains = policy.by_chain("chains", CHAIN_KEYS, |id, entry| {
            let mut caps = match entry.optional("symbol", symbol) {
                Some(symbol) if !symbol.is_empty() && !symbol.eq_ignore_ascii_case(ETHER_SYMBOL) => {
                    read_own_coin(entry, id, symbol)?
                }
                _ => read_ether_chain(entry, id, &ether, shared_day.limit),
            };
            caps.read_lists(entry, Some(id), approver_count);
            Some(caps)
        });
        if chains.len() > MAX_CHAINS {
            policy.problem("chains", format!("list at most {MAX_CHAINS} chains"));
        }
        let own_coins = chains.iter().filter(|(_, caps)| !caps.is_ether());
        for budget in &mut ether.budgets {
            budget.other_coins = own_coins.clone().map(|(id, _)| *id).collect();
        }
        shared_day.other_coins = own_coins.flat_map(|(_, caps)| &caps.windows).map(|window| window.question).collect();
        for (_, caps) in chains.iter_mut().filter(|(_, caps)| caps.is_ether()) {
            caps.windows.insert(0, shared_day.clone());
            caps.budgets.splice(..0, ether.budgets.iter().cloned());
        }
        ether.windows.push(shared_day);

        let tokens = policy.by_address("tokens", TOKEN_KEYS, |token, entry| {
            let mut caps = read_token(entry, token, allowed_chain_ids)?;
            caps.read_lists(entry, None, approver_count);
            Some(caps)
        });
        Self { ether, chains: chains.into_iter().collect(), tokens: tokens.into_iter().collect() }
    }

    /// Ether first.
    pub fn all(&self) -> impl Iterator<Item = &Caps> {
        [&self.ether].into_iter().chain(self.chains.values()).chain(self.tokens.values())
    }

    pub fn native(&self, chain_id: u64) -> &Caps {
        self.chains.get(&chain_id).unwrap_or(&self.ether)
    }

    /// None for a token that the policy does not list.
    pub fn caps(&self, token: Option<Address>, chain_id: u64) -> Option<&Caps> {
        match token {
            Some(token) => self.tokens.get(&token),
            None => Some(self.native(chain_id)),
        }
    }
}

impl Caps {
    /// Adds the entry's `budgets`, over one chain or all, and its `quorums`.
    fn read_lists(&mut self, entry: &mut Section, chain_id: Option<u64>, approver_count: usize) {
        let asset = &self.asset;
        let spend = Measure::Spend(Holding { token: asset.token, chain_id });
        self.budgets = budgets::read(entry, "budgets", spend, |value| cap(value, asset));
        self.quorums.extend(approvers::read_quorums(entry, approver_count, |value| cap(value, asset)));
        let is_unheld = |from: &U256| self.approval_threshold.is_none_or(|threshold| *from < threshold);
        if let Some(from) = self.quorums.iter().map(|quorum| quorum.from).find(is_unheld) {
            let from = amount::show(from, asset);
            let message = format!(
                "a quorum starts at {from}, which would be paid with no approval at all; lower the approval threshold to that, or raise `from`"
            );
            entry.problem("quorums", message);
        }
    }

    /// How many questions its windows and budgets ask of a payment to one payee.
    pub fn most_questions(&self) -> usize {
        let windows = self.windows.iter().map(|window| window.other_coins.len());
        windows.chain(self.budgets.iter().map(|budget| budget.other_coins.len())).map(|others| 1 + others).sum()
    }

    pub fn is_ether(&self) -> bool {
        self.asset.token.is_none() && self.asset.symbol == ETHER_SYMBOL
    }

    pub fn applies_on(&self, chain_id: u64) -> bool {
        self.chain_ids.is_empty() || self.chain_ids.contains(&chain_id)
    }
}

/// Ether on any chain counts against the shared daily cap, so a chain's own can only tighten it.
fn read_ether_chain(entry: &mut Section, id: u64, ether: &Caps, shared_per_day: U256) -> Caps {
    let asset = ether.asset.clone();
    let per_payment = entry.optional("maxPerTxWei", |value| cap(value, &asset));
    let per_day = entry.optional("maxPerDayWei", |value| cap(value, &asset));
    let held_from = entry.optional("requireApprovalOverWei", |value| threshold(value, &asset));
    if per_day.is_some_and(|limit| limit > shared_per_day) {
        let shared = amount::show(shared_per_day, &asset);
        let message = format!(
            "this can never be reached, since all ether shares the policy's `maxPerDayWei` of {shared}; raise that, or give this chain's coin its own `symbol`"
        );
        entry.problem("maxPerDayWei", message);
    }
    Caps {
        asset,
        chain_ids: vec![id],
        per_payment: per_payment.unwrap_or(ether.per_payment),
        approval_threshold: held_from.unwrap_or(ether.approval_threshold),
        windows: per_day.map(|limit| Window::day(limit, None, Some(id))).into_iter().collect(),
        budgets: Vec::new(),
        quorums: ether.quorums.clone(),
    }
}

/// Figures in ether say nothing about another coin, so it inherits none.
fn read_own_coin(entry: &mut Section, id: u64, symbol: String) -> Option<Caps> {
    let asset = coin(symbol);
    let per_payment = entry.required("maxPerTxWei", |value| cap(value, &asset));
    let per_day = entry.required("maxPerDayWei", |value| cap(value, &asset));
    let held_from = entry.optional("requireApprovalOverWei", |value| threshold(value, &asset));
    Some(Caps {
        asset,
        chain_ids: vec![id],
        per_payment: per_payment?,
        approval_threshold: held_from.unwrap_or(Some(U256::ZERO)),
        windows: vec![Window::day(per_day?, None, Some(id))],
        budgets: Vec::new(),
        quorums: Vec::new(),
    })
}

fn read_token(entry: &mut Section, token: Address, allowed_chain_ids: &[u64]) -> Option<Caps> {
    let symbol = entry.optional("symbol", symbol).unwrap_or_default();
    let decimals = entry.required("decimals", |value| document::integer(value, MAX_DECIMALS));
    // Without decimals, the most there can be finds the faults that the caps would have under any.
    let asset = Asset { token: Some(token), symbol, decimals: decimals.unwrap_or(MAX_DECIMALS) as u8 };
    let per_payment = entry.required("maxPerTx", |value| cap(value, &asset));
    let per_day = entry.required("maxPerDay", |value| cap(value, &asset));
    let held_from = entry.optional("requireApprovalOver", |value| threshold(value, &asset));
    Some(Caps {
        asset,
        chain_ids: entry.own_chain_ids(allowed_chain_ids),
        per_payment: per_payment?,
        approval_threshold: held_from.unwrap_or(Some(U256::ZERO)),
        windows: vec![Window::day(per_day?, Some(token), None)],
        budgets: Vec::new(),
        quorums: Vec::new(),
    })
}

fn coin(symbol: String) -> Asset {
    Asset { token: None, symbol, decimals: NATIVE_DECIMALS }
}

fn symbol(value: Json) -> Result<String, String> {
    let symbol = document::string(value)?.trim().to_owned();
    if symbol.chars().count() > MAX_SYMBOL_CHARS || symbol.contains(char::is_control) {
        return Err(format!("{} is not a symbol; write up to {MAX_SYMBOL_CHARS} printable characters", value.quoted()));
    }
    Ok(symbol)
}

fn cap(value: Json, asset: &Asset) -> Result<U256, String> {
    match value.string() {
        Some(text) => Written::parse(&text, AmountStyle::BaseUnits)?.base_units(asset),
        None => Written::parse(value.text(), AmountStyle::JsonNumber)?.base_units(asset),
    }
}

fn threshold(value: Json, asset: &Asset) -> Result<Option<U256>, String> {
    if value.string().is_some_and(|text| text.trim().eq_ignore_ascii_case("never")) {
        return Ok(None);
    }
    cap(value, asset).map(Some)
}
