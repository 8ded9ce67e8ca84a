//! Several approvers, how many of them a hold needs, and the labels that they are shown.

use alloy_primitives::U256;
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::Request;

use crate::batches::{aggregate3_value, part, through_multicall3};
use crate::calls::{approve, transfer};
use crate::policies::assert_one_problem;
use crate::scenario::{ALICE, BOB, USDC, answer, call, decide, facts, policy, reading, request, usdc};

const KEYS: [&str; 3] = [
    "MCowBQYDK2VwAyEAc20K/87CPHVcjYasTqVyNhMF9wNcxYE8j/FBfLRu7QA=",
    "MCowBQYDK2VwAyEAT97qK3Q5M1RqwnSODfOsMzmxZmph7amzZd4kACKGEa8=",
    "MCowBQYDK2VwAyEAD+H4L6QxrA2ldW/mapgp4Fll9q+xsXCptTpH+F5Ioyo=",
];

/// Ether needs two from 0.03. USDC is held from 10, and needs two from 50 and three from 90.
fn tiered(mut more: Value) -> Policy {
    more["approvers"] = json!(KEYS);
    more["quorums"] = json!([{"from": "0.03eth", "approvals": 2}]);
    more["tokens"] = json!({USDC.to_string(): {
        "decimals": 6, "chains": [8453], "maxPerTx": "100.0", "maxPerDay": "500.0", "requireApprovalOver": "10.0",
        "quorums": [{"from": "90.0", "approvals": 3}, {"from": "50.0", "approvals": 2}],
    }});
    policy(more)
}

fn quorum(policy: &Policy, request: &Request) -> u32 {
    let reading = reading(policy, request);
    policy.evaluate(&reading.action, &facts(&reading, |_| answer(U256::ZERO))).quorum
}

#[test]
fn a_larger_amount_of_an_asset_needs_more_approvers() {
    let policy = tiered(json!({"chains": {"84532": {"maxPerTxWei": "0.04eth"}}}));
    assert_eq!(policy.terms().approvers, KEYS);
    let tokens = [usdc(50) - U256::ONE, usdc(50), usdc(89), usdc(90)];
    assert_eq!(tokens.map(|amount| quorum(&policy, &call(USDC, 0, &transfer(ALICE, amount)))), [1, 2, 2, 3]);
    for chain in [8453, 84532] {
        let ether = ["0.029eth", "0.03eth"].map(|amount| request(json!({"amount": amount, "chainId": chain})));
        assert_eq!(ether.map(|request| quorum(&policy, &request)), [1, 2]);
    }
}

#[test]
fn an_allowance_or_a_batch_needs_as_many_as_all_that_it_could_move() {
    let policy = tiered(json!({}));
    assert_eq!(quorum(&policy, &call(USDC, 0, &approve(BOB, usdc(90)))), 3);
    let parts = [part(USDC, 0, approve(BOB, usdc(45))), part(USDC, 0, transfer(ALICE, usdc(45))), part(BOB, 1, vec![])];
    assert_eq!(quorum(&policy, &through_multicall3(aggregate3_value(&parts))), 3);
}

#[test]
fn a_call_that_cannot_be_read_needs_the_most_of_any_asset() {
    let policy = tiered(json!({}));
    assert_eq!(quorum(&policy, &call(BOB, 0, &[1, 2, 3, 4])), 3);
    let hidden = [part(USDC, 0, transfer(ALICE, usdc(1))), part(BOB, 0, vec![1, 2, 3, 4])];
    assert_eq!(quorum(&policy, &through_multicall3(aggregate3_value(&hidden))), 3);
}

