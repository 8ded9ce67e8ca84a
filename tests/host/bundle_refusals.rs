//! Each bundle that `install` refuses, and what a kill or a rollback leaves in force.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use spendgate::{BUNDLE_BYTES, Gate, Purpose, Request, Time};

use crate::asking::PAYEE;
use crate::publisher::{Publisher, caps, payee_cap, test_module, with};
use crate::site::{Dial, Site, on_files};

fn strict() -> Value {
    caps(10, 1000)
}

fn loose() -> Value {
    caps(500, 1000)
}

fn change_manifest(site: &Publisher, file: &str, members: Value) {
    site.change_envelope("good.tar", file, |envelope| {
        let manifest = BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap();
        let manifest = with(serde_json::from_slice(&manifest).unwrap(), members);
        envelope["payload"] = BASE64_STANDARD.encode(manifest.to_string()).into();
    });
}

/// Writes bundles that a home on version 5 must refuse, each looser than its own, with their codes.
fn bad_bundles(site: &Publisher) -> Vec<(&'static str, &'static str)> {
    let stranger = site.keygen("stranger");
    site.build("good.tar", 900, &loose(), &[], &["a"]);
    site.build("unsigned.tar", 900, &loose(), &[], &[]);
    site.build("stranger.tar", 900, &loose(), &[], &["stranger"]);
    site.build("expired.tar", 900, &loose(), &["--expires", "2020-01-01T00:00:00Z"], &["a"]);
    site.build("elsewhere.tar", 900, &loose(), &["--gate", &stranger], &["a"]);
    site.build("older.tar", 4, &loose(), &[], &["a"]);
    site.repack("good.tar", "policy.tar", |files| drop(files.insert("policy.json".into(), b"{}".into())));
    site.repack("good.tar", "module.tar", |files| files.get_mut("evaluator.wasm").unwrap().push(0));
    let rule = fs::read(payee_cap()).unwrap();
    site.repack("good.tar", "added.tar", |files| drop(files.insert("rules/extra.wasm".into(), rule)));
    let with_rule = with(loose(), json!({ "rules": { "payee-cap": { "maxBaseUnits": "1" } } }));
    site.build("removed.tar", 900, &with_rule, &["--rule", &payee_cap()], &["a"]);
    site.repack("removed.tar", "removed.tar", |files| drop(files.remove("rules/payee-cap.wasm")));
    change_manifest(site, "manifest.tar", json!({ "version": 901 }));
    change_manifest(site, "wit.tar", json!({ "wit": "0.2.0" }));
    change_manifest(site, "format.tar", json!({ "v": 2, "newMember": true }));
    let good = fs::read(site.work.join("good.tar")).unwrap();
    site.write("half.tar", &good[..good.len() / 2]);
    site.write("endless.tar", &good[..good.len() - 1024]);
    site.write("empty.tar", "");
    site.write("doubled.tar", [&good[..good.len() - 1024], &good[..]].concat());
    fs::File::create(site.work.join("huge.tar")).unwrap().set_len(BUNDLE_BYTES + 1).unwrap();
    vec![
        ("unsigned.tar", "bundle_unsigned"),
        ("stranger.tar", "bundle_too_few_signers"),
        ("manifest.tar", "bundle_too_few_signers"),
        ("policy.tar", "bundle_tampered"),
        ("module.tar", "bundle_tampered"),
        ("added.tar", "bundle_tampered"),
        ("removed.tar", "bundle_tampered"),
        ("half.tar", "bundle_malformed"),
        ("endless.tar", "bundle_malformed"),
        ("empty.tar", "bundle_malformed"),
        ("doubled.tar", "bundle_malformed"),
        ("expired.tar", "bundle_expired"),
        ("elsewhere.tar", "bundle_for_another_gate"),
        ("older.tar", "bundle_older"),
        ("wit.tar", "bundle_incompatible"),
        ("format.tar", "bundle_incompatible"),
        ("huge.tar", "bundle_oversized"),
    ]
}

