//! Amounts: from text to base units, and back. Nothing is ever rounded.

use std::iter;

use alloy_primitives::U256;

use crate::address;
use crate::contract::{AmountStyle, Asset};
use crate::wording::quote;

pub const ETHER_SYMBOL: &str = "ETH";
pub const NATIVE_DECIMALS: u8 = 18;

/// An allowance of 2^255 or more is unlimited.
pub fn is_unlimited(amount: U256) -> bool {
    amount.bit(255)
}

/// An amount taken apart, before any asset gives it a size.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    text: &'a str,
    style: AmountStyle,
    /// Digits and underscores, like `fraction`.
    whole: &'a str,
    fraction: Option<&'a str>,
    unit: &'a str,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str, style: AmountStyle) -> Result<Self, String> {
        let (whole, rest) = split_digits(text.trim());
        let (fraction, rest) = match rest.strip_prefix('.').map(split_digits) {
            Some((fraction, rest)) => (Some(fraction), rest),
            None => (None, rest),
        };
        let unit = rest.trim_start();
        let is_number = digits(fraction.unwrap_or(whole)).next().is_some();
        let is_well_formed = match style {
            AmountStyle::JsonNumber => fraction.is_none() && unit.is_empty(),
            _ => unit.is_empty() || could_be_unit(rest),
        };
        if is_number && is_well_formed {
            Ok(Self { text, style, whole, fraction, unit })
        } else {
            Err(format!("{} is not an amount; {}", quote(text), advice(text.trim(), style)))
        }
    }

    /// Whether this is an integer that counts base units because it names no unit.
    pub fn is_bare_base_units(&self) -> bool {
        self.style != AmountStyle::WholeUnits && self.fraction.is_none() && self.unit.is_empty()
    }

    pub fn is_zero(&self) -> bool {
        digits(self.whole).chain(digits(self.significant_fraction())).all(|digit| digit == 0)
    }

    /// The amount in base units of `asset`.
    pub fn base_units(&self, asset: &Asset) -> Result<U256, String> {
        let places = self.places(asset).ok_or_else(|| {
            let (text, unit, name) = (quote(self.text), quote(self.unit), name(asset));
            let mend = match asset.symbol.as_str() {
                "" => "leave the unit out".to_owned(),
                symbol => format!("write the amount in `{symbol}`"),
            };
            format!("{text} is in {unit}, which is not a unit of {name}; {mend}")
        })?;
        let fraction = digits(self.significant_fraction());
        let padding = usize::from(places).checked_sub(fraction.clone().count()).ok_or_else(|| {
            let (text, name) = (quote(self.text), name(asset));
            format!("{text} is finer than the smallest part of {name}; write at most {places} decimal places")
        })?;
        integer(digits(self.whole).chain(fraction).chain(iter::repeat_n(0, padding)))
            .ok_or_else(|| format!("{} does not fit in 256 bits; write a smaller amount", quote(self.text)))
    }

    /// The shortest whole-unit form, where that does not depend on the asset's decimals.
    pub fn whole_units(&self) -> Option<String> {
        if self.is_bare_base_units() || self.is_in("wei") || self.is_in("gwei") {
            return None;
        }
        let whole = self.whole.replace('_', "");
        let fraction = self.significant_fraction().replace('_', "");
        Some(join(whole.trim_start_matches('0'), &fraction))
    }

    /// How many decimal places lie between the unit as written and base units.
    fn places(&self, asset: &Asset) -> Option<u8> {
        if self.is_bare_base_units() {
            Some(0)
        } else if self.unit.is_empty() || self.is_in(&asset.symbol) {
            Some(asset.decimals)
        } else if asset.token.is_some() {
            None
        } else if self.is_in("wei") {
            Some(0)
        } else if self.is_in("gwei") {
            Some(9)
        } else {
            (self.is_in("ether") && asset.symbol == ETHER_SYMBOL).then_some(asset.decimals)
        }
    }

    fn is_in(&self, unit: &str) -> bool {
        self.unit.eq_ignore_ascii_case(unit)
    }

    fn significant_fraction(&self) -> &'a str {
        self.fraction.unwrap_or_default().trim_end_matches(['0', '_'])
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    let length = text.bytes().take_while(|byte| matches!(byte, b'0'..=b'9' | b'_')).count();
    text.split_at(length)
}

fn digits(text: &str) -> impl Iterator<Item = u8> + Clone {
    text.bytes().filter(u8::is_ascii_digit).map(|byte| byte - b'0')
}

/// Tells a unit from the rest of a mistyped number, as in `1e15`, `0x1f` or
/// `1,000eth`. A symbol with digits in it must follow a space.
fn could_be_unit(rest: &str) -> bool {
    if rest.starts_with(char::is_whitespace) {
        rest.contains(char::is_alphabetic)
    } else {
        rest.chars().all(char::is_alphabetic)
    }
}

/// Gathers digits in a machine word, since 256-bit multiplication is slow here.
fn integer(digits: impl Iterator<Item = u8>) -> Option<U256> {
    const FULL_WORD: u64 = 10_u64.pow(19);
    let append = |total: U256, word: u64, scale: u64| {
        if total.is_zero() {
            return Some(U256::from(word));
        }
        total.checked_mul(U256::from(scale))?.checked_add(U256::from(word))
    };
    let (mut total, mut word, mut scale) = (U256::ZERO, 0_u64, 1_u64);
    for digit in digits {
        if scale == FULL_WORD {
            (total, word, scale) = (append(total, word, scale)?, 0, 1);
        }
        // Neither can wrap: `word < scale <= 10^18`.
        word = word.wrapping_mul(10).wrapping_add(digit.into());
        scale = scale.wrapping_mul(10);
    }
    append(total, word, scale)
}

fn advice(text: &str, style: AmountStyle) -> String {
    if text.starts_with('-') {
        return "it must not be negative".to_owned();
    }
    if style == AmountStyle::JsonNumber {
        return "a JSON number must be digits alone, in base units; write any other amount as a string".to_owned();
    }
    // Three digits after a comma may be thousands, so no spelling is offered for those.
    if let Some((_, after)) = text.split_once(',') {
        let mended = text.replacen(',', ".", 1);
        if split_digits(after).0.len() != 3 && !after.contains(',') && Written::parse(&mended, style).is_ok() {
            return format!("write {}", quote(&mended));
        }
    }
    "write plain digits with at most one point, such as `0.5`, and no comma or exponent".to_owned()
}

fn join(whole: &str, fraction: &str) -> String {
    let whole = if whole.is_empty() { "0" } else { whole };
    match fraction {
        "" => whole.to_owned(),
        _ => [whole, fraction].join("."),
    }
}

/// The shortest whole-unit form: `0.05`, `12`.
pub fn format(base_units: U256, decimals: u8) -> String {
    let places = usize::from(decimals);
    let digits = format!("{:0>places$}", base_units.to_string());
    let (whole, fraction) = digits.split_at(digits.len() - places);
    join(whole, fraction.trim_end_matches('0'))
}

/// An amount for people: `12.5 USDC`.
pub fn show(base_units: U256, asset: &Asset) -> String {
    if is_unlimited(base_units) {
        return format!("unlimited {}", name(asset));
    }
    format!("{} {}", format(base_units, asset.decimals), name(asset))
}

/// An asset's symbol, or else its address.
pub fn name(asset: &Asset) -> String {
    match asset.token {
        Some(token) if asset.symbol.is_empty() => address::format(token),
        _ => asset.symbol.clone(),
    }
}
