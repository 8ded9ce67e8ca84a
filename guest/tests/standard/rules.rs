//! The rules that go beyond the recorded vectors.

use alloy_primitives::U256;
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::{Answer, Holding, Measure, Question, Twin, TwinState, from_words};

use crate::scenario::{
    ALICE, BOB, Decision, NOW_MS, USDC, answer, decide, decide_on, facts, policy, reading, request, usdc,
};

const THRESHOLD: &str = "approval-required-over-threshold";
const ALICES_LOOKALIKE: &str = "0x90ee00000000000000000000000000000000b4ac";
const USDCS_LOOKALIKE: &str = "0x8335000000000000000000000000000000002913";

#[test]
fn passed_checks_are_listed_in_order_with_figures_on_amounts() {
    let decision = decide(&policy(json!({})), &request(json!({})));
    let checks: Vec<_> = decision
        .0
        .iter()
        .map(|check| (check.name.as_str(), check.figures.map(|figures| from_words(figures.limit).to::<u64>())))
        .collect();
    assert_eq!(
        checks,
        [
            ("asset-not-configured", None),
            ("action-not-allowed", None),
            ("chain-not-allowed", None),
            ("recipient-denylisted", None),
            ("recipient-not-allowlisted", None),
            ("per-tx-cap-exceeded", Some(50_000_000_000_000_000)),
            ("daily-cap-exceeded", Some(200_000_000_000_000_000)),
            (THRESHOLD, Some(10_000_000_000_000_000)),
        ]
    );
}

#[test]
fn chain_zero_is_never_allowed() {
    decide(&policy(json!({"chainAllowlist": []})), &request(json!({"chainId": 0})))
        .assert_blocked(&["chain-not-allowed"]);
}

#[test]
fn a_token_is_paid_only_on_its_own_chains() {
    let request = request(json!({"token": USDC.to_string(), "chainId": 84532}));
    decide(&policy(json!({})), &request).assert_blocked(&["token-not-on-chain"]).assert_says("chain 8453, not 84532");
}

#[test]
fn revoking_skips_both_lists_but_is_held() {
    let policy = policy(json!({"recipientDenylist": [BOB.to_string()], "recipientAllowlist": [ALICE.to_string()]}));
    let fields = json!({"action": "allowance", "amount": "0", "token": USDC.to_string(), "spender": BOB.to_string()});
    decide(&policy, &request(fields)).assert_held(&[THRESHOLD]);
}

#[test]
fn an_allowance_passes_an_overdrawn_day() {
    let fields = json!({"action": "allowance", "token": USDC.to_string(), "spender": BOB.to_string()});
    decide_on(&policy(json!({})), &request(fields), |_| answer(usdc(900))).assert_held(&[THRESHOLD]);
}

#[test]
fn a_lookalike_is_named_beside_the_allowlists_block() {
    let policy = policy(json!({"recipientAllowlist": [ALICE.to_string(), BOB.to_string()]}));
    decide(&policy, &request(json!({"to": ALICES_LOOKALIKE})))
        .assert_blocked(&["recipient-not-allowlisted", "lookalike-recipient"])
        .assert_says(&format!("is not the listed {ALICE}"));
    decide(&policy, &request(json!({}))).assert_allowed();
}

#[test]
fn without_an_allowlist_a_lookalike_is_held_unless_blocked() {
    let policy = policy(json!({}));
    decide(&policy, &request(json!({"to": USDCS_LOOKALIKE}))).assert_held(&["lookalike-recipient"]);
    decide(&policy, &request(json!({"to": USDCS_LOOKALIKE, "amount": "0.1"}))).assert_blocked(&["per-tx-cap-exceeded"]);
}