/// Each is refused and recorded, as is other content under the version in force.
fn assert_refused(site: &Publisher, bad: &[(&str, &str)], version: u64) {
    site.build("reused.tar", version, &loose(), &[], &["a"]);
    let bad = [bad, &[("reused.tar", "bundle_version_reused")]].concat();
    let before = site.records().len();
    let outcome = |(file, _): &(&str, &str)| {
        let run = site.install(file);
        format!("{file}: {} {}", run.code, run.json()["error"])
    };
    let expected: Vec<_> = bad.iter().map(|(file, code)| format!("{file}: 4 \"{code}\"")).collect();
    assert_eq!(bad.iter().map(outcome).collect::<Vec<_>>(), expected);
    let recorded: Vec<_> =
        site.records().into_iter().skip(before).filter(|record| record["event"] == "refused").collect();
    assert_eq!(recorded.len(), bad.len());
    for (record, (file, code)) in recorded.iter().zip(bad) {
        assert!(record["code"] == code && record["detail"].as_str().unwrap().starts_with(file), "{record}");
    }
}

#[test]
fn each_bad_bundle_is_refused_and_recorded_before_and_after_a_restart() {
    let site = Publisher::new();
    let (in_force, bad) = (site.publish(5, &strict(), &[]), bad_bundles(&site));
    for start in ["first", "second"] {
        let mut agent = site.agent();
        agent.pays(1, start);
        assert_refused(&site, &bad, 5);
        assert_eq!(agent.pay(11, start)["reasons"], json!(["per-tx-cap-exceeded"]));
        assert_eq!(site.in_force(), in_force);
    }
    site.install("good.tar").exits(0);
    site.propose(PAYEE, 11, "now").exits(0);
}

/// Sends an install SIGKILL as soon as `is_due`. Returns false if the install ended first.
fn kill_install(site: &Publisher, file: &str, is_due: impl Fn() -> bool) -> bool {
    let mut install = site.command(&["bundle", "install", file]).spawn().unwrap();
    while !is_due() && install.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(100));
    }
    install.kill().unwrap();
    install.wait().unwrap().signal() == Some(9)
}

