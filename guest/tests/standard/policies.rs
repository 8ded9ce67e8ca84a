//! Reading policy documents.

use std::fs;

use alloy_primitives::{Address, U256};
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::from_words;

use crate::scenario::{ALICE, BOB, USDC, decide, policy, request};

const PUBLIC_KEY: &str = "MCowBQYDK2VwAyEAc20K/87CPHVcjYasTqVyNhMF9wNcxYE8j/FBfLRu7QA=";

fn problems(document: &str) -> Vec<String> {
    let problems = Policy::configure(document).err().unwrap_or_default();
    problems.iter().map(|problem| format!("{}: {}", problem.path, problem.message)).collect()
}

#[track_caller]
pub fn assert_one_problem(document: &str, words: &str) {
    let problems = problems(document);
    assert!(matches!(&problems[..], [only] if only.contains(words)), "{document}: {problems:#?}");
}

#[test]
fn each_fault_is_named_with_its_place() {
    for (document, words) in [
        ("[]", "not a JSON object"),
        ("{} {}", "trailing characters"),
        (r#"{"recipientDenyList": []}"#, "did you mean `recipientDenylist`?"),
        (r#"{"maxPerTx": "1eth"}"#, "did you mean `maxPerTxWei`?"),
        (r#"{"maxPerTxWei": 1, "maxPerTxWei": 2}"#, "given twice"),
        (r#"{"allowUnlimitedAllowance": "false"}"#, "not a boolean"),
        (r#"{"maxPerTxWei": 0.5}"#, "maxPerTxWei: `0.5` is not an amount"),
        (r#"{"maxPerDayWei": "never"}"#, "`never` is not an amount"),
        (r#"{"approvalTtlSeconds": -1}"#, "whole number"),
        (r#"{"duplicateWindowSeconds": 99999999999}"#, "whole number"),
        (r#"{"chainAllowlist": [1, "base"]}"#, "chainAllowlist.1: `base`"),
        (r#"{"chainAllowlist": 1}"#, "not a list"),
        (r#"{"recipientDenylist": ["0x12"]}"#, "recipientDenylist.0: `0x12`"),
        (r#"{"allowedActions": ["approve"]}"#, "not an action class"),
        (r#"{"approverPublicKey": "MCowBQYDK2VwAyEAAAAA"}"#, "not an Ed25519 public key"),
        (r#"{"tokens": {"USDC": {}}}"#, "`USDC` is not an address"),
        (
            r#"{"chains": {"137": {"symbol": "POL", "maxPerTxWei": 1}}}"#,
            "chains.137.maxPerDayWei: `maxPerDayWei` is required",
        ),
        (r#"{"chains": {"10": {"maxPerDayWei": "1eth"}}}"#, "can never be reached"),
    ] {
        assert_one_problem(document, words);
    }
}

#[test]
fn a_tokens_faults_are_all_reported_at_once() {
    let entry = json!({"decimals": 37, "maxPerTx": "1gwei", "chains": [], "symbl": "X"});
    let problems = problems(&json!({"tokens": {USDC.to_string(): entry}, "nope": 1}).to_string());
    let keys: Vec<_> =
        problems.iter().map(|problem| problem.split(':').next().unwrap().rsplit('.').next().unwrap()).collect();
    assert_eq!(keys, ["nope", "symbl", "decimals", "maxPerTx", "maxPerDay", "chains"]);
}

#[test]
fn a_token_cannot_be_listed_twice_in_different_case() {
    let entry = json!({"decimals": 6, "maxPerTx": 1, "maxPerDay": 1});
    assert_one_problem(
        &json!({"tokens": {USDC.to_string(): entry, format!("{USDC:#x}"): entry}}).to_string(),
        "listed twice",
    );
}

#[test]
fn a_function_must_say_where_its_money_goes() {
    let signature = "f(address,uint256[],(address,bool),address[])";
    for (mut function, words) in [
        (json!({"class": "trade"}), "`asset` is required"),
        (json!({"class": "trade", "asset": 0}), "`amount` is required"),
        (json!({"asset": 0, "amount": "1.0"}), "`class` is required"),
        (json!({"class": "trade", "asset": "2.1", "amount": "1.0"}), "is a `bool`"),
        (json!({"class": "trade", "asset": 0, "amount": 1}), "is a `uint256[]`"),
        (json!({"class": "trade", "asset": 4, "amount": "1.0"}), "leads nowhere"),
        (json!({"class": "trade", "asset": "native", "amount": "1.0"}), "the call's own value"),
        (json!({"class": "allowance", "asset": "native"}), "cannot be an allowance"),
        (json!({"class": "trade", "asset": "native", "counterparty": "3.*"}), "one native value"),
        (json!({"harmless": true, "asset": 0}), "has no `asset`"),
    ] {
        function["signature"] = json!(signature);
        assert_one_problem(&json!({"contracts": {BOB.to_string(): {"functions": [function]}}}).to_string(), words);
    }
    let twice = ["f(uint)", "f(uint256 x)"].map(|signature| json!({"signature": signature, "harmless": true}));
    assert_one_problem(&json!({"contracts": {BOB.to_string(): {"functions": twice}}}).to_string(), "already listed");
}

#[test]
fn a_byte_order_mark_stray_spaces_and_the_hosts_keys_are_fine() {
    let document = format!(
        "\u{feff}{{\r\n\"recipientDenylist\": [\" {ALICE} \"],\r\n\"rules\": {{\"x\": 1}}, \"examples\": [], \"version\": 2}}\r\n"
    );
    decide(&Policy::configure(&document).unwrap(), &request(json!({}))).assert_blocked(&["recipient-denylisted"]);
}

#[test]
fn a_json_integer_past_64_bits_is_exact() {
    let description = Policy::configure(r#"{"maxPerDayWei": 100000000000000000001}"#).unwrap().describe();
    assert_eq!(from_words(description.budgets[0].per_window), U256::from(100_000_000_000_000_000_001_u128));
}

#[test]
fn terms_carry_the_hosts_settings() {
    let terms =
        policy(json!({"approverPublicKey": PUBLIC_KEY, "gatePublicKey": PUBLIC_KEY, "approvalTtlSeconds": 60})).terms();
    assert_eq!((terms.approval_ttl_seconds, terms.duplicate_window_seconds), (60, 86_400));
    assert_eq!((terms.approvers, terms.gate_public_key), (vec![PUBLIC_KEY.into()], Some(PUBLIC_KEY.into())));
}

#[test]
fn a_token_without_chains_is_unfit_for_a_live_rail_on_several() {
    let tokens = json!({USDC.to_string(): {"decimals": 6, "maxPerTx": 1, "maxPerDay": 1}});
    let count =
        |chains: &[u64]| policy(json!({"tokens": tokens, "chainAllowlist": chains})).terms().live_problems.len();
    assert_eq!([count(&[]), count(&[1]), count(&[1, 10])], [1, 0, 1]);
}

#[test]
fn a_listed_address_with_a_failed_checksum_matches_but_is_unfit_for_a_live_rail() {
    let policy = policy(json!({"recipientDenylist": [ALICE.to_string().replacen('E', "e", 1)]}));
    decide(&policy, &request(json!({}))).assert_blocked(&["recipient-denylisted"]);
    assert_eq!(policy.terms().live_problems[0].path, "recipientDenylist.0");
}

#[test]
fn a_long_allowlist_holds_exactly_its_members() {
    let address = |index: u64| Address::from_word(alloy_primitives::keccak256(index.to_be_bytes()));
    let policy =
        policy(json!({"recipientAllowlist": Vec::from_iter((0..3_000).map(|index| format!("{:#x}", address(index))))}));
    for index in (0..6_000).step_by(7) {
        let decision = decide(&policy, &request(json!({"to": format!("{:#x}", address(index))})));
        assert_eq!(decision.reasons().is_empty(), index < 3_000);
    }
    assert_eq!(policy.describe().allowlist.len(), 100);
}

#[test]
fn a_description_is_in_whole_units_with_ether_first() {
    let description = policy(json!({"chains": {"84532": {"maxPerDayWei": "0.1eth"}}})).describe();
    let budgets: Vec<_> =
        description.budgets.iter().map(|budget| (budget.asset.symbol.as_str(), budget.chain_ids.as_slice())).collect();
    assert_eq!(budgets, [("ETH", &[8453, 84532][..]), ("ETH", &[84532]), ("USDC", &[8453])]);
    let line = format!(
        "USDC ({USDC}) on chain 8453: at most 100 USDC per payment, 500 USDC per 24 h over all chains; 50 USDC or more needs approval."
    );
    assert!(description.lines.contains(&line), "{:#?}", description.lines);
}

#[test]
fn the_example_policies_are_fit_for_a_live_rail() {
    let files: Vec<_> = fs::read_dir("../policies/examples").unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        let live_problems =
            Policy::configure(&fs::read_to_string(&file).unwrap()).map(|policy| policy.terms().live_problems);
        assert_eq!(live_problems, Ok(Vec::new()), "{}", file.display());
    }
}

#[test]
fn a_bad_entry_in_a_long_list_is_still_a_problem() {
    let mut list = vec![format!("{ALICE:#x}"); 2_000];
    list[1_500].pop();
    assert_one_problem(&json!({"recipientDenylist": list}).to_string(), "recipientDenylist.1500:");
}

#[test]
fn chains_symbols_and_token_addresses_have_bounds() {
    let chains = Value::from_iter((1..=129).map(|id| (id.to_string(), json!({}))));
    for (document, words) in [
        (json!({"chains": chains}), "at most 128 chains"),
        (json!({"chains": {"1": {"symbol": "A\u{1b}B"}}}), "not a symbol"),
        (json!({"tokens": {Address::ZERO.to_string(): {}}}), "zero address"),
    ] {
        assert_one_problem(&document.to_string(), words);
    }
}

#[test]
fn a_long_list_means_the_same_however_it_is_laid_out_and_is_still_json() {
    let mut list = vec![format!("{ALICE:#x}"); 1_000];
    list.push(BOB.to_string());
    let document = json!({"approvalTtlSeconds": 60, "recipientDenylist": list, "version": 2});
    let (compact, to_bob) = (document.to_string(), request(json!({"to": BOB.to_string()})));
    let escaped = compact.replace("0x9e", "\\u0030x9e");
    for text in [&compact, &format!(" {document:#}\n").replace('\n', "\r\n\t"), &escaped] {
        decide(&Policy::configure(text).unwrap(), &to_bob).assert_blocked(&["recipient-denylisted"]);
    }
    for (mark, broken) in
        [("\"]", "\",]"), ("\",\"0x9e", "\"\"0x9e"), ("],", "]"), ("2}", "2,}"), ("2}", "2}}"), ("2}", "2")]
    {
        assert_one_problem(&compact.replace(mark, broken), "not a JSON object");
    }
    assert_one_problem(&compact.replacen('{', r#"{"recipientDenylist":[],"#, 1), "given twice");
}
