//! Budgets for agents and payees, limits on the number of payments, and first payments.

use alloy_primitives::{Address, U256};
use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::{Answer, Holding, Measure, Question, Request, Scope, from_words};

use crate::batches::{aggregate3_value, part, through_multicall3};
use crate::calls::{approve, transfer};
use crate::policies::assert_one_problem;
use crate::scenario::{
    ALICE, BOB, Decision, NOW_MS, USDC, answer, call, decide, decide_on, facts, policy, reading, request, to_address,
    usdc,
};

const HOUR: u64 = 3_600;
const DAY: u64 = 86_400;

fn usdc_budgets(budgets: Value) -> Value {
    json!({"tokens": {USDC.to_string(): {
        "symbol": "USDC", "decimals": 6, "chains": [8453],
        "maxPerTx": "100.0", "maxPerDay": "500.0", "requireApprovalOver": "never", "budgets": budgets,
    }}})
}

fn pay(agent: &str, to: Address, whole: u64) -> Request {
    request(json!({"agent": agent, "to": to.to_string(), "token": USDC.to_string(), "amount": format!("{whole}.0")}))
}

fn batch(calls: impl IntoIterator<Item = Vec<u8>>) -> Request {
    through_multicall3(aggregate3_value(&Vec::from_iter(calls.into_iter().map(|call| part(USDC, 0, call)))))
}

fn is_about(question: &Question, payee: Address) -> bool {
    matches!(question.scope, Scope::Counterparty(party) if to_address(party) == payee)
}

fn settled(total: U256) -> Answer {
    Answer { frees_at_ms: Some(NOW_MS + 600_000), ..answer(total) }
}

/// Answers the questions that `which` picks with a settled `total`, and the rest with nothing.
fn only(which: impl Fn(&Question) -> bool, total: U256) -> impl Fn(&Question) -> Answer {
    move |question| if which(question) { settled(total) } else { answer(U256::ZERO) }
}

fn by_agent(total: U256) -> impl Fn(&Question) -> Answer {
    only(|question| question.scope == Scope::Agent, total)
}

#[test]
fn each_agent_has_its_own_cap_and_hears_what_is_left_and_when() {
    let policy = policy(usdc_budgets(json!([{"each": "agent", "max": "50 USDC", "per": "hour"}])));
    decide_on(&policy, &pay("buyer", ALICE, 10), by_agent(usdc(40))).assert_allowed();
    decide_on(&policy, &pay("buyer", ALICE, 11), by_agent(usdc(40)))
        .assert_blocked(&["agent-cap-exceeded"])
        .assert_says(
            "11 USDC is more than the 10 USDC left of 50 USDC per 1 h for agent `buyer`; more frees up in 10 min",
        );
    decide_on(&policy, &pay("buyer", ALICE, 50), by_agent(usdc(1))).assert_says("more frees up in");
    decide(&policy, &pay("buyer", ALICE, 51)).assert_says("waiting will not help");
    decide_on(&policy, &pay("buyer", ALICE, 1), by_agent(U256::MAX)).assert_blocked(&["agent-cap-exceeded"]);
}

#[test]
fn a_named_agents_cap_replaces_only_that_of_the_same_window() {
    let policy = policy(usdc_budgets(json!([
        {"each": "agent", "max": "10.0", "per": "day"},
        {"agent": "Payroll", "max": "90.0", "per": "24h"},
        {"agent": "intern", "max": "2.0", "per": "1 day"},
        {"each": "agent", "max": "60.0", "per": "week"},
        {"agent": "slow", "max": "1.0", "per": "min"},
    ])));
    for (agent, most) in [("buyer", 10), ("payroll", 60), ("PAYROLL", 60), ("intern", 2), ("slow", 1)] {
        decide(&policy, &pay(agent, ALICE, most)).assert_allowed();
        decide(&policy, &pay(agent, ALICE, most + 1)).assert_blocked(&["agent-cap-exceeded"]);
    }
}

#[test]
fn no_agents_cap_lifts_the_shared_one() {
    let policy = policy(usdc_budgets(json!([{"agent": "payroll", "max": "9000.0", "per": "day"}])));
    decide_on(&policy, &pay("payroll", ALICE, 1), |_| answer(usdc(500))).assert_blocked(&["daily-cap-exceeded"]);
}

