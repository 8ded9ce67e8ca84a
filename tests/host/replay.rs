//! `verify --replay` against a gate that signs what its bundle never decided.

use std::fs;

use serde_json::{Value, json};
use spendgate::{Digest, PrivateKey};

use crate::asking::PAYEE;
use crate::publisher::{Publisher, caps, payee_cap, with};
use crate::site::{Run, Site};

/// Decisions under a plain policy and two bundles: allowed, blocked, blocked by a rule, and approved.
fn history() -> Publisher {
    let site = Publisher::trusting(Site::with_policy(&caps(10, 1000)), &["a"], 1);
    site.run(&["keygen", "--approver"]).exits(0);
    site.propose(PAYEE, 10, "plain").exits(0);
    site.publish(1, &caps(20, 1000), &[]);
    site.propose(PAYEE, 21, "over").exits(3);
    let more = json!({ "requireApprovalOverWei": 30, "rules": { "payee-cap": { "maxBaseUnits": "60" } } });
    site.publish(2, &with(caps(100, 1000), more), &["--rule", &payee_cap()]);
    let held = site.propose(PAYEE, 40, "held").exits(0).json();
    site.run(&["approve", held["id"].as_str().unwrap(), "--yes"]).exits(0);
    site.run(&["execute", held["id"].as_str().unwrap()]).exits(0);
    site.propose(PAYEE, 11, "ruled out").exits(3);
    site
}

fn gate_key(site: &Site) -> PrivateKey {
    PrivateKey::read(&site.home.join("gate.key")).unwrap()
}

/// The records as a log, each chained and signed as the gate itself would.
fn signed(site: &Site, records: Vec<Value>) -> Vec<String> {
    let (key, mut prev) = (gate_key(site), Value::Null);
    let sign = |(seq, record): (usize, Value)| {
        let mut record = with(record, json!({ "seq": seq, "prev": prev }));
        record.as_object_mut().unwrap().retain(|name, _| name != "hash" && name != "sig");
        record.sort_all_objects();
        let (body, hash) = (record.to_string(), Digest::of(record.to_string()).to_string());
        prev = json!(hash);
        format!(r#"{},"hash":"{hash}","sig":"{}"}}"#, &body[..body.len() - 1], key.sign(&hash))
    };
    records.into_iter().enumerate().map(sign).collect()
}

/// What someone with only the log, the bundles and the gate's public key finds.
fn audit(site: &Site, log: &str, bundles: impl Fn(&str) -> bool) -> Run {
    let (auditor, key) = (Site::new(), gate_key(site).public().to_string());
    auditor.write("log.jsonl", log);
    fs::create_dir(auditor.work.join("bundles")).unwrap();
    for (number, file) in fs::read_dir(site.home.join("bundles")).unwrap().map(Result::unwrap).enumerate() {
        if bundles(file.file_name().to_str().unwrap()) {
            fs::copy(file.path(), auditor.work.join(format!("bundles/{number}.tar"))).unwrap();
        }
    }
    auditor.run(&["verify", "log.jsonl", "--pubkey", &key]).exits(0);
    auditor.run(&["verify", "log.jsonl", "--pubkey", &key, "--replay", "--bundle", "bundles", "--json"])
}

fn place_of(records: &[Value], event: &str, epoch: &str) -> usize {
    records
        .iter()
        .position(|record| record["event"] == event && record["request"]["purpose"]["epoch"] == epoch)
        .unwrap()
}

#[test]
fn third_party_replays_an_honest_log_and_needs_every_bundle() {
    let site = history();
    assert_eq!(site.run(&["verify", "--replay", "--json"]).exits(0).json()["replayed"], 5);
    assert_eq!(signed(&site, site.records()).join("\n"), site.export().trim_end());
    assert_eq!(audit(&site, &site.export(), |_| true).exits(0).json()["replayed"], 5);
    audit(&site, &site.export(), |name| !name.starts_with("ops@1+")).exits(4).says("bundle_missing");
}

#[test]
fn third_party_catches_each_re_signed_lie() {
    let site = history();
    let honest = site.records();
    let allowed = json!({ "status": "allow", "reasons": [], "checks": [] });
    let blocked_as = |reason: &str| json!({ "status": "block", "reasons": [reason] });
    let plain = &honest[place_of(&honest, "proposed", "plain")];
    let cheaper = json!({ "effects": [with(plain["effects"][0].clone(), json!({ "amount": "1" }))] });
    let earlier_bundle = json!({ "policyVersion": plain["policyVersion"] });
    for (epoch, lie) in [
        ("over", allowed.clone()),
        ("ruled out", allowed.clone()),
        ("held", allowed),
        ("held", earlier_bundle),
        ("plain", blocked_as("daily-cap-exceeded")),
        ("plain", blocked_as("bundle-expired")),
        ("plain", blocked_as("action-changed")),
        ("plain", blocked_as("gate-frozen")),
        ("plain", cheaper),
        ("plain", json!({ "decisionHash": Digest::default() })),
    ] {
        let (mut records, seq) = (honest.clone(), place_of(&honest, "proposed", epoch));
        records[seq] = with(records[seq].clone(), lie.clone());
        let found = audit(&site, &signed(&site, records).join("\n"), |_| true).json();
        assert_eq!((&found["reason"], &found["firstBadSeq"]), (&json!("verdict_mismatch"), &json!(seq)), "{lie}");
    }

    let ungranted = honest.into_iter().filter(|record| record["event"] != "approved").collect();
    audit(&site, &signed(&site, ungranted).join("\n"), |_| true).exits(4).says("approval_mismatch");
}

#[test]
fn re_signed_verdict_in_the_ledger_itself_is_caught() {
    let site = history();
    let mut records = site.records();
    let seq = place_of(&records, "proposed", "over");
    records[seq] = with(records[seq].clone(), json!({ "status": "allow", "reasons": [], "checks": [] }));
    site.write("forged.jsonl", signed(&site, records).join("\n"));
    // Rebuilding from the forged log makes the state and the checkpoint agree with it.
    fs::remove_dir_all(site.home.join("checkpoints")).unwrap();
    site.run(&["recover", "--from", "forged.jsonl"]).exits(0);
    site.run(&["verify"]).exits(0);
    site.run(&["verify", "--replay"]).exits(4).says(&format!("record {seq} says allow [], but its bundle gives block"));
}

#[test]
fn block_by_a_freeze_replays() {
    let site = history();
    site.run(&["freeze"]).exits(0);
    site.propose(PAYEE, 1, "frozen").exits(3).says("gate-frozen");
    site.run(&["verify", "--replay"]).exits(0);
}
