//! Calls that make further calls.

use alloy_primitives::{Address, B256, Bytes, U256, address};
use alloy_sol_types::{SolCall, SolValue, sol};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::Class::ValueTransfer;
use spendgate_standard::contract::{Request, Verdict};

use crate::calls::{approve, transfer};
use crate::scenario::{
    self, ALICE, BOB, USDC, answer, call, decide, decide_on, effects, reading, request, seeded, usdc,
};

const MULTICALL3: Address = address!("0xcA11bde05977b3631167028862bE2a173976CA11");
const MULTI_SEND: Address = address!("0x9641d764fc13c8B624c04430C7356C1C7C8102e2");
const ACCOUNT: Address = address!("0x7777777777777777777777777777777777777777");
const PLAIN_BATCH: [u8; 1] = [1];
const WITH_OP_DATA: [u8; 10] = [1, 0, 0, 0, 0, 0, 0x78, 0x21, 0, 1];
const BATCH_OF_BATCHES: [u8; 10] = [1, 0, 0, 0, 0, 0, 0x78, 0x21, 0, 2];

sol! {
    function multicall(bytes[] calls);
    function aggregate((address, bytes)[] calls);
    function tryAggregate(bool requireSuccess, (address, bytes)[] calls);
    function aggregate3((address, bool, bytes)[] calls);
    function aggregate3Value((address, bool, uint256, bytes)[] calls);
    function multiSend(bytes transactions);
    function execute(bytes32 mode, bytes data);
}

/// A target, wei and calldata.
type Part = (Address, U256, Bytes);

pub fn part(target: Address, value: u64, calldata: Vec<u8>) -> Part {
    (target, U256::from(value), calldata.into())
}

fn policy(mut overrides: Value) -> Policy {
    overrides["contracts"] = json!({ACCOUNT.to_string(): {"standards": ["erc7821"]}});
    scenario::policy(overrides)
}

fn multicall(calls: Vec<Vec<u8>>) -> Vec<u8> {
    multicallCall::new((calls.into_iter().map(Bytes::from).collect(),)).abi_encode()
}

pub fn through_multicall3(calldata: Vec<u8>) -> Request {
    call(MULTICALL3, 0, &calldata)
}

pub fn aggregate3_value(parts: &[Part]) -> Vec<u8> {
    aggregate3ValueCall::new((parts.iter().map(|(to, value, data)| (*to, false, *value, data.clone())).collect(),))
        .abi_encode()
}

fn packed(operation: u8, parts: &[Part]) -> Vec<u8> {
    let pack = |(to, value, data): &Part| {
        (Bytes::from([operation]), to, value, U256::from(data.len()), data).abi_encode_packed()
    };
    parts.iter().flat_map(pack).collect()
}

fn multi_send(packed: Vec<u8>) -> Request {
    call(MULTI_SEND, 0, &multiSendCall::new((packed.into(),)).abi_encode())
}

fn execute(mode: &[u8], data: Vec<u8>) -> Vec<u8> {
    executeCall::new((B256::right_padding_from(mode), data.into())).abi_encode()
}

/// Calls to USDC, in each layout of batch.
fn in_every_batch(calls: &[Vec<u8>]) -> Vec<Request> {
    let parts: Vec<_> = calls.iter().map(|calldata| part(USDC, 0, calldata.clone())).collect();
    let pairs: Vec<_> = parts.iter().map(|(to, _, data)| (*to, data.clone())).collect();
    let triples = parts.iter().map(|(to, _, data)| (*to, true, data.clone())).collect();
    vec![
        call(USDC, 0, &multicall(calls.into())),
        call(MULTICALL3, 0, &aggregateCall::new((pairs.clone(),)).abi_encode()),
        call(MULTICALL3, 0, &tryAggregateCall::new((true, pairs)).abi_encode()),
        call(MULTICALL3, 0, &aggregate3Call::new((triples,)).abi_encode()),
        call(MULTICALL3, 0, &aggregate3_value(&parts)),
        multi_send(packed(0, &parts)),
        call(ACCOUNT, 0, &execute(&PLAIN_BATCH, parts.abi_encode())),
        call(ACCOUNT, 0, &execute(&WITH_OP_DATA, (parts.clone(), Bytes::new()).abi_encode_params())),
        call(ACCOUNT, 0, &execute(&BATCH_OF_BATCHES, vec![Bytes::from(parts.abi_encode())].abi_encode())),
    ]
}

#[test]
fn ten_transfers_of_99_fail_a_cap_of_100() {
    for request in in_every_batch(&vec![transfer(BOB, usdc(99)); 10]) {
        decide(&policy(json!({})), &request)
            .assert_blocked(&["per-tx-cap-exceeded", "daily-cap-exceeded"])
            .assert_says("990 USDC");
    }
}

#[test]
fn a_batch_within_the_caps_is_allowed_and_its_sum_meets_the_threshold() {
    let policy = policy(json!({"recipientAllowlist": [BOB.to_string()]}));
    for request in in_every_batch(&vec![transfer(BOB, usdc(20)); 2]) {
        decide(&policy, &request).assert_allowed();
    }
    for request in in_every_batch(&vec![transfer(BOB, usdc(25)); 2]) {
        decide(&policy, &request).assert_held(&["approval-required-over-threshold"]);
    }
}

