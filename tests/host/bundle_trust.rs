//! Whose signatures count: thresholds, rotation and revocation.

use std::fs;

use serde_json::json;

use crate::asking::PAYEE;
use crate::publisher::{Publisher, caps};
use crate::site::{Site, on_files};

#[test]
fn two_of_three_needs_two_distinct_trusted_keys() {
    let site = Publisher::trusting(Site::new(), &["a", "b", "c"], 2);
    site.keygen("stranger");
    site.build("b.tar", 1, &caps(10, 100), &[], &["a", "a", "stranger"]);
    site.install("b.tar").exits(4).says("from 1 distinct trusted keys and needs 2");

    let b = fs::read_to_string(site.work.join("b.pub")).unwrap();
    site.build("one.tar", 1, &caps(10, 100), &[], &["a"]);
    site.change_envelope("one.tar", "twice.tar", |envelope| {
        let signature = envelope["signatures"][0].clone();
        envelope["signatures"] = json!([signature, signature, { "keyid": b, "sig": signature["sig"] }]);
    });
    site.install("twice.tar").exits(4).says("bundle_too_few_signers");

    site.sign("b.tar", "c");
    site.install("b.tar").exits(0);
    site.propose(PAYEE, 10, "first").exits(0);
}

#[test]
fn one_key_listed_twice_cannot_make_a_threshold_of_two() {
    let (keys, site) = (Publisher::new(), Site::new());
    let key = keys.keygen("only");
    site.run(&["init", "--trust", &key, &key, "--threshold", "2"]).exits(2).says("1 distinct keys");
    site.run(&["init", "--trust", &key, "--threshold", "0"]).exits(2);
}

#[test]
fn key_is_rotated_without_a_failed_request() {
    let site = Publisher::new();
    site.publish(1, &caps(10, 100), &[]);
    let mut agent = site.agent();
    site.keygen("b");
    site.run(&["trust", "add", "b.pub"]).exits(0);
    agent.pays(1, "both trusted");
    site.sign("v1.tar", "b");
    site.install("v1.tar").exits(0);
    assert_eq!(site.run(&["trust", "revoke", "a.pub", "--json"]).exits(0).json()["stopped"], json!(null));
    agent.pays(1, "rotated");

    site.build("v2.tar", 2, &caps(20, 100), &[], &["a"]);
    site.install("v2.tar").exits(4).says("bundle_too_few_signers");
    site.sign("v2.tar", "b");
    site.install("v2.tar").exits(0);
    agent.pays(20, "new key");
    assert_eq!(site.records().iter().filter(|record| record["event"] == "trusted").count(), 3);
}

#[test]
fn revocation_stops_a_running_server_and_brings_no_older_bundle_back() {
    let site = Publisher::trusting(Site::new(), &["a", "b"], 1);
    site.publish(1, &caps(50, 100), &[]);
    site.build("v2.tar", 2, &caps(10, 100), &[], &["b"]);
    site.install("v2.tar").exits(0);
    let mut agent = site.agent();
    agent.pays(1, "before");

    site.run(&["trust", "revoke", "b.pub"]).exits(0).says("nothing is paid");
    assert!(agent.pay(1, "revoked")["detail"].as_str().unwrap().contains("bundle_too_few_signers"));
    site.install("v1.tar").exits(4).says("bundle_older");
    site.run(&["trust", "revoke", "a.pub"]).exits(2).says("threshold");
    site.publish(3, &caps(10, 100), &[]);
    agent.pays(1, "revoked");
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn version_that_nobody_can_pass_is_undone_by_moving_its_files_away() {
    let _files = on_files();
    let site = Publisher::new();
    let highest = site.publish((1 << 53) - 1, &caps(50, 100), &[]);
    fs::remove_file(site.home.join("active.tar")).unwrap();
    fs::rename(site.home.join(format!("bundles/{highest}.tar")), site.work.join("evidence.tar")).unwrap();
    assert_eq!(site.publish(1, &caps(10, 100), &[]), site.in_force());
}

#[test]
fn once_a_key_is_trusted_only_signed_bundles_change_the_policy() {
    let site = Publisher::trusting(Site::with_policy(&caps(10, 100)), &["a"], 1);
    let loose = caps(99, 100).to_string();
    fs::write(site.home.join("policy.json"), &loose).unwrap();
    site.propose(PAYEE, 10, "small").exits(0);
    site.propose(PAYEE, 11, "big").exits(3);

    site.write("loose.json", &loose);
    site.build("signed.tar", 1, &caps(99, 100), &[], &["a"]);
    for policy in ["loose.json", "signed.tar"] {
        site.run(&["propose", "--chain", "8453", "--to", PAYEE, "--amount", "11", "--policy", policy]).exits(2);
    }
    site.run(&["init", "--trust", &site.keygen("other")]).exits(4).says("trust_exists");
    site.install("signed.tar").exits(0);
    site.propose(PAYEE, 11, "big").exits(0);
}

#[test]
fn home_that_trusts_no_key_installs_nothing() {
    let (publisher, site) = (Publisher::new(), Site::new());
    publisher.build("b.tar", 1, &caps(10, 100), &[], &["a"]);
    site.run(&["bundle", "install", publisher.work.join("b.tar").to_str().unwrap()]).exits(4).says("no_trusted_key");
}
