//! Calls given as a function and JSON arguments.

use alloy_primitives::{FixedBytes, U256};
use alloy_sol_types::{SolCall, sol};
use serde_json::{Value, json};
use spendgate_standard::contract::{Call, Request};

use crate::calls::transfer;
use crate::scenario::{ALICE, BOB, USDC, decide, policy, reading, request};

fn named(function: &str, arguments: Value) -> Request {
    request(json!({"to": USDC.to_string(), "function": function, "args": arguments}))
}

fn read(request: &Request) -> Call {
    reading(&policy(json!({})), request).action.call.unwrap()
}

#[test]
fn a_name_or_signature_encodes_to_the_bytes_that_are_judged() {
    let expected = Call {
        signature: Some("transfer(address,uint256)".into()),
        calldata: transfer(BOB, U256::from(16)),
        unread: vec![],
    };
    for (function, amount) in [
        ("transfer", json!(16)),
        ("transfer(address,uint)", json!("16")),
        ("transfer(address to, uint256 value)", json!("0x10")),
    ] {
        assert_eq!(read(&named(function, json!([BOB.to_string(), amount]))), expected);
    }
}

#[test]
fn an_unknown_signature_is_encoded_and_unread() {
    sol! {
        struct One { bool only; }
        function f(int8 a, bytes2 b, One c, string[] d, uint8[2] e, bytes g);
    }
    let call = read(&named(fCall::SIGNATURE, json!(["-128", "0xabcd", [true], ["é\n"], [1, 255], "0x01"])));
    let expected =
        fCall::new((-128, FixedBytes([0xab, 0xcd]), One { only: true }, vec!["é\n".into()], [1, 255], [1].into()));
    assert_eq!((call.signature.as_deref(), call.calldata), (Some(fCall::SIGNATURE), expected.abi_encode()));
    assert_eq!(call.unread.len(), 1);
}

#[test]
fn an_unknown_name_has_no_calldata_and_is_held_and_screened() {
    let request = named("transfer", json!([1, 2, 3]));
    let call = read(&request);
    assert_eq!((call.signature, call.calldata), (None, vec![]));
    decide(&policy(json!({})), &request).assert_held(&["unreadable-call"]).assert_says("`transfer`");
    decide(&policy(json!({"recipientAllowlist": [ALICE.to_string()]})), &request)
        .assert_blocked(&["recipient-not-allowlisted"]);
}

#[test]
fn an_ambiguous_name_is_refused() {
    decide(&policy(json!({})), &named("multicall", json!([1, []])))
        .assert_blocked(&["invalid-calldata"])
        .assert_says("give the full signature");
}

#[test]
fn an_argument_with_two_readings_is_refused() {
    let miscased = BOB.to_string().replacen('E', "e", 1);
    for (function, arguments) in [
        ("f(uint256)", json!([1.5])),
        ("f(uint256)", json!([1_u64 << 53])),
        ("f(uint256)", json!(["1 ether"])),
        ("f(uint256)", json!(["1_0"])),
        ("f(uint256)", json!(["-1"])),
        ("f(uint256)", json!([""])),
        ("f(uint256)", json!([1, 2])),
        ("f(uint8)", json!([256])),
        ("f(int8)", json!([128])),
        ("f(uint8[2])", json!([[1]])),
        ("f(bool)", json!(["false"])),
        ("f(bytes2)", json!(["0x01"])),
        ("f(bytes)", json!(["01"])),
        ("f(address)", json!([miscased])),
        ("f((bool,bool))", json!([{"a": true, "b": true}])),
        ("f", json!({"to": 1})),
        ("f(uint256", json!([1])),
        ("f(())", json!([[]])),
        ("f(bool[][][][][][][][][])", json!([[]])),
        ("", json!([])),
    ] {
        decide(&policy(json!({})), &named(function, arguments)).assert_blocked(&["invalid-calldata"]);
    }
}
