//! `evaluate` and `key` as filters: one answer for each line, in order, whatever the lines hold.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::site::Site;

fn line(wei: usize) -> String {
    let proposal = json!({ "to": format!("0x{}", "11".repeat(20)), "amount": wei.to_string(), "chainId": 8453 });
    json!({ "proposal": proposal, "policy": { "maxPerTxWei": 500 + wei % 100 } }).to_string()
}

fn answers(stdout: &str) -> Vec<Value> {
    stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn many_lines_under_many_policies_are_answered_in_order() {
    let input: String = (1..=3000).map(|wei| if wei == 2500 { "{torn".to_owned() } else { line(wei) } + "\n").collect();
    let run = Site::new().pipe(&["evaluate"], input).exits(2).says("line 2500: ");
    let answers = answers(&run.stdout);
    assert_eq!(answers.len(), 3000);
    for (wei, answer) in (1..).zip(answers) {
        let expected = match wei {
            2500 => json!([null, ["invalid-input"]]),
            _ if wei > 500 + wei % 100 => json!([wei.to_string(), ["per-tx-cap-exceeded"]]),
            _ => json!([wei.to_string(), []]),
        };
        assert_eq!(json!([answer["proposal"]["amount"], answer["reasons"]]), expected);
    }
}

#[test]
fn a_line_is_answered_before_the_next_is_sent() {
    let site = Site::new();
    let mut child = site.command(&["evaluate"]).stdin(Stdio::piped()).spawn().unwrap();
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for wei in 1..4 {
        stdin.write_all((line(wei) + "\n").as_bytes()).unwrap();
        assert_eq!(answers(&stdout.next().unwrap().unwrap())[0]["proposal"]["amount"], wei.to_string());
    }
    drop(stdin);
    assert!(child.wait().unwrap().success());
}

#[test]
fn byte_order_marks_blank_lines_and_crlf_change_nothing() {
    let run = Site::new().pipe(&["evaluate"], format!("\u{feff}{}\r\n\r\n  \n{}", line(1), line(2))).exits(0);
    let amounts: Vec<_> = answers(&run.stdout).iter().map(|answer| answer["proposal"]["amount"].clone()).collect();
    assert_eq!(amounts, ["1", "2"]);
}

#[test]
fn an_oversized_or_deeply_nested_line_is_refused_and_the_next_is_answered() {
    let nested =
        line(1).replace(r#""maxPerTxWei":501"#, &format!(r#""tokens":{}{}"#, "[".repeat(100_000), "]".repeat(100_000)));
    let input = ["x".repeat(34 << 20), nested, line(1)].join("\n");
    let run = Site::new().pipe(&["evaluate"], input).exits(2).says("line 1: the line is over");
    let verdicts: Vec<_> = answers(&run.stdout).iter().map(|answer| answer["decision"].clone()).collect();
    assert_eq!(verdicts, ["block", "block", "allow"]);
}

#[test]
fn spend_counts_against_ether_under_a_policy_where_another_chain_has_its_own_coin() {
    let policy = crate::site::repo("policies/examples/base.json");
    let proposal = json!({ "to": format!("0x{}", "11".repeat(20)), "amount": "0.001eth", "chainId": 8453 });
    let input = json!({ "proposal": proposal, "spentToday": "50000000000000000" }).to_string();
    let run = Site::new().pipe(&["evaluate", "--policy", policy.to_str().unwrap()], input).exits(0);
    assert_eq!(run.json()["reasons"], json!(["daily-cap-exceeded"]));
}

#[test]
fn a_decision_that_has_no_key_is_answered_with_the_cause() {
    let decision = json!({ "intent": "transfer", "agent": "a", "chainId": 8453, "recipientAddress": "alice", "amount": "1", "reason": "r" });
    let run = Site::new().pipe(&["key"], decision.to_string()).exits(2).says("`alice`");
    assert_eq!(run.json().get("idempotencyKey"), None);
}