#[test]
fn a_shared_budget_rolls_over_its_own_window() {
    let policy = policy(usdc_budgets(json!([{"max": "2000.0", "per": "30 days"}])));
    let month = || only(|asked| (asked.scope, asked.window_seconds) == (Scope::Everyone, 30 * DAY), usdc(1990));
    decide_on(&policy, &pay("a", ALICE, 10), month()).assert_allowed();
    decide_on(&policy, &pay("a", ALICE, 11), month())
        .assert_blocked(&["window-cap-exceeded"])
        .assert_says("10 USDC left of 2000 USDC per 30 days; more");
}

#[test]
fn a_payees_cap_sums_a_batch_and_a_named_payee_has_its_own() {
    let policy = policy(usdc_budgets(json!([
        {"each": "payee", "max": "20.0", "per": "week"},
        {"payee": format!("{BOB:#x}"), "max": "30.0", "per": "7d"},
    ])));
    let split = |last| batch([transfer(ALICE, usdc(15)), transfer(BOB, usdc(30)), transfer(ALICE, usdc(last))]);
    decide(&policy, &split(5)).assert_allowed();
    decide(&policy, &split(6)).assert_blocked(&["payee-cap-exceeded"]).assert_says(&format!("per 7 days to {ALICE}"));
    let to_bob = || only(|question| is_about(question, BOB), usdc(25));
    decide_on(&policy, &pay("a", ALICE, 20), to_bob()).assert_allowed();
    decide_on(&policy, &pay("a", BOB, 6), to_bob()).assert_blocked(&["payee-cap-exceeded"]).assert_says("5 USDC left");
}

#[test]
fn nothing_is_asked_about_a_payee_that_has_no_cap() {
    let mut document = usdc_budgets(json!([{"payee": BOB.to_string(), "max": "1.0", "per": "day"}]));
    document["paymentLimits"] = json!([{"payee": BOB.to_string(), "max": 1, "per": "day"}]);
    let policy = policy(document);
    assert_eq!([ALICE, BOB].map(|to| reading(&policy, &pay("a", to, 1)).questions.len()), [1, 3]);
}

#[test]
fn an_allowance_passes_a_spent_budget_unless_it_comes_with_a_payment() {
    let policy = policy(usdc_budgets(json!([{"each": "agent", "max": "5.0", "per": "day"}])));
    let allow = || approve(BOB, usdc(50));
    decide_on(&policy, &call(USDC, 0, &allow()), by_agent(usdc(6))).assert_held(&["approval-required-over-threshold"]);
    decide_on(&policy, &batch([allow(), transfer(BOB, usdc(1))]), by_agent(usdc(5)))
        .assert_blocked(&["agent-cap-exceeded"]);
}

#[test]
fn ethers_budgets_span_its_chains_and_leave_other_coins_out() {
    let policy = policy(json!({
        "chainAllowlist": [],
        "budgets": [{"each": "agent", "max": 100, "per": "day"}],
        "chains": {
            "10": {"budgets": [{"each": "agent", "max": 95, "per": "day"}]},
            "137": {"symbol": "POL", "maxPerTxWei": 900, "maxPerDayWei": 900, "requireApprovalOverWei": "never"},
        },
    }));
    // The agent has spent 10 wei on Base and 500 of POL's base units.
    let spent = |question: &Question| match (question.scope, question.measure) {
        (Scope::Agent, Measure::Spend(Holding { chain_id: None, .. })) => answer(U256::from(510)),
        (Scope::Agent, Measure::Spend(Holding { chain_id: Some(137), .. })) => answer(U256::from(500)),
        _ => answer(U256::ZERO),
    };
    let pay = |chain: u64, wei: u64| request(json!({"chainId": chain, "amount": wei}));
    for chain in [8453, 10] {
        decide_on(&policy, &pay(chain, 90), spent).assert_allowed();
        decide_on(&policy, &pay(chain, 91), spent).assert_blocked(&["agent-cap-exceeded"]);
    }
    decide(&policy, &pay(8453, 96)).assert_allowed();
    decide(&policy, &pay(10, 96)).assert_blocked(&["agent-cap-exceeded"]).assert_says("on chain 10 for agent");
    decide_on(&policy, &pay(137, 800), spent).assert_allowed();
}