#[test]
fn a_full_day_says_what_is_left_and_when_more_frees_up() {
    let request = request(json!({"token": USDC.to_string(), "amount": "20.0"}));
    let spent = |_: &Question| Answer { frees_at_ms: Some(NOW_MS + 11_100_000), ..answer(usdc(490)) };
    decide_on(&policy(json!({})), &request, spent)
        .assert_blocked(&["daily-cap-exceeded"])
        .assert_says("20 USDC is more than the 10 USDC left of 500 USDC per 24 h; more frees up in 3 h 5 min");
}

#[test]
fn spend_cannot_wrap_around() {
    decide_on(&policy(json!({})), &request(json!({})), |_| answer(U256::MAX)).assert_blocked(&["daily-cap-exceeded"]);
}

#[test]
fn never_lifts_the_threshold_and_null_keeps_its_default() {
    let request = request(json!({"amount": "0.05"}));
    decide(&policy(json!({"requireApprovalOverWei": "Never"})), &request).assert_allowed();
    decide(&policy(json!({"requireApprovalOverWei": null})), &request).assert_held(&[THRESHOLD]);
}

/// Decides with `spent` whole coins on each chain.
fn decide_after(policy: &Policy, fields: Value, spent: &[(u64, u64)]) -> Decision {
    decide_on(policy, &request(fields), |question| {
        let Measure::Spend(holding) = question.measure else { panic!("{question:?}") };
        let counted = spent.iter().filter(|(chain, _)| holding.chain_id.is_none_or(|id| id == *chain));
        answer(counted.map(|(_, coins)| U256::from(*coins) * U256::from(10_u64.pow(18))).sum())
    })
}

fn three_chains() -> Policy {
    policy(json!({
        "chainAllowlist": [8453, 10, 137], "maxPerTxWei": "5eth", "maxPerDayWei": "10eth", "requireApprovalOverWei": "never",
        "chains": {
            "10": {"maxPerTxWei": "2eth", "maxPerDayWei": "3eth"},
            "137": {"symbol": "POL", "maxPerTxWei": "100 POL", "maxPerDayWei": "500 POL"},
        },
    }))
}

#[test]
fn ether_on_a_chain_with_its_own_caps_must_fit_the_shared_day_too() {
    let on_optimism = |amount, spent| decide_after(&three_chains(), json!({"chainId": 10, "amount": amount}), spent);
    on_optimism("1eth", &[(10, 2), (8453, 7)]).assert_allowed();
    on_optimism("3eth", &[]).assert_blocked(&["per-tx-cap-exceeded"]);
    on_optimism("1eth", &[(10, 3)]).assert_blocked(&["daily-cap-exceeded"]).assert_says("on chain 10");
    on_optimism("1eth", &[(8453, 10)]).assert_blocked(&["daily-cap-exceeded"]);
}

#[test]
fn another_coin_has_a_budget_apart_from_ether() {
    let policy = three_chains();
    decide_after(&policy, json!({"amount": "1eth"}), &[(137, 400), (10, 9)]).assert_allowed();
    decide_after(&policy, json!({"amount": "2eth"}), &[(137, 400), (10, 9)]).assert_blocked(&["daily-cap-exceeded"]);
    let on_polygon = |amount, spent| decide_after(&policy, json!({"chainId": 137, "amount": amount}), spent);
    on_polygon("100 pol", &[(137, 400), (8453, 10)]).assert_held(&[THRESHOLD]);
    on_polygon("100 pol", &[(137, 401)]).assert_blocked(&["daily-cap-exceeded"]);
    on_polygon("1 ether", &[]).assert_blocked(&["invalid-amount"]);
}

#[test]
fn an_action_is_blocked_on_facts_or_a_policy_that_do_not_fit_it() {
    let policy = policy(json!({}));
    let reading = reading(&policy, &request(json!({"token": USDC.to_string()})));
    let mut facts = facts(&reading, |_| answer(U256::ZERO));
    let without_token = Policy::configure("{}").unwrap();
    Decision(without_token.evaluate(&reading.action, &facts).checks).assert_blocked(&["asset-not-configured"]);
    for count in [0, 2] {
        facts.answers.resize(count, answer(U256::ZERO));
        Decision(policy.evaluate(&reading.action, &facts).checks).assert_blocked(&["invalid-facts"]);
    }
}

