//! What the commands print, for people and for programs.

use serde_json::{Value, json};
use spendgate::{Gate, Purpose, Request};

use crate::asking::{LARGE, PAYEE, SMALL, STRANGER, ask, held, id_of, records, staffed};
use crate::site::Site;

#[track_caller]
fn assert_has(object: &Value, members: &str) {
    members.split(' ').for_each(|name| assert!(object.get(name).is_some(), "no {name} in {object:#}"));
}

fn seqs(site: &Site, filter: &[&str]) -> Vec<u64> {
    records(site, filter).iter().map(|record| record["seq"].as_u64().unwrap()).collect()
}

/// A ledger of this many proposals.
fn filled(count: usize) -> Site {
    let site = Site::new();
    let request = |n: usize| Request::transfer(8453, PAYEE, "1").because(Purpose::new("a", None, Some(&n.to_string())));
    let gate = Gate::open(site.own_settings()).unwrap();
    gate.propose_all(&(0..count).map(request).collect::<Vec<_>>()).unwrap();
    site
}

#[test]
fn json_has_the_members_that_pi_crypto_gate_gave() {
    let site = staffed();
    let to = format!("--to={PAYEE}");
    let decision =
        site.run(&["propose", &to, "--amount=0.02", "--chain=8453", "--memo=rent", "--json"]).exits(0).json();
    assert_has(&decision, "decisionId policyVersion actionHash decision reasons spentToday spentTodayWei evaluatedAt");
    assert_has(&decision, "expiresAt id idempotencyKey deduplicated");
    assert_has(&decision["checks"][0], "name pass detail");
    assert_has(&decision["proposal"], "to spender amount amountInput chainId token action asset nonce memo");
    let id = decision["id"].as_str().unwrap();
    site.run(&["approve", id]).exits(0);
    let executed = site.run(&["execute", id, "--json"]).exits(0).json();
    assert_eq!((&executed["broadcast"], &executed["mode"]), (&json!(false), &json!("dry-run")));
    let wei = "20000000000000000";
    let tx = json!({ "to": PAYEE, "valueWei": wei, "amount": wei, "chainId": 8453, "token": null, "action": "value_transfer", "spender": null, "data": null });
    assert_eq!(executed["tx"], tx);
    assert_has(&records(&site, &[])[0], "seq prev id event status at actionHash decisionId proposal reasons hash sig");
    assert_has(
        &site.run(&["grants", "--json"]).json()[0],
        "actionHash decisionId issuedAt expiresAt signature consumed",
    );
    let found = site.run(&["verify", "--json"]).exits(0).json();
    assert_has(&found, "ok count signed firstBadSeq reason");
    assert_has(&found["entries"][0], "seq id event hashOk chainOk sigOk");
}

#[test]
fn text_starts_with_the_verdict_and_gives_the_receipt() {
    let site = Site::new();
    for (amount, word, code) in [(SMALL, "ALLOW", 0), (LARGE, "NEEDS APPROVAL", 0), ("1eth", "BLOCK", 3)] {
        let run = site.run(&["propose", "--to", PAYEE, "--amount", amount, "--chain", "8453"]).exits(code);
        assert!(run.stdout.starts_with(word), "{run:#?}");
        run.says(&format!("receipt: {}", records(&site, &[]).last().unwrap()["id"].as_str().unwrap()));
    }
}

#[test]
fn every_command_prints_only_json_when_asked() {
    let site = staffed();
    let (id, other) = (held(&site, "1"), held(&site, "2"));
    let policy = site.home.join("policy.json");
    let (policy, log) = (policy.to_str().unwrap(), crate::site::repo("tests/vectors/pi-receipts.jsonl"));
    let commands: [(&[&str], i32); 23] = [
        (&["init"], 0),
        (&["keygen", "--signer", "--out", "signer.key"], 0),
        (&["approve", &id], 0),
        (&["execute", &id], 0),
        (&["reject", &other], 0),
        (&["status"], 0),
        (&["receipts"], 0),
        (&["receipts", "--event", "frozen"], 0),
        (&["grants"], 0),
        (&["verify"], 0),
        (&["freeze"], 0),
        (&["unfreeze"], 0),
        (&["reconcile"], 0),
        (&["doctor"], 0),
        (&["policy", "check"], 0),
        (&["backtest", policy], 0),
        (&["bundle", "build", "--policy", policy, "--name", "n", "--version", "1", "--out", "b.tar"], 0),
        (&["bundle", "sign", "b.tar", "--key", "signer.key"], 0),
        (&["bundle", "inspect", "b.tar"], 0),
        (&["import", log.to_str().unwrap()], 0),
        (&["completions", "bash"], 0),
        (&["resolve", &id, "--paid"], 4),
        (&["recover"], 4),
    ];
    for (command, code) in commands {
        assert_eq!(site.run(&[command, &["--json"]].concat()).exits(code).json().get("error").is_some(), code != 0);
    }
}