#[test]
fn the_number_of_payments_is_limited_for_all_for_an_agent_and_to_a_payee() {
    for (mut limit, whose) in [
        (json!({}), String::new()),
        (json!({"each": "agent"}), " for agent `a`".to_owned()),
        (json!({"each": "payee"}), format!(" to {ALICE}")),
    ] {
        (limit["max"], limit["per"]) = (json!(3), json!("hour"));
        let policy = policy(json!({"paymentLimits": [limit]}));
        let made = |count: u64| {
            only(|asked| (asked.measure, asked.window_seconds) == (Measure::Count, HOUR), U256::from(count))
        };
        decide_on(&policy, &pay("a", ALICE, 1), made(2)).assert_allowed();
        decide_on(&policy, &pay("a", ALICE, 1), made(3))
            .assert_blocked(&["payment-count-exceeded"])
            .assert_says(&format!("none is left of 3 payments per 1 h{whose}; more frees up in 10 min"));
    }
    let stopped = policy(json!({"paymentLimits": [{"agent": "a", "max": 0, "per": "day"}]}));
    decide(&stopped, &pay("a", ALICE, 1)).assert_says("waiting will not help");
    decide(&stopped, &pay("b", ALICE, 1)).assert_allowed();
}

#[test]
fn only_settled_money_makes_a_payee_known() {
    let policy = policy(json!({"holdNewPayees": true}));
    let history =
        |known: Answer| move |asked: &Question| if is_about(asked, ALICE) { known } else { answer(U256::ZERO) };
    decide_on(&policy, &pay("a", ALICE, 1), history(settled(U256::ONE))).assert_allowed();
    for unsettled in [answer(U256::ZERO), answer(usdc(5)), settled(U256::ZERO)] {
        decide_on(&policy, &pay("a", ALICE, 1), history(unsettled))
            .assert_held(&["new-payee"])
            .assert_says(&format!("no payment of USDC to {ALICE} has settled on chain 8453"));
    }
    let asked = *reading(&policy, &request(json!({}))).questions.last().unwrap();
    assert_eq!(asked.measure, Measure::Spend(Holding { token: None, chain_id: Some(8453) }));
    assert_eq!(asked.window_seconds, 36_500 * DAY);
}

#[test]
fn a_new_payee_cannot_hide_in_a_batch_and_adds_nothing_to_a_block() {
    let policy = policy(json!({"holdNewPayees": true}));
    let both = batch([transfer(ALICE, usdc(1)), transfer(BOB, usdc(1))]);
    let held = decide_on(&policy, &both, only(|question| is_about(question, ALICE), usdc(1)));
    assert!(!held.assert_held(&["new-payee"]).assert_says(&BOB.to_string()).details().contains(&ALICE.to_string()));
    decide(&policy, &pay("a", BOB, 101)).assert_blocked(&["per-tx-cap-exceeded"]);
    decide(&policy, &call(USDC, 0, &transfer(BOB, U256::ZERO))).assert_allowed();
    decide(&policy, &call(USDC, 0, &approve(BOB, usdc(1)))).assert_held(&["approval-required-over-threshold"]);
}

#[test]
fn facts_from_no_ledger_are_never_taken_for_an_empty_history() {
    for document in [
        usdc_budgets(json!([{"max": "900.0", "per": "week"}])),
        json!({"paymentLimits": [{"max": 9, "per": "day"}]}),
        json!({"holdNewPayees": true}),
    ] {
        decide(&policy(document), &pay("", ALICE, 1)).assert_blocked(&["history-unknown"]).assert_says("`history`");
    }
    decide(&policy(json!({"budgets": [{"max": 1, "per": "week"}]})), &pay("", ALICE, 1)).assert_allowed();
}

#[test]
fn too_few_or_too_many_answers_block() {
    let policy = policy(json!({"holdNewPayees": true, "budgets": [{"max": 9, "per": "week"}]}));
    let reading = reading(&policy, &request(json!({})));
    for count in [0, 1, 2, 4] {
        let mut facts = facts(&reading, |_| settled(U256::ONE));
        facts.agent = "a".to_owned();
        facts.answers.resize(count, settled(U256::ONE));
        Decision(policy.evaluate(&reading.action, &facts).checks).assert_blocked(&["invalid-facts"]);
    }
}

#[test]
fn a_batch_that_needs_more_questions_than_the_contract_allows_is_refused() {
    let policy = policy(usdc_budgets(json!([{"each": "payee", "max": "1.0", "per": "day"}])));
    let to_many =
        |count: u64| batch((1..=count).map(|n| transfer(Address::from_word(U256::from(n).into()), U256::ONE)));
    assert_eq!(reading(&policy, &to_many(255)).questions.len(), 256);
    decide(&policy, &to_many(256)).assert_blocked(&["batch-too-large"]).assert_says("split it");
}