fn decide_with_twin(amount: &str, epoch: &str, state: TwinState, twins_epoch: &str) -> Decision {
    let policy = policy(json!({}));
    let reading = reading(&policy, &request(json!({"amount": amount})));
    let mut facts = facts(&reading, |_| answer(U256::ZERO));
    facts.epoch = epoch.into();
    facts.twins = vec![Twin { payment_id: "p-1".into(), state, epoch: twins_epoch.into(), since_ms: NOW_MS - 90_000 }];
    Decision(policy.evaluate(&reading.action, &facts).checks)
}

#[test]
fn a_twin_is_held_until_a_new_epoch_tells_it_apart() {
    for (epoch, twins_epoch) in [("", ""), ("", "a"), ("a", "a")] {
        decide_with_twin("1", epoch, TwinState::Settled, twins_epoch)
            .assert_held(&["possible-duplicate"])
            .assert_says("payment p-1 does the same and settled 1 min 30 s ago");
    }
    decide_with_twin("1", "b", TwinState::Settled, "a").assert_allowed();
    decide_with_twin("1", "b", TwinState::Open, "").assert_allowed();
}

#[test]
fn no_epoch_gets_past_an_unknown_twin() {
    decide_with_twin("1", "b", TwinState::Unknown, "a")
        .assert_held(&["possible-duplicate"])
        .assert_says("may have paid");
}

#[test]
fn a_twin_adds_its_reason_to_a_hold_but_not_to_a_block() {
    decide_with_twin("0.02", "", TwinState::Held, "").assert_held(&[THRESHOLD, "possible-duplicate"]);
    decide_with_twin("0.06", "", TwinState::Held, "").assert_blocked(&["per-tx-cap-exceeded"]);
}

#[test]
fn a_saturated_total_leaves_no_ether_budget() {
    decide_on(&three_chains(), &request(json!({})), |_| answer(U256::MAX)).assert_blocked(&["daily-cap-exceeded"]);
}

#[test]
fn another_coins_payment_does_not_say_when_ether_frees_up() {
    let policy = policy(json!({"chains": {"137": {"symbol": "POL", "maxPerTxWei": 9, "maxPerDayWei": 9}}}));
    let full_day = |pol_frees_in_ms: u64| {
        decide_on(&policy, &request(json!({})), move |question| match question.measure {
            Measure::Spend(Holding { chain_id: None, .. }) => {
                Answer { frees_at_ms: Some(NOW_MS + 60_000), ..answer(U256::from(10_u64.pow(18))) }
            }
            _ => Answer { frees_at_ms: Some(NOW_MS + pol_frees_in_ms), ..answer(U256::ONE) },
        })
    };
    full_day(90_000).assert_says("more frees up in 1 min");
    full_day(60_000).assert_says("more frees up as earlier payments settle");
}

#[test]
fn a_call_that_moves_nothing_still_lists_the_checks_on_amounts() {
    let empty_batch = crate::batches::through_multicall3(crate::batches::aggregate3_value(&[]));
    let checks = decide(&policy(json!({})), &empty_batch).0;
    let last: Vec<_> = checks.iter().rev().take(3).map(|check| check.name.as_str()).collect();
    assert_eq!(last, ["approval-required-over-threshold", "daily-cap-exceeded", "per-tx-cap-exceeded"]);
}

#[test]
fn a_token_with_no_symbol_is_named_by_its_address() {
    let policy = policy(json!({"tokens": {USDC.to_string(): {"decimals": 0, "maxPerTx": 1, "maxPerDay": 9}}}));
    decide(&policy, &request(json!({"token": USDC.to_string(), "amount": 2})))
        .assert_says(&format!("2 {USDC} is over the cap"));
}