#[test]
fn an_unlimited_approval_two_batches_deep_is_blocked() {
    for request in in_every_batch(&[transfer(BOB, U256::ONE), multicall(vec![approve(BOB, U256::MAX)])]) {
        decide(&policy(json!({})), &request).assert_blocked(&["unlimited-allowance", "per-tx-cap-exceeded"]);
    }
}

#[test]
fn an_approval_or_class_cannot_hide_behind_a_transfer() {
    let request = call(USDC, 0, &multicall(vec![transfer(BOB, U256::ONE), approve(BOB, U256::ONE)]));
    decide(&policy(json!({})), &request).assert_held(&["approval-required-over-threshold"]);
    decide(&policy(json!({"allowedActions": ["allowance"]})), &request).assert_blocked(&["action-not-allowed"]);
}

#[test]
fn a_sum_past_256_bits_is_over_any_cap() {
    let max = U256::MAX.to_string();
    let policy = policy(json!({"tokens": {USDC.to_string(): {"decimals": 6, "maxPerTx": max, "maxPerDay": max}}}));
    let request = call(USDC, 0, &multicall(vec![transfer(BOB, U256::MAX), transfer(BOB, U256::from(2))]));
    decide(&policy, &request).assert_blocked(&["per-tx-cap-exceeded", "daily-cap-exceeded"]);
}

#[test]
fn each_asset_meets_its_own_days_spend() {
    let request =
        call(MULTICALL3, 5, &aggregate3_value(&[part(USDC, 0, transfer(BOB, usdc(1))), part(BOB, 5, vec![])]));
    let decision = decide_on(&policy(json!({})), &request, |_| answer(usdc(500)));
    decision.assert_blocked(&["daily-cap-exceeded"]).assert_says("0 USDC left");
    assert!(!decision.details().contains("ETH"));
}

#[test]
fn native_value_is_counted_once_where_it_ends_up() {
    let policy = policy(json!({}));
    let wei = |to, amount: u64| (ValueTransfer, "ETH", to, U256::from(amount));
    let parts = vec![part(ALICE, 3, vec![]), part(BOB, 4, vec![])];
    let from_balance = execute(&PLAIN_BATCH, parts.abi_encode());
    let through_itself = execute(&PLAIN_BATCH, vec![part(Address::ZERO, 0, from_balance.clone())].abi_encode());
    for (request, kept) in [
        (call(MULTICALL3, 7, &aggregate3_value(&parts)), Some(wei(MULTICALL3, 0))),
        (call(MULTICALL3, 9, &aggregate3_value(&parts)), Some(wei(MULTICALL3, 2))),
        (call(ACCOUNT, 0, &from_balance), None),
        (call(ACCOUNT, 7, &through_itself), Some(wei(ACCOUNT, 0))),
    ] {
        let expected: Vec<_> = [wei(ALICE, 3), wei(BOB, 4)].into_iter().chain(kept).collect();
        assert_eq!(effects(&reading(&policy, &request).action), expected);
    }
}

#[test]
fn a_nested_unread_call_is_held_and_screened() {
    let request = call(MULTICALL3, 0, &aggregate3_value(&[part(BOB, 0, vec![1, 2, 3, 4])]));
    decide(&policy(json!({})), &request).assert_held(&["unreadable-call"]);
    decide(&policy(json!({"recipientDenylist": [BOB.to_string()]})), &request)
        .assert_blocked(&["recipient-denylisted"]);
}

#[test]
fn a_batch_at_an_unlisted_address_is_unread() {
    decide(&policy(json!({})), &call(BOB, 0, &multicall(vec![]))).assert_held(&["unreadable-call"]);
}

#[test]
fn an_accounts_own_mode_or_op_data_is_unread_but_its_calls_still_count() {
    let policy = policy(json!({}));
    let with_op_data = |whole| {
        let data = (vec![part(USDC, 0, transfer(BOB, usdc(whole)))], Bytes::from([1])).abi_encode_params();
        call(ACCOUNT, 0, &execute(&WITH_OP_DATA, data))
    };
    decide(&policy, &with_op_data(1)).assert_held(&["unreadable-call"]);
    decide(&policy, &with_op_data(101)).assert_blocked(&["per-tx-cap-exceeded"]);
    for mode in [&[0][..], &[1, 0, 9]] {
        decide(&policy, &call(ACCOUNT, 0, &execute(mode, Vec::<Part>::new().abi_encode())))
            .assert_held(&["unreadable-call"]);
    }
}

#[test]
fn a_delegatecall_is_refused() {
    for request in [multi_send(packed(1, &[part(BOB, 0, vec![])])), call(ACCOUNT, 0, &execute(&[0xff], BOB.to_vec()))] {
        decide(&policy(json!({})), &request).assert_blocked(&["delegatecall"]);
    }
}

