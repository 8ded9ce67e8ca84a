//! From JSON arguments to ABI values. Only spellings with one meaning are taken.

use alloy_dyn_abi::{DynSolType, DynSolValue};
use alloy_primitives::{B256, I256, Sign, U256, hex};

use super::layout;
use crate::address;
use crate::chain::MAX_EXACT_JSON_INTEGER;
use crate::json::Json;

/// Reads `items` as the members of a tuple or array type.
pub fn sequence(kind: &DynSolType, items: &[Json]) -> Result<DynSolValue, String> {
    let all = |item_kind| items.iter().map(|item| value(item_kind, *item)).collect::<Result<_, _>>();
    match kind {
        DynSolType::Array(item) => all(item).map(DynSolValue::Array),
        DynSolType::FixedArray(item, count) if *count == items.len() => all(item).map(DynSolValue::FixedArray),
        DynSolType::Tuple(members) if members.len() == items.len() => {
            let values = members.iter().zip(items).map(|(member, item)| value(member, *item));
            values.collect::<Result<_, _>>().map(DynSolValue::Tuple)
        }
        _ => Err(format!("`{kind}` cannot be made of {} values; give one for each member", items.len())),
    }
}

fn value(kind: &DynSolType, json: Json) -> Result<DynSolValue, String> {
    const INTEGER: &str = "an integer in its range, as a decimal or `0x` string in base units";
    let (value, expected) = match *kind {
        DynSolType::Bool => (json.boolean().map(DynSolValue::Bool), "true or false, without quotes"),
        DynSolType::String => (json.string().map(|text| DynSolValue::String(text.into())), "a string"),
        DynSolType::Bytes => (bytes(json).map(DynSolValue::Bytes), "a string of `0x` and hex digits"),
        DynSolType::FixedBytes(size) => {
            let word = bytes(json).filter(|bytes| bytes.len() == size).map(|bytes| B256::right_padding_from(&bytes));
            (word.map(|word| DynSolValue::FixedBytes(word, size)), "a string of `0x` and two hex digits for each byte")
        }
        DynSolType::Address => {
            let text = json.string().filter(|text| text.starts_with("0x") && text.trim() == text);
            let parsed = text.map(|text| address::parse(&text).map(|parsed| address::to_abi(parsed.address)));
            (parsed.transpose()?.map(DynSolValue::Address), "a string of `0x` and 40 hex digits")
        }
        DynSolType::Uint(bits) => {
            let unsigned = integer(json).filter(|(sign, _)| sign.is_positive());
            (unsigned.map(|(_, size)| DynSolValue::Uint(size, bits)), INTEGER)
        }
        DynSolType::Int(bits) => {
            let signed = integer(json).and_then(|(sign, size)| I256::checked_from_sign_and_abs(sign, size));
            (signed.map(|signed| DynSolValue::Int(signed, bits)), INTEGER)
        }
        _ => (json.array().map(|items| sequence(kind, &items)).transpose()?, "an array"),
    };
    let fits = |value: &DynSolValue| value.as_word().is_none_or(|word| layout::fits(kind, word));
    value.filter(fits).ok_or_else(|| format!("{} is no `{kind}`; write {expected}", json.quoted()))
}

fn bytes(json: Json) -> Option<Vec<u8>> {
    hex::decode(&*json.string().filter(|text| text.starts_with("0x"))?).ok()
}

fn integer(json: Json) -> Option<(Sign, U256)> {
    let text = json.number_or_string()?;
    let (sign, digits, radix) = match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(digits), _) => (Sign::Negative, digits, 10),
        (_, Some(digits)) => (Sign::Positive, digits, 16),
        _ => (Sign::Positive, &*text, 10),
    };
    if digits.is_empty() || !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    let size = U256::from_str_radix(digits, radix.into()).ok()?;
    // A larger JSON number may have been rounded on its way here, or be on its way out.
    (json.number().is_none() || size <= U256::from(MAX_EXACT_JSON_INTEGER)).then_some((sign, size))
}