#[test]
fn the_policys_own_quorum_is_the_least_for_any_hold_and_holds_nothing_itself() {
    let policy = tiered(json!({"quorum": 3}));
    assert_eq!(["0.01eth", "0.03eth"].map(|amount| quorum(&policy, &request(json!({"amount": amount})))), [3, 3]);
    decide(&policy, &request(json!({}))).assert_allowed();
    assert_eq!(["1", "9eth"].map(|amount| quorum(&policy, &request(json!({"amount": amount})))), [1, 1]);
    let untiered = crate::scenario::policy(json!({"approvers": KEYS, "quorum": 2}));
    assert_eq!(quorum(&untiered, &call(BOB, 0, &[1, 2, 3, 4])), 2);
}

#[test]
fn a_quorum_that_cannot_be_met_or_could_be_dodged_is_a_problem() {
    let tier = |from: &str, approvals: u32| json!({"from": from, "approvals": approvals});
    for (document, words) in [
        (json!({"quorum": 2}), "quorum: 2 approvals can never be had"),
        (json!({"approverPublicKey": KEYS[0], "quorums": [tier("1eth", 2)]}), "can never be had"),
        (json!({"approvers": KEYS, "quorums": [tier("1eth", 4)]}), "quorums.0.approvals: 4 approvals"),
        (json!({"approvers": KEYS, "quorum": 0}), "from 1 up"),
        (json!({"approvers": KEYS, "quorums": [tier("0.009eth", 2)]}), "paid with no approval at all"),
        (json!({"approvers": KEYS, "requireApprovalOverWei": "never", "quorums": [tier("1eth", 2)]}), "no approval"),
        (
            json!({"approvers": KEYS, "quorums": [tier("0.01eth", 2)], "chains": {"10": {"requireApprovalOverWei": "1eth"}}}),
            "chains.10.quorums: a quorum starts at 0.01 ETH",
        ),
        (json!({"approvers": KEYS, "quorums": [tier("1eth", 3), tier("2eth", 2)]}), "must need more"),
        (json!({"approvers": KEYS, "quorums": [tier("1eth", 2), tier("1.0", 2)]}), "must need more"),
        (json!({"approvers": []}), "list 1 to 64 keys"),
        (json!({"approvers": [KEYS[0]], "approverPublicKey": KEYS[1]}), "cannot go with `approvers`"),
    ] {
        assert_one_problem(&document.to_string(), words);
    }
}

#[test]
fn one_key_is_never_two_approvers_however_it_is_spelled() {
    let key = KEYS[0];
    for (spelling, words) in [
        (key.to_owned(), "listed twice"),
        (format!(" {key}\\n"), "listed twice"),
        (key.replace('/', "\\/").replace('M', "\\u004d"), "listed twice"),
        (key.replace("QA=", "QB="), "not an Ed25519 public key"),
        (key.replace('=', ""), "not an Ed25519 public key"),
        (key.replace('/', "_"), "not an Ed25519 public key"),
    ] {
        assert_one_problem(&format!(r#"{{"approvers": ["{key}", "{spelling}"]}}"#), words);
    }
}

#[test]
fn a_label_is_one_visible_line_and_changes_no_verdict() {
    let labelled = |label: Value| json!({"labels": {BOB.to_string(): label}}).to_string();
    for label in [json!(""), json!("a\nb"), json!("a\u{202e}b"), json!("a\u{200b}"), json!("x".repeat(129))] {
        assert_one_problem(&labelled(label), "is not a name");
    }
    assert_one_problem(&labelled(json!(7)), "is not a string");
    assert_one_problem(r#"{"labels": {"bob": "Bob"}}"#, "labels.bob: `bob` is not an address");
    assert_one_problem(
        &json!({"labels": {BOB.to_string(): "a", format!("{BOB:#x}"): "b"}}).to_string(),
        "listed twice",
    );
    let to_bob = request(json!({"to": BOB.to_string()}));
    let plain = decide(&Policy::configure("{}").unwrap(), &to_bob).0;
    for label in ["O'Neil \"Hosting\"", "दिल्ली cafe\u{301} 支払い"] {
        assert_eq!(decide(&Policy::configure(&labelled(json!(label))).unwrap(), &to_bob).0, plain);
    }
}