#[test]
fn value_for_the_zero_address_is_refused() {
    let request = call(ACCOUNT, 0, &execute(&PLAIN_BATCH, vec![part(Address::ZERO, 1, vec![])].abi_encode()));
    decide(&policy(json!({})), &request).assert_blocked(&["invalid-recipient"]);
}

#[test]
fn a_malformed_batch_is_refused() {
    let parts = [part(USDC, 0, transfer(BOB, usdc(1)))];
    let mut overlapping = multicall(vec![transfer(BOB, usdc(1)); 2]);
    overlapping.copy_within(68..100, 100);
    for request in [
        multi_send(packed(0, &parts)[..150].into()),
        multi_send(packed(2, &parts)),
        call(USDC, 0, &overlapping),
        call(ACCOUNT, 0, &execute(&PLAIN_BATCH, vec![1])),
    ] {
        decide(&policy(json!({})), &request).assert_blocked(&["invalid-calldata"]);
    }
}

#[test]
fn depth_and_size_are_bounded() {
    let policy = policy(json!({}));
    let nested = |depth| call(USDC, 0, &(0..depth).fold(transfer(BOB, U256::ONE), |inner, _| multicall(vec![inner])));
    decide(&policy, &nested(4)).assert_allowed();
    decide(&policy, &nested(5)).assert_blocked(&["batch-too-large"]);
    let wide = |count| call(USDC, 0, &multicall(vec![transfer(BOB, U256::ONE); count]));
    decide(&policy, &wide(256)).assert_allowed();
    decide(&policy, &wide(257)).assert_blocked(&["batch-too-large"]);
}

#[test]
fn the_number_of_tokens_is_bounded() {
    let tokens = || (1..=33).map(Address::repeat_byte);
    let entry = json!({"decimals": 0, "maxPerTx": 1, "maxPerDay": 1});
    let policy = policy(json!({"tokens": Value::from_iter(tokens().map(|token| (token.to_string(), entry.clone())))}));
    let parts: Vec<_> = tokens().map(|token| part(token, 0, transfer(BOB, U256::ONE))).collect();
    assert_eq!(reading(&policy, &call(MULTICALL3, 0, &aggregate3_value(&parts[1..]))).questions.len(), 32);
    decide(&policy, &call(MULTICALL3, 0, &aggregate3_value(&parts))).assert_blocked(&["batch-too-large"]);
}

#[test]
fn a_payment_is_a_twin_of_itself_in_a_batch_and_in_any_order() {
    let policy = policy(json!({}));
    let batched =
        |value, parts: &[Part]| reading(&policy, &call(MULTICALL3, value, &aggregate3_value(parts))).fingerprint;
    let (alice, bob) = (part(ALICE, 1, vec![]), part(BOB, 1, vec![]));
    assert_eq!(batched(1, std::slice::from_ref(&alice)), reading(&policy, &request(json!({}))).fingerprint);
    assert_eq!(batched(2, &[alice.clone(), bob.clone()]), batched(2, &[bob, alice]));
}

#[test]
fn an_approval_does_not_excuse_its_batch_from_the_daily_cap() {
    let request = call(USDC, 0, &multicall(vec![approve(BOB, U256::ONE), transfer(BOB, U256::ONE)]));
    decide_on(&policy(json!({})), &request, |_| answer(usdc(500))).assert_blocked(&["daily-cap-exceeded"]);
}

#[test]
fn a_tokens_multicall_is_read_only_on_its_own_chains() {
    let request = Request { chain_id: "84532".into(), ..call(USDC, 0, &multicall(vec![])) };
    decide(&policy(json!({})), &request).assert_held(&["unreadable-call"]);
}

#[test]
fn an_account_with_an_unread_mode_is_screened() {
    let policy = policy(json!({"recipientAllowlist": [ALICE.to_string()]}));
    decide(&policy, &call(ACCOUNT, 0, &execute(&[0], vec![]))).assert_blocked(&["recipient-not-allowlisted"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_layout_yields_the_transfers_put_in(amounts in vec(any::<u64>(), 0..4)) {
        let calls: Vec<_> = amounts.iter().map(|amount| transfer(BOB, U256::from(*amount))).collect();
        let expected: Vec<_> = amounts.iter().map(|amount| (ValueTransfer, "USDC", BOB, U256::from(*amount))).collect();
        let policy = policy(json!({}));
        for request in in_every_batch(&calls) {
            let action = reading(&policy, &request).action;
            prop_assert_eq!(&effects(&action), &expected);
        }
    }

    #[test]
    fn no_damaged_byte_gets_an_approval_allowed(layout: Index, position: Index, byte: u8) {
        let policy = policy(json!({}));
        let action = reading(&policy, layout.get(&in_every_batch(&[approve(BOB, U256::MAX)]))).action;
        let mut calldata = action.call.unwrap().calldata;
        *position.get_mut(&mut calldata) = byte;
        let decision = decide(&policy, &call(scenario::to_address(action.to), 0, &calldata));
        prop_assert_ne!(decision.verdict(), Verdict::Allow);
    }
}
