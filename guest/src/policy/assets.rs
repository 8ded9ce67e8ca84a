//! The assets that a policy knows, and the caps on each.

use std::collections::BTreeMap;

use alloy_primitives::{U256, uint};

use super::document::{self, Section};
use crate::amount::{self, ETHER_SYMBOL, NATIVE_DECIMALS, Written};
use crate::contract::{Address, AmountStyle, Asset, Holding, Measure, Question, Scope};
use crate::json::Json;

pub const TOKEN_KEYS: &[&str] = &["symbol", "decimals", "chains", "maxPerTx", "maxPerDay", "requireApprovalOver"];
pub const CHAIN_KEYS: &[&str] = &["symbol", "maxPerTxWei", "maxPerDayWei", "requireApprovalOverWei"];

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
    pub fn read(policy: &mut Section, allowed_chain_ids: &[u64]) -> Self {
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
        };

        let mut chains = policy.by_chain("chains", CHAIN_KEYS, |id, entry| match entry.optional("symbol", symbol) {
            Some(symbol) if !symbol.is_empty() && !symbol.eq_ignore_ascii_case(ETHER_SYMBOL) => {
                read_own_coin(entry, id, symbol)
            }
            _ => Some(read_ether_chain(entry, id, &ether, shared_day.limit)),
        });
        if chains.len() > MAX_CHAINS {
            policy.problem("chains", format!("list at most {MAX_CHAINS} chains"));
        }
        let own_coins = chains.iter().filter(|(_, caps)| !caps.is_ether());
        shared_day.other_coins = own_coins.flat_map(|(_, caps)| &caps.windows).map(|window| window.question).collect();
        for (_, caps) in chains.iter_mut().filter(|(_, caps)| caps.is_ether()) {
            caps.windows.insert(0, shared_day.clone());
        }
        ether.windows.push(shared_day);

        let tokens =
            policy.by_address("tokens", TOKEN_KEYS, |token, entry| read_token(entry, token, allowed_chain_ids));
        Self { ether, chains: chains.into_iter().collect(), tokens: tokens.into_iter().collect() }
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
