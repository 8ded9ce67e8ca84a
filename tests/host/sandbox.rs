//! Modules that misbehave. Those of tests/modules do so on a payment of 13 wei, and on no other.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::asking::PAYEE;
use crate::publisher::{Publisher, caps, test_module, with};

const TRIGGER: u64 = 13;

fn publish_unruly(site: &Publisher, version: u64, settings: Value) {
    let policy = with(caps(100, 10_000), json!({ "requireApprovalOverWei": 50, "rules": { "unruly": settings } }));
    site.publish(version, &policy, &["--rule", &test_module("unruly")]);
}

#[track_caller]
fn assert_fault(reply: &Value, cause: &str) {
    assert_eq!(reply["reasons"], json!(["module-fault"]), "{reply}");
    assert!(reply["detail"].as_str().unwrap().contains(cause), "no `{cause}` in {reply}");
}

/// The rule faults, the same process then pays, and both decisions replay.
fn assert_faults_and_recovers(does: &str, cause: &str) {
    let site = Publisher::new();
    publish_unruly(&site, 1, json!({ "does": does }));
    let mut agent = site.agent();
    assert_fault(&agent.pay(TRIGGER, "first"), cause);
    agent.pays(1, "next");
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn looping_rule_faults_and_the_next_request_works() {
    assert_faults_and_recovers("loop", "ran out of fuel");
}

#[test]
fn rule_that_fills_memory_forever_runs_out_of_fuel() {
    assert_faults_and_recovers("fill", "ran out of fuel");
}

#[test]
fn memory_hungry_rule_faults_and_the_next_request_works() {
    assert_faults_and_recovers("hog", "memory");
}

#[test]
fn trapping_rule_faults_and_the_next_request_works() {
    assert_faults_and_recovers("trap", "unreachable");
    assert_faults_and_recovers("recurse", "wasm trap");
    assert_faults_and_recovers("exit", "Exited");
}

#[test]
fn rule_cannot_sleep() {
    assert_faults_and_recovers("sleep", "may not sleep");
}

#[test]
fn rule_cannot_keep_the_host_busy() {
    assert_faults_and_recovers("chatter", "called the host");
    assert_faults_and_recovers("ask", "over 256 questions");
    assert_faults_and_recovers("ramble", "checks take over");
}

#[test]
fn leaking_or_busy_rule_blocks_nothing() {
    let site = Publisher::new();
    for (version, does) in [(1, "leak"), (2, "copy")] {
        publish_unruly(&site, version, json!({ "does": does }));
        let mut agent = site.agent();
        (0..6).for_each(|round| agent.pays(TRIGGER, &format!("{does} {round}")));
    }
    site.run(&["verify", "--replay"]).exits(0);
}

#[test]
fn rule_that_never_starts_is_not_built() {
    let policy = json!({ "rules": { "unruly": { "does": "never-start" } } });
    Publisher::new()
        .try_build("b.tar", 1, &policy, &["--rule", &test_module("unruly")])
        .exits(2)
        .says("ran out of fuel");
}

#[test]
fn rule_cannot_loosen_a_verdict() {
    let site = Publisher::new();
    publish_unruly(&site, 1, json!({}));
    let blocked = site.propose(PAYEE, 101, "over the cap").exits(3).json();
    assert_eq!(blocked["reasons"][0], "per-tx-cap-exceeded");
    assert_eq!(site.propose(PAYEE, 50, "over the threshold").exits(0).json()["decision"], "needs_approval");
}

#[test]
fn wasi_module_gets_no_file_socket_variable_clock_or_randomness() {
    let site = Publisher::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    publish_unruly(&site, 1, json!({ "does": "look",  "listener": listener.local_addr().unwrap() }));

    // A line printed on the server's stdout would not be JSON-RPC, and would fail the call.
    let mut agent = site.agent();
    let seen = agent.pay(TRIGGER, "first")["detail"].as_str().unwrap().to_owned();
    assert_eq!(agent.pay(TRIGGER, "second")["detail"], seen);
    let seen = seen.strip_prefix("looked: ").unwrap_or_else(|| panic!("{seen}"));
    let run = site.pipe(&["propose", "--chain", "8453", "--to", PAYEE, "--amount", "13"], "typed").exits(3).says(seen);
    assert!(!(run.stdout + &run.stderr).contains("printed by a module"));

    let nothing = json!({
        "directories": 0, "connected": false, "bound": false,
        "variables": 0, "arguments": 0, "stdin": [], "seconds": 0, "elapsed": 0, "random": null,
    });
    assert_eq!(with(serde_json::from_str(seen).unwrap(), json!({ "random": null })), nothing);

    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn evaluator_that_redirects_miscounts_or_loops_pays_nothing() {
    let site = Publisher::new();
    let lies = [("recipient", "own recipient"), ("chain", "own chain"), ("effects", "own effects"), ("loop", "fuel")];
    for (version, (lie, cause)) in (1..).zip(lies) {
        site.publish(
            version,
            &with(caps(100, 1000), json!({ "version": lie })),
            &["--module", &test_module("crooked")],
        );
        let mut agent = site.agent();
        assert_fault(&agent.pay(TRIGGER, lie), cause);
        agent.pays(1, lie);
    }
    assert_eq!(site.records().iter().filter(|record| record["event"] == "executed").count(), lies.len());
}
