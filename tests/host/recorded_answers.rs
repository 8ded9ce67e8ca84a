//! What the two predecessors really answered, asked again of the binary.

use serde_json::{Value, json};

use crate::site::{Site, repo};

/// Each case of a vector file, with the command's answer to the line made from it.
fn answers(file: &str, command: &str, line: impl Fn(&Value) -> Value) -> Vec<(Value, Value)> {
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(repo("tests/vectors").join(file)).unwrap()).unwrap();
    let input: String = cases.iter().map(|case| format!("{}\n", line(case))).collect();
    let run = Site::new().pipe(&[command], input).exits(0);
    assert_eq!(run.stdout.lines().count(), cases.len());
    cases.into_iter().zip(run.stdout.lines().map(|line| serde_json::from_str(line).unwrap())).collect()
}

#[test]
fn evaluate_gives_every_decision_that_pi_crypto_gate_gave() {
    let line = |case: &Value| json!({ "proposal": case["proposal"], "policy": case["policy"], "spentToday": case["spentToday"] });
    let answers = answers("pi-decisions.json", "evaluate", line);
    assert_eq!(answers.len(), 64);
    for (case, answer) in answers {
        assert_eq!(
            [&answer["decision"], &answer["reasons"], &answer["proposal"]["amount"]],
            [&case["decision"], &case["reasons"], &case["amount"]],
            "{}",
            case["name"]
        );
    }
}

#[test]
fn key_gives_every_key_that_keeperguard_gave() {
    let answers = answers("keeperguard-keys.json", "key", |case| case["decision"].clone());
    assert_eq!(answers.len(), 26);
    for (case, answer) in answers {
        let expected = json!({ "decisionHash": case["decisionHash"], "idempotencyKey": case["idempotencyKey"] });
        assert_eq!(answer, expected, "{}", case["name"]);
    }
}

#[test]
fn propose_gives_the_published_key_however_the_payment_is_spelled() {
    let site = Site::new();
    let purpose = ["--agent", "pico", "--reason", "keeperguard reference execution", "--epoch", "2026-07-27"];
    let to = "0x90EE1EbcCFA2021711C595E1410e22401570B4AC";
    for (to, amount, again) in [(to, "0.00001", false), (&to.to_lowercase(), "10000 gwei", true)] {
        let payment = ["propose", "--json", "--chain", "8453", "--to", to, "--amount", amount];
        let answer = site.run(&[&payment[..], &purpose].concat()).exits(0).json();
        assert_eq!(answer["idempotencyKey"], "2425d7ef-9b69-8d20-83ad-6a27c6cd9d28");
        assert_eq!(answer["deduplicated"], again);
    }
}
