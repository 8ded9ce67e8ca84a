//! What an amount's spelling means.

use alloy_primitives::U256;
use proptest::prelude::*;
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::from_words;

use crate::scenario::{USDC, decide, policy, request, seeded};

fn base_units(policy: &Policy, fields: Value) -> Option<U256> {
    let reading = policy.prepare(&request(fields)).outcome.ok()?;
    Some(from_words(reading.action.amount))
}

#[test]
fn harmless_spellings_are_one_amount() {
    let policy = policy(json!({}));
    for amount in [" 0.5 ", ".5", "00.50000000000", "0.5usdc", "0.5 UsDc", "500_000"] {
        let fields = json!({"amount": amount, "token": USDC.to_string()});
        assert_eq!(base_units(&policy, fields), Some(U256::from(500_000)), "{amount}");
    }
}

#[test]
fn a_bare_integer_follows_the_interfaces_style() {
    let policy = policy(json!({}));
    let read = |amount, whole_units| base_units(&policy, json!({"amount": amount, "wholeUnits": whole_units}));
    assert_eq!(read("2", false), Some(U256::from(2)));
    assert_eq!(read("2", true), Some(U256::from(2_000_000_000_000_000_000_u64)));
    assert_eq!(read("2 wei", true), Some(U256::from(2)));
}

#[test]
fn a_json_integer_is_read_exactly() {
    let amount = 9_007_199_254_740_993_u64;
    assert_eq!(base_units(&policy(json!({})), json!({"amount": amount})), Some(U256::from(amount)));
}

#[test]
fn what_could_mean_another_amount_is_refused_with_its_cause() {
    let policy = policy(json!({}));
    for (amount, words) in [
        ("0,5", "`0,5` is not an amount; write `0.5`"),
        ("1,000", "no comma"),
        ("1 000", "is not an amount"),
        ("0.01.999", "at most one point"),
        ("5.", "is not an amount"),
        ("1e3", "exponent"),
        ("0x10", "is not an amount"),
        ("+1", "is not an amount"),
        ("-1", "negative"),
        ("", "an empty string"),
        ("_", "is not an amount"),
        ("1.0000001", "at most 6 decimal places"),
        ("5gwei", "not a unit of USDC"),
        ("5 eth", "write the amount in `USDC`"),
        (&"9".repeat(78), "256 bits"),
    ] {
        let request = request(json!({"amount": amount, "token": USDC.to_string()}));
        decide(&policy, &request).assert_blocked(&["invalid-amount"]).assert_says(words);
    }
    decide(&policy, &request(json!({"amount": "5 USDC"}))).assert_says("not a unit of ETH");
}

#[test]
fn zero_is_a_transfer_only_in_whole_units() {
    let policy = policy(json!({}));
    decide(&policy, &request(json!({"amount": "0.0"}))).assert_blocked(&["invalid-amount"]);
    decide(&policy, &request(json!({"amount": "0", "wholeUnits": true}))).assert_allowed();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_amount_survives_both_spellings(limbs: [u64; 4], shift in 0..256_usize, decimals in 1..=36_usize) {
        let amount = U256::from_limbs(limbs) >> shift | U256::ONE;
        let token = USDC.to_string();
        let policy = policy(json!({"tokens": {&token: {"decimals": decimals, "maxPerTx": 1, "maxPerDay": 1}}}));
        let mut pointed = format!("{:0>80}", amount.to_string());
        pointed.insert(80 - decimals, '.');

        let spellings = [amount.to_string(), pointed].map(|text| json!({"amount": text, "token": token}));
        for fields in &spellings {
            prop_assert_eq!(base_units(&policy, fields.clone()), Some(amount));
        }
        let hash = |policy: &Policy, fields: &Value| policy.prepare(&request(fields.clone())).identity.unwrap().decision_hash;
        let unlisted = Policy::configure("{}").unwrap();
        prop_assert_eq!(hash(&policy, &spellings[0]), hash(&unlisted, &spellings[1]));
    }

    #[test]
    fn text_is_read_as_its_digits_or_refused(text in "[0-9_ .,eé+-]{0,8}") {
        let read = base_units(&policy(json!({})), json!({"amount": text, "token": USDC.to_string(), "wholeUnits": true}));
        if let Some(amount) = read {
            let number: f64 = text.trim().replace('_', "").parse().unwrap();
            prop_assert_eq!(amount, U256::from((number * 1e6).round() as u64));
        }
    }
}
