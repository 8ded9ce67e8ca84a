//! Swapping bundles under a running server, and what survives a swap.

use std::collections::HashSet;
use std::fs;
use std::sync::mpsc;

use serde_json::{Value, json};
use spendgate::{Bundle, Contents, Gate, Module, PrivateKey, Purpose, Request, State};

use crate::asking::{PAYEE, STRANGER};
use crate::publisher::{Publisher, caps, payee_cap, test_module, with};
use crate::scripted::{End, Scripted};

#[test]
fn server_under_load_takes_100_swaps() {
    const OTHER_COMPONENT: u64 = 50;
    // Each version has room for 3 more payments, and the agent asks for more than that.
    let cap = |version: u64| 30 * version;
    let site = Publisher::new();
    site.publish(1, &caps(10, cap(1)), &[]);
    let (mut agent, key) = (site.agent(), PrivateKey::read(&site.work.join("a.key")).unwrap());

    let (answered, answers) = mpsc::channel();
    let requests = std::thread::scope(|scope| {
        let load = scope.spawn(move || {
            let paying = (1_usize..).find(|request| {
                let reply = agent.pay(10, &request.to_string());
                assert!(reply["phase"] == "settled" || reply["reasons"] == json!(["daily-cap-exceeded"]), "{reply}");
                answered.send(()).is_err()
            });
            paying.unwrap()
        });
        for version in 2..=101 {
            let mut contents = Contents::standard(caps(10, cap(version)).to_string());
            if version == OTHER_COMPONENT {
                contents.evaluator = Module::read(test_module("crooked").as_ref()).unwrap();
            }
            let mut bundle = Bundle::build(contents, "ops", version, None, None).unwrap();
            bundle.sign(&key);
            site.write("next.tar", bundle.to_bytes().unwrap());
            site.install("next.tar").exits(0);
            answers.try_iter().for_each(drop);
            answers.iter().take(5).for_each(drop);
        }
        drop(answers);
        load.join().unwrap()
    });

    let (mut in_force, mut spent, mut decisions, mut deciders) = (Value::Null, 0, 0, HashSet::new());
    for record in site.records() {
        if record["event"] == "activated" {
            in_force = record;
        } else if record["event"] == "proposed" {
            let version = in_force["version"].as_u64().unwrap();
            assert_eq!(record["policyVersion"], in_force["policyVersion"]);
            assert_eq!(record["status"] == "allow", spent + 10 <= cap(version), "{record}");
            spent += if record["status"] == "allow" { 10 } else { 0 };
            decisions += 1;
            deciders.insert(version);
        }
    }
    assert_eq!((decisions, spent), (requests, cap(101)));
    assert!((2..=101).all(|version| deciders.contains(&version)));
    assert_eq!(fs::read_dir(site.home.join("bundles")).unwrap().count(), 101);
    assert_eq!(site.run(&["verify", "--replay", "--json"]).exits(0).json()["replayed"], requests);
}

#[test]
fn spend_and_replays_survive_a_swap_to_another_component() {
    let site = Publisher::new();
    site.publish(1, &caps(60, 100), &[]);
    let mut agent = site.agent();
    let first = agent.pay(60, "rent");

    site.publish(2, &caps(50, 100), &["--module", &test_module("crooked")]);
    let retry = agent.pay(60, "rent");
    assert_eq!((&retry["phase"], &retry["id"]), (&json!("replayed"), &first["id"]));
    assert_eq!(agent.pay(41, "too much")["reasons"], json!(["daily-cap-exceeded"]));
    agent.pays(40, "the rest");
}

#[test]
fn new_window_sees_old_spend() {
    let site = Publisher::new();
    site.publish(1, &caps(60, 1000), &[]);
    site.propose(PAYEE, 60, "before").exits(0);
    let weekly = json!({ "rules": { "payee-cap": { "maxBaseUnits": "100" } } });
    site.publish(2, &with(caps(60, 1000), weekly), &["--rule", &payee_cap()]);
    site.propose(PAYEE, 41, "after").exits(3).says("payee-cap-exceeded");
    site.propose(STRANGER, 41, "after").exits(0);
}

#[test]
fn held_payment_is_judged_by_the_bundle_in_force_when_executed() {
    let site = Publisher::new();
    site.run(&["keygen", "--approver"]).exits(0);
    let holding = |per_payment| with(caps(per_payment, 1000), json!({ "requireApprovalOverWei": 10 }));
    site.publish(1, &holding(100), &[]);
    let [large, small, unapproved] = [90, 20, 30].map(|wei| {
        let held = site.propose(PAYEE, wei, "held").exits(0).json();
        assert_eq!(held["decision"], "needs_approval");
        held["id"].as_str().unwrap().to_owned()
    });
    for id in [&large, &small] {
        site.run(&["approve", id, "--yes"]).exits(0);
    }

    site.publish(2, &holding(50), &[]);
    site.run(&["execute", &large]).says("now_blocked").says("per-tx-cap-exceeded");
    site.run(&["execute", &small]).exits(0);
    site.run(&["execute", &unapproved]).exits(4).says("grant_missing");
    site.publish(3, &caps(50, 1000), &[]);
    site.run(&["execute", &unapproved]).exits(0);
    let executed = site.records().into_iter().filter(|record| record["event"] == "executed");
    assert_eq!(executed.map(|record| record["id"].clone()).collect::<Vec<_>>(), [small, unapproved]);
    site.run(&["verify", "--replay"]).exits(0);
}

#[tokio::test]
async fn open_payment_survives_a_swap_and_keeps_counting() {
    let site = Publisher::new();
    site.publish(1, &caps(60, 100), &[]);
    let rail = Scripted::new(End::Unknown);
    let gate = Gate::with_rail(site.own_settings(), rail.clone()).unwrap();
    let request = |wei, epoch| Request::transfer(8453, PAYEE, wei).because(Purpose::new("test", None, Some(epoch)));
    let open = gate.pay(&request("60", "rent")).await.unwrap().payment;
    assert_eq!(open.state, State::Unknown);

    site.publish(2, &caps(50, 100), &[]);
    let blocked = gate.propose(&request("41", "more")).unwrap().payment;
    assert_eq!(blocked.decision.unwrap().reasons, ["daily-cap-exceeded"]);
    *rail.end.lock().unwrap() = End::Paid;
    let ended = gate.pay(&request("60", "rent")).await.unwrap().payment;
    assert_eq!((ended.id, ended.state, ended.attempts.unwrap().count), (open.id, State::Settled, 1));
}
