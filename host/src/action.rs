//! A request as a module understood it: the only thing that a rail is ever given.

use std::fmt;
use std::str::FromStr;

use alloy_primitives::{Address, Bytes, U256};
use serde::{Deserialize, Serialize};

use crate::json::serde_as_text;

/// An amount in base units, written in decimal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(pub U256);

impl Amount {
    /// The shortest exact form in whole units, such as `0.05`.
    pub fn in_whole_units(self, decimals: u8) -> String {
        let (digits, decimals) = (self.to_string(), usize::from(decimals));
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
        let whole = if whole.is_empty() { "0" } else { whole };
        match fraction.trim_end_matches('0') {
            "" => whole.to_owned(),
            significant => [whole, ".", &"0".repeat(decimals - fraction.len()), significant].concat(),
        }
    }

    /// The sum, or the largest amount if it is larger.
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0) {
            Ok(small) => small.fmt(f),
            Err(_) => self.0.fmt(f),
        }
    }
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let amount = digits.then(|| U256::from_str_radix(text, 10).ok()).flatten();
        amount
            .map(Self)
            .ok_or_else(|| format!("`{}` is not a whole number of base units", crate::text::clipped(text, 100)))
    }
}

serde_as_text!(Amount);

/// What an effect does with the wallet's money.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Sends it to the counterparty.
    ValueTransfer,
    /// Lets the counterparty take it later. Not counted as spend.
    Allowance,
    /// Exchanges it for something else.
    Trade,
    /// Pays for a service.
    ExternalPayment,
}

impl Class {
    /// The name used in policies and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::ValueTransfer => "value_transfer",
            Self::Allowance => "allowance",
            Self::Trade => "trade",
            Self::ExternalPayment => "external_payment",
        }
    }
}

/// A chain's native coin or a token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Asset {
    /// None for the native coin.
    #[schemars(with = "Option<String>")]
    pub token: Option<Address>,
    /// Empty when the policy gives none.
    pub symbol: String,
    /// One whole unit is 10^decimals base units.
    pub decimals: u8,
}

impl Asset {
    /// An amount for people, such as `12.5 USDC`.
    pub fn show(&self, amount: Amount) -> String {
        let amount = amount.in_whole_units(self.decimals);
        match (self.symbol.as_str(), self.token) {
            ("", Some(token)) => format!("{amount} of token {token}"),
            (symbol, _) => amount + " " + symbol,
        }
    }
}

/// `native`, or the token's address in lowercase.
pub(crate) fn asset_key(token: Option<Address>) -> String {
    token.map_or_else(|| "native".to_owned(), |token| format!("{token:#x}"))
}

/// One consequence of an action.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    /// What it does.
    pub class: Class,
    /// Where.
    pub chain_id: u64,
    /// With which money.
    pub asset: Asset,
    /// Who receives the money, or may take it.
    #[schemars(with = "String")]
    pub counterparty: Address,
    /// How much.
    pub amount: Amount,
}

impl Effect {
    /// Whether it counts against budgets.
    pub fn spends(&self) -> bool {
        self.class != Class::Allowance
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { class, chain_id, asset, counterparty, amount } = self;
        let (class, amount) = (class.name(), asset.show(*amount));
        write!(f, "{class} of {amount} to {counterparty} on chain {chain_id}")?;
        match asset.token {
            Some(token) if !asset.symbol.is_empty() => write!(f, " (token {token})"),
            _ => Ok(()),
        }
    }
}

/// A call to a contract.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Call {
    /// The function's signature, where known; else the bare name that the request gave, if any.
    pub function: Option<String>,
    /// Empty when only a bare name is known.
    #[schemars(with = "String")]
    pub calldata: Bytes,
    /// The request's arguments, when only a bare name is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<String>,
    /// The parts of the call whose consequences are not among the effects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<String>,
}

/// What a request would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Action {
    /// What it does, in sum.
    pub class: Class,
    /// Where.
    pub chain_id: u64,
    /// The recipient, or the contract of a call.
    pub to: Address,
    /// Who an allowance is for.
    pub spender: Option<Address>,
    /// What `amount` is in.
    pub asset: Asset,
    /// For a call, the native value sent with it.
    pub amount: Amount,
    /// Present for a contract call.
    pub call: Option<Call>,
    /// Everything that it is known to do.
    pub effects: Vec<Effect>,
}
