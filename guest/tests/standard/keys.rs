//! Which requests are one decision, and which are twins.

use alloy_primitives::U256;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use spendgate_standard::contract::{Digest, Identity, Request, to_words};

use crate::scenario::{ALICE, BOB, USDC, policy, reading, request};

fn identity(fields: Value) -> Option<Identity> {
    policy(json!({})).prepare(&request(fields)).identity
}

fn fingerprint(fields: Value) -> Digest {
    reading(&policy(json!({})), &request(fields)).fingerprint.unwrap()
}

/// `serde_json` sorts keys and writes no spaces, which for these decisions is canonical.
fn hash_of(mut decision: Value) -> Digest {
    decision["agent"] = json!("agent");
    decision["chainId"] = json!(8453);
    to_words(U256::from_be_slice(&Sha256::digest(decision.to_string())))
}

#[test]
fn a_respelled_payment_keeps_its_key_and_also_has_keeperguards() {
    let lower = format!("{ALICE:#x}");
    let identity = identity(json!({"to": lower, "amount": " 0.010", "reason": "r", "epoch": ""})).unwrap();
    let decision = |to: &str, amount| {
        hash_of(json!({"intent": "transfer", "recipientAddress": to, "amount": amount, "reason": "r"}))
    };
    assert_eq!(identity.decision_hash, decision(&ALICE.to_string(), "0.01"));
    assert_eq!(identity.as_spelled_hash, decision(&lower, " 0.010"));
}

#[test]
fn one_wei_is_never_taken_for_one_ether() {
    let wei = identity(json!({"amount": "1"})).unwrap();
    let ether = identity(json!({"amount": "1", "wholeUnits": true})).unwrap();
    assert_ne!(wei.decision_hash, ether.decision_hash);
    assert_ne!(wei.as_spelled_hash, ether.as_spelled_hash);
}

#[test]
fn class_spender_and_calldata_join_the_decision() {
    let (usdc, bob) = (USDC.to_string(), BOB.to_string());
    let allowance =
        json!({"to": usdc, "token": usdc, "amount": "5.0", "action": "Allowance", "spender": bob.to_lowercase()});
    let decision = json!({
        "intent": "transfer", "recipientAddress": usdc, "tokenAddress": usdc, "amount": "5", "action": "allowance", "spender": bob,
    });
    assert_eq!(identity(allowance).unwrap().decision_hash, hash_of(decision));

    let call = json!({"to": bob, "data": "0xABCDEF01", "action": "trade"});
    let decision = json!({"intent": "contract-call", "contractAddress": bob, "data": "0xabcdef01"});
    assert_eq!(identity(call).unwrap().decision_hash, hash_of(decision));
}

#[test]
fn arguments_change_only_in_the_case_of_addresses() {
    let call = json!({"function": "f", "args": format!("[ \"{BOB:#x}\", 01]")});
    let decision = json!({
        "intent": "contract-call", "contractAddress": ALICE.to_string(), "functionName": "f", "functionArgs": format!("[ \"{BOB}\", 01]"),
    });
    assert_eq!(identity(call).unwrap().decision_hash, hash_of(decision));
}

#[test]
fn empty_calldata_is_the_plain_transfer() {
    let policy = policy(json!({}));
    assert_eq!(policy.prepare(&request(json!({"data": "0x", "amount": "1"}))), policy.prepare(&request(json!({}))));
}

#[test]
fn a_refusal_has_a_key_only_where_it_cannot_be_another_payments() {
    let bob = BOB.to_string();
    assert!(identity(json!({"to": format!("0x{}", "0".repeat(40))})).is_some());
    assert_eq!(
        identity(json!({"token": bob, "amount": "01.50 DAI"})).unwrap().decision_hash,
        identity(json!({"token": bob, "amount": "1.5"})).unwrap().decision_hash
    );
    for fields in [
        json!({"token": ""}),
        json!({"token": "USDC", "amount": "1.0"}),
        json!({"action": "approve"}),
        json!({"token": bob, "amount": "5"}),
        json!({"token": bob, "amount": "5 gwei"}),
    ] {
        assert_eq!(identity(fields.clone()), None, "{fields}");
    }
}

#[test]
fn nothing_is_hashed_without_a_purpose() {
    let prepared = policy(json!({})).prepare(&Request { purpose: None, ..request(json!({})) });
    assert_eq!((prepared.identity, prepared.outcome.unwrap().fingerprint), (None, None));
}

#[test]
fn twins_ignore_wording_label_and_spelling_as_a_call() {
    let usdc = USDC.to_string();
    let transfer = fingerprint(json!({"token": usdc, "amount": "5.0"}));
    assert_eq!(
        transfer,
        fingerprint(
            json!({"token": usdc, "amount": "5000000", "action": "trade", "reason": "x", "agent": "y", "epoch": "z"})
        )
    );
    assert_eq!(
        transfer,
        fingerprint(json!({"to": usdc, "function": "transfer", "args": [ALICE.to_string(), 5_000_000]}))
    );
    assert_eq!(
        fingerprint(json!({"function": "stake", "args": format!("[\"{BOB}\", 5]")})),
        fingerprint(json!({"function": "stake", "args": [format!("{BOB:#x}"), "5"]}))
    );
}

#[test]
fn actions_that_differ_are_not_twins() {
    let (usdc, bob) = (USDC.to_string(), BOB.to_string());
    let mut fingerprints = Vec::from(
        [
            json!({}),
            json!({"amount": "2"}),
            json!({"to": bob}),
            json!({"chainId": 84532}),
            json!({"token": usdc}),
            json!({"token": usdc, "action": "allowance", "spender": ALICE.to_string()}),
            json!({"data": "0x11111111", "amount": "1"}),
            json!({"data": "0x22222222", "amount": "1"}),
            json!({"data": "0x22222222"}),
            json!({"data": "0x22222222", "to": bob}),
            json!({"function": "stake", "args": [1]}),
            json!({"function": "stake", "args": [2]}),
            json!({"function": "unstake", "args": [2]}),
        ]
        .map(fingerprint),
    );
    let count = fingerprints.len();
    fingerprints.sort_unstable();
    fingerprints.dedup();
    assert_eq!(fingerprints.len(), count);
}

#[test]
fn harmless_calls_are_told_apart_by_their_calldata() {
    let functions = [json!({"signature": "vote(bool)", "harmless": true})];
    let policy = policy(json!({"contracts": {ALICE.to_string(): {"functions": functions}}}));
    let vote = |choice| reading(&policy, &request(json!({"function": "vote", "args": [choice]})));
    assert_ne!(vote(true).fingerprint, vote(false).fingerprint);
}
