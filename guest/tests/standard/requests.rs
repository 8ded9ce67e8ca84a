//! Requests that cannot be judged.

use serde_json::json;
use spendgate_standard::contract::Class;

use crate::scenario::{ALICE, BOB, USDC, decide, policy, reading, request, to_address};

const ZERO: &str = "0x0000000000000000000000000000000000000000";

#[test]
fn each_fault_is_refused_by_name_with_its_cause() {
    let (usdc, bob) = (USDC.to_string(), BOB.to_string());
    let miscased = |address: &str| address.replacen('E', "e", 1);
    let policy = policy(json!({}));
    for (fields, reason, words) in [
        (json!({"to": ZERO}), "invalid-recipient", "zero address"),
        (json!({"to": miscased(&bob)}), "invalid-recipient", "EIP-55"),
        (json!({"to": format!("0x0x{}", "1".repeat(38))}), "invalid-recipient", "40 hex digits"),
        (json!({"to": usdc, "token": usdc}), "invalid-recipient", "token's own contract"),
        (json!({"amount": null}), "invalid-amount", "no amount"),
        (json!({"chainId": "0x2105"}), "invalid-chain", "`0x2105`"),
        (json!({"chainId": "+8453"}), "invalid-chain", "`+8453`"),
        (json!({"chainId": 1_u64 << 53}), "invalid-chain", "below 2^53"),
        (json!({"spender": bob}), "invalid-spender", "only an allowance"),
        (json!({"action": "allowance", "token": usdc}), "invalid-spender", "needs a spender"),
        (json!({"action": "allowance", "token": usdc, "spender": ZERO}), "invalid-spender", "zero address"),
        (json!({"data": "0x12345678", "spender": bob}), "invalid-spender", "with a call"),
        (json!({"action": "allowance", "spender": bob}), "invalid-token", "needs a token"),
        (json!({"token": ""}), "invalid-token", "an empty string"),
        (json!({"token": "Native"}), "invalid-token", "no token at all"),
        (json!({"token": ZERO}), "invalid-token", "no token at all"),
        (json!({"token": miscased(&usdc)}), "invalid-token", "EIP-55"),
        (json!({"data": "0x12345678", "token": usdc}), "invalid-token", "with a call"),
        (json!({"action": "approve", "token": usdc, "spender": bob}), "invalid-action", "`approve`"),
        (json!({"data": "0x123"}), "invalid-calldata", "even number"),
        (json!({"data": "12345678"}), "invalid-calldata", "`0x`"),
        (json!({"token": "usdc"}), "asset-not-configured", &usdc),
        (json!({"token": "__proto__"}), "asset-not-configured", "not a token's address"),
        (json!({"token": bob, "amount": "5 DAI"}), "asset-not-configured", "\"chains\": [8453]"),
        (json!({"token": format!("0x8335{}2913", "0".repeat(32))}), "asset-not-configured", "only looks like"),
    ] {
        decide(&policy, &request(fields)).assert_blocked(&[reason]).assert_says(words);
    }
}

#[test]
fn a_spender_on_a_named_payment_is_not_who_is_paid() {
    let action = reading(&policy(json!({})), &request(json!({"action": "trade", "spender": BOB.to_string()}))).action;
    assert_eq!(action.effects.iter().map(|effect| to_address(effect.counterparty)).collect::<Vec<_>>(), [ALICE]);
}

#[test]
fn spaces_and_one_letter_case_are_harmless() {
    let fields = json!({"to": format!(" {} ", ALICE.to_string().to_uppercase()), "chainId": " 8453 "});
    let action = reading(&policy(json!({})), &request(fields)).action;
    assert_eq!((to_address(action.to), action.chain_id), (ALICE, 8453));
}

#[test]
fn allowance_in_any_letter_case_screens_its_spender() {
    let (usdc, bob) = (USDC.to_string(), BOB.to_string());
    let policy = policy(json!({"recipientDenylist": [bob]}));
    let request = request(json!({"to": usdc, "token": usdc, "action": "Allowance", "spender": bob}));
    decide(&policy, &request).assert_blocked(&["recipient-denylisted"]);
    let action = reading(&policy, &request).action;
    assert_eq!((action.class, to_address(action.to)), (Class::Allowance, USDC));
}