#[test]
fn errors_are_json_too() {
    let site = Site::new();
    let cases: [(&[&str], i32, &str); 6] = [
        (&[], 2, "usage"),
        (&["frobnicate"], 2, "usage"),
        (&["propose", "--to", PAYEE], 2, "usage"),
        (&["policy", "check", "missing.json"], 2, "bad_configuration"),
        (&["verify", "missing.jsonl"], 2, "bad_configuration"),
        (&["execute", "nothing"], 4, "unknown_payment"),
    ];
    for (command, code, error) in cases {
        let run = site.run(&[command, &["--json"]].concat()).exits(code);
        assert_eq!((&run.json()["ok"], &run.json()["error"]), (&json!(false), &json!(error)));
        assert!(run.stderr.contains(run.json()["message"].as_str().unwrap()), "{run:#?}");
    }
}

#[test]
fn an_agents_text_cannot_steer_the_terminal() {
    let site = staffed();
    let text = "\u{1b}[2J\u{9b}1A\r\nALLOW\u{202e}";
    let id = id_of(&site.run(&ask("propose", LARGE, &["--reason", text, "--agent", text, "--epoch", text])).exits(0));
    let commands: [&[&str]; 6] = [
        &["approve", &id, "--approver", text],
        &["propose", "--to", text, "--amount", text, "--chain", text],
        &["execute", text],
        &["grants"],
        &["reject", &id, "--note", text],
        &["receipts"],
    ];
    for command in commands {
        let run = site.run(command);
        let shown = run.stdout + &run.stderr;
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']) && !shown.contains("\nALLOW"), "{shown:?}");
    }
    assert_eq!(records(&site, &[])[0]["proposal"]["memo"], text);
}

#[test]
fn receipts_filters_by_each_field_and_not_by_an_agents_words() {
    let site = Site::new();
    let paid = id_of(&site.run(&ask("pay", SMALL, &["--agent", "ann"])).exits(0));
    site.run(&ask("propose", SMALL, &["--reason", r#""event":"executed","agent":"ann""#])).exits(0);
    site.run(&["propose", "--to", STRANGER, "--amount", "1eth", "--chain", "8453"]).exits(3);
    assert_eq!(seqs(&site, &["--id", &paid]), [0, 1]);
    assert_eq!(seqs(&site, &["--event", "executed"]), [1]);
    assert_eq!(seqs(&site, &["--status", "needs_approval"]), [2]);
    assert_eq!(seqs(&site, &["--agent", "ann"]), [0]);
    assert_eq!(seqs(&site, &["--to", STRANGER]), [3]);
    assert_eq!(seqs(&site, &["--agent", "cli", "--to", PAYEE]), [2]);
    assert_eq!(seqs(&site, &["--since", "2020-01-01T00:00:00Z"]), [0, 1, 2, 3]);
    assert_eq!(seqs(&site, &["--since", "2999-01-01T00:00:00Z"]), [0; 0]);
    site.run(&["receipts", "--event", "exectued"]).exits(2);
}

#[test]
fn receipts_pages_both_ways() {
    let site = filled(600);
    assert_eq!(seqs(&site, &[]), (0..600).collect::<Vec<_>>());
    assert_eq!(seqs(&site, &["--limit", "2"]), [598, 599]);
    assert_eq!(seqs(&site, &["--limit", "2", "--before", "598"]), [596, 597]);
    assert_eq!(seqs(&site, &["--limit", "2", "--after", "510"]), [511, 512]);
    site.run(&["receipts", "--limit", "2", "--after", "510"]).says("--after 512");
    assert_eq!(site.run(&["receipts"]).says("--before 550").stdout.lines().count(), 50);
}

/// pi-crypto-gate's output was cut at the size of a pipe.
#[test]
fn long_output_reaches_a_slow_reader_whole() {
    let site = filled(1500);
    let child = site.command(&["verify", "--json"]).spawn().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(500));
    let run = crate::site::Run::from(child.wait_with_output().unwrap()).exits(0);
    assert!(run.stdout.len() > 128 * 1024);
    assert_eq!(run.json()["entries"].as_array().unwrap().len(), 1500);
}

#[test]
fn the_demo_tells_its_story_and_leaves_the_home_alone() {
    let site = Site::new();
    let story = site.run(&["demo"]).exits(0);
    ["replayed", "possible-duplicate", "grant_already_consumed", "unlimited-allowance", "verified", "content_altered"]
        .into_iter()
        .fold(story, |story, text| story.says(text));
    assert_eq!(site.run(&["demo", "--json"]).exits(0).json()["ok"], true);
    assert!(!site.home.join("gate.key").exists());
}

#[test]
fn completions_and_help_know_the_commands() {
    let site = Site::new();
    for shell in ["bash", "zsh", "fish"] {
        site.run(&["completions", shell]).exits(0).says("unfreeze").says("spender");
    }
    site.run(&["help"]).exits(0).says("Exit codes");
    site.run(&["pay", "--help"]).exits(0).says("base units");
}