#[test]
fn kill_between_the_switch_and_its_record_leaves_the_new_bundle_and_every_refusal() {
    let _files = on_files();
    let site = Publisher::new();
    site.publish(5, &strict(), &[]);
    let bad = bad_bundles(&site);
    site.build("v6.tar", 6, &caps(9, 1000), &[], &["a"]);
    let new = fs::read(site.work.join("v6.tar")).unwrap();

    // While another writer has the ledger, the install can switch and cannot record.
    let writer = rusqlite::Connection::open(site.home.join("dry-run.db")).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(kill_install(&site, "v6.tar", || fs::read(site.home.join("active.tar")).unwrap() == new));
    drop(writer);
    assert_eq!(site.records().last().unwrap()["version"], 5);

    let in_force = site.in_force();
    let records = site.records();
    let [.., activated, proposed] = records.as_slice() else { panic!() };
    assert_eq!((&activated["event"], &activated["version"]), (&json!("activated"), &json!(6)));
    assert_eq!((&activated["policyVersion"], &proposed["policyVersion"]), (&json!(in_force), &json!(in_force)));
    assert_refused(&site, &[&bad[..], &[("v5.tar", "bundle_older")]].concat(), 6);
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn kill_while_the_bundle_is_being_written_leaves_one_whole_bundle() {
    let _files = on_files();
    let site = Publisher::new();
    let mut old = site.publish(5, &strict(), &[]);
    let (mut agent, kept) = (site.agent(), site.home.join("bundles"));
    let files = |dir: &Path| fs::read_dir(dir).unwrap().count();
    for version in 6..12 {
        let dir = if version % 2 == 0 { &kept } else { &site.home };
        site.build("next.tar", version, &strict(), &[], &["a"]);
        agent.pays(1, &format!("before {version}"));
        let before = files(dir);
        kill_install(&site, "next.tar", || files(dir) > before);

        agent.pays(1, &format!("after {version}"));
        let left = site.in_force();
        let new = site.install("next.tar").exits(0).json()["policyVersion"].as_str().unwrap().to_owned();
        assert!(left == old || left == new, "{left}");
        assert_eq!(site.in_force(), new);
        old = new;
    }
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn old_active_file_copied_back_stops_the_gate() {
    let _files = on_files();
    let site = Publisher::trusting(Site::with_policy(&loose()), &["a"], 1);
    let active = site.home.join("active.tar");
    let unsigned = fs::read(&active).unwrap();
    site.publish(1, &loose(), &[]);
    let signed = fs::read(&active).unwrap();
    site.publish(3, &strict(), &[]);
    let mut agent = site.agent();
    agent.pays(1, "before");

    for old in [unsigned, signed] {
        fs::write(&active, old).unwrap();
        site.propose(PAYEE, 500, "big").exits(2).says("rolled back");
        assert!(agent.pay(500, "big")["detail"].as_str().unwrap().contains("rolled back"));
    }
    site.build("v2.tar", 2, &loose(), &[], &["a"]);
    site.install("v2.tar").exits(4).says("bundle_older");
    site.install("v3.tar").exits(0);
    agent.pays(1, "after");
}

#[test]
fn damaged_or_missing_files_stop_the_gate_and_never_fall_back() {
    let _files = on_files();
    let site = Publisher::trusting(Site::with_policy(&loose()), &["a"], 1);
    site.publish(1, &strict(), &[]);
    site.build("unsigned.tar", 2, &loose(), &[], &[]);
    let active = site.home.join("active.tar");

    fs::copy(site.work.join("unsigned.tar"), &active).unwrap();
    site.propose(PAYEE, 500, "big").exits(2).says("unsigned");
    site.install("v1.tar").exits(0);
    fs::write(&active, "torn").unwrap();
    site.propose(PAYEE, 500, "big").exits(2).says("damaged");
    fs::remove_file(&active).unwrap();
    site.propose(PAYEE, 500, "big").exits(2).says("has none");
    site.install("v1.tar").exits(0);
    fs::remove_file(site.home.join("trust.json")).unwrap();
    site.propose(PAYEE, 500, "big").exits(2).says("trust.json is missing");
}

#[test]
fn bundle_for_this_gate_installs_and_allows_nothing_once_expired() {
    let site = Publisher::new();
    let gate_key = site.run(&["init", "--json"]).exits(0).json()["gatePublicKey"].as_str().unwrap().to_owned();
    let expiry = Time::now().plus_seconds(86_400);
    site.publish(1, &strict(), &["--gate", &gate_key, "--expires", &expiry.to_string()]);
    let dial = Dial::at(expiry.minus_seconds(1));
    let gate = Gate::open(site.settings(&dial)).unwrap();
    let reasons = |epoch| {
        let request = Request::transfer(8453, PAYEE, "1").because(Purpose::new("test", None, Some(epoch)));
        gate.propose(&request).unwrap().payment.decision.unwrap().reasons
    };
    assert_eq!(reasons("in time"), [""; 0]);
    dial.advance(1);
    assert_eq!(reasons("too late"), ["bundle-expired"]);
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn evaluator_that_derives_other_keys_fingerprints_or_amounts_is_refused() {
    let site = Publisher::new();
    let in_force = site.publish(1, &strict(), &[]);
    for lie in ["key", "fingerprint", "amount", "key-and-decimals"] {
        let policy = with(strict(), json!({ "version": lie }));
        site.build("lying.tar", 2, &policy, &["--module", &test_module("crooked")], &["a"]);
        assert_eq!(site.install("lying.tar").json()["error"], "bundle_changes_keys", "{lie}");
    }
    assert_eq!(site.in_force(), in_force);
    site.publish(2, &strict(), &["--module", &test_module("crooked")]);
}