#[test]
fn a_policy_under_which_no_payment_could_be_judged_is_a_problem() {
    let windows = |count: u64| Vec::from_iter((1..=count).map(|n| json!({"max": 1, "per": format!("{n}s")})));
    let document = |count| json!({"holdNewPayees": true, "budgets": windows(count), "paymentLimits": windows(4)});
    assert_eq!(reading(&policy(document(250)), &request(json!({}))).questions.len(), 256);
    assert_one_problem(&document(251).to_string(), "over 256 totals");
}

#[test]
fn a_window_is_read_in_each_of_its_spellings() {
    for (per, seconds) in [("90s", 90), ("15 min", 900), (" Hour ", HOUR), ("36 HOURS", 36 * HOUR), ("2w", 14 * DAY)] {
        let policy = policy(json!({"budgets": [{"max": 1, "per": per}]}));
        assert_eq!(policy.describe().budgets[1].question.window_seconds, seconds);
    }
}

#[test]
fn each_fault_in_a_budget_is_named_with_its_place() {
    let one = |entry: Value| json!({"budgets": [entry]}).to_string();
    for per in
        [json!("month"), json!("1m"), json!("0s"), json!("1.5h"), json!("36501d"), json!(""), json!("7"), json!(60)]
    {
        assert_one_problem(&one(json!({"max": 1, "per": per})), "budgets.0.per: ");
    }
    for (entry, words) in [
        (json!({"per": "day"}), "`max` is required"),
        (json!({"max": "5 USDC", "per": "day"}), "not a unit of ETH"),
        (json!({"max": 1, "per": "day", "each": "agents"}), "did you mean `agent`?"),
        (json!({"max": 1, "per": "day", "agnet": "a"}), "did you mean `agent`?"),
        (json!({"max": 1, "per": "day", "agent": " "}), "not a name"),
        (json!({"max": 1, "per": "day", "payee": "alice"}), "not an address"),
        (json!({"max": 1, "per": "day", "each": "payee", "agent": "a"}), "`agent` cannot go with `each`"),
        (json!("1eth"), "not an object"),
    ] {
        assert_one_problem(&one(entry), words);
    }
    for (first, second) in [
        (json!({}), json!({})),
        (json!({"each": "payee"}), json!({"each": "payee"})),
        (json!({"agent": "a"}), json!({"agent": " A"})),
        (json!({"payee": BOB.to_string()}), json!({"payee": format!("{BOB:#x}")})),
    ] {
        let entries = [(first, "day"), (second, "24h")].map(|(mut entry, per)| {
            (entry["max"], entry["per"]) = (json!(1), json!(per));
            entry
        });
        assert_one_problem(&json!({"budgets": entries}).to_string(), "budgets.1.per: an earlier entry");
    }
    assert_one_problem(r#"{"paymentLimits": [{"max": "1eth", "per": "day"}]}"#, "whole number");
    let mistyped = one(json!({"max": 1, "per": "day", "payee": BOB.to_string().replace("CcE", "cCE")}));
    assert_eq!(Policy::configure(&mistyped).unwrap().terms().live_problems[0].path, "budgets.0.payee");
}

#[test]
fn the_description_lists_each_budget_once_with_its_scope() {
    let described = policy(json!({
        "tokens": {},
        "chains": {"8453": {}},
        "budgets": [
            {"max": 1, "per": "week"},
            {"each": "agent", "max": 2, "per": "day"},
            {"agent": "buyer", "max": 3, "per": "day"},
            {"each": "payee", "max": 4, "per": "day"},
            {"payee": BOB.to_string(), "max": 5, "per": "day"},
        ],
        "paymentLimits": [{"each": "agent", "max": 6, "per": "hour"}],
    }))
    .describe();
    let listed = described.budgets.iter().skip(1).map(|budget| {
        let scope = match budget.question.scope {
            Scope::Counterparty(payee) => to_address(payee).to_string(),
            scope => format!("{scope:?}"),
        };
        format!("{} {} {scope} {}", from_words(budget.per_window), budget.asset.symbol, budget.question.window_seconds)
    });
    let to_bob = format!("5 ETH {BOB} 86400");
    assert_eq!(
        Vec::from_iter(listed),
        [
            "1 ETH Scope::Everyone 604800",
            "2 ETH Scope::Agent 86400",
            "3 ETH\nbuyer Scope::Agent 86400",
            &to_bob,
            "6 payments Scope::Agent 3600"
        ]
    );
    let line = "To each other payee: at most 0.000000000000000004 ETH per 24 h.";
    assert_eq!(described.lines.iter().filter(|listed| *listed == line).count(), 1, "{:#?}", described.lines);
}
