//! The answers of the two tools that spendgate replaces.

use serde_json::{Value, json};
use spendgate_standard::Policy;
use spendgate_standard::contract::{Measure, Question, Request, Verdict, from_words};

use crate::scenario::{answer, decide_on, policy, request, to_address};

#[test]
fn decides_as_pi_crypto_gate_does() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../../tests/vectors/pi-decisions.json")).unwrap();
    assert_eq!(cases.len(), 64);
    for case in cases {
        let policy = Policy::configure(&case["policy"].to_string()).unwrap();
        let request = Request { purpose: None, ..request(case["proposal"].clone()) };
        let decision =
            decide_on(&policy, &request, |question| answer(spent(&case["spentToday"], question).parse().unwrap()));
        let amount = match policy.prepare(&request).outcome {
            Ok(reading) => Some(reading.action.amount),
            Err(refusal) => refusal.amount,
        };
        let verdict = match decision.verdict() {
            Verdict::Allow => "allow",
            Verdict::Hold => "needs_approval",
            Verdict::Block => "block",
        };
        assert_eq!(
            json!([verdict, decision.reasons(), amount.map(|amount| from_words(amount).to_string())]),
            json!([case["decision"], case["reasons"], case["amount"]]),
            "{}",
            case["name"]
        );
    }
}

fn spent<'a>(spent_today: &'a Value, question: &Question) -> &'a str {
    let Measure::Spend(holding) = question.measure else {
        panic!("not a question about spend: {question:?}");
    };
    let total = match holding.token {
        Some(token) => &spent_today[format!("{:#x}", to_address(token))],
        None => spent_today.get("native").unwrap_or(spent_today),
    };
    total.as_str().unwrap_or("0")
}

#[test]
fn derives_keeperguards_hashes_whether_or_not_the_token_is_listed() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("../../../tests/vectors/keeperguard-keys.json")).unwrap();
    assert_eq!(cases.len(), 26);
    for policy in [policy(json!({})), Policy::configure("{}").unwrap()] {
        for case in &cases {
            let decision = &case["decision"];
            let either = |one, other| decision.get(one).or(decision.get(other));
            let request = request(json!({
                "wholeUnits": true,
                "chainId": decision["chainId"],
                "to": either("recipientAddress", "contractAddress"),
                "amount": either("amount", "value"),
                "token": decision["tokenAddress"],
                "function": decision["functionName"],
                "args": decision["functionArgs"],
                "agent": decision["agent"],
                "reason": decision["reason"],
                "epoch": decision["epoch"],
            }));
            let identity = policy.prepare(&request).identity.unwrap();
            assert_eq!(
                format!("{:064x}", from_words(identity.decision_hash)),
                case["decisionHash"],
                "{}",
                case["name"]
            );
            assert_eq!(identity.as_spelled_hash, identity.decision_hash, "{}", case["name"]);
        }
    }
}
