//! Many processes on one ledger, and processes that are killed.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::json;

use crate::asking::{SMALL, ask, at_once, held, id_of, records, spent, staffed};
use crate::site::{Run, Site};

fn exits(runs: &[Run], code: i32) -> usize {
    runs.iter().filter(|run| run.code == code).count()
}

fn forty_against_a_cap_of_five(site: &Site, command: &str, more: &[&str]) {
    let runs =
        at_once((0..40).map(|n| site.command(&ask(command, SMALL, &[&["--epoch", &n.to_string()], more].concat()))));
    assert_eq!((exits(&runs, 0), exits(&runs, 3)), (5, 35), "{runs:#?}");
    assert_eq!(records(site, &["--event", "proposed"]).len(), 40);
    site.run(&["verify"]).exits(0);
}

#[test]
fn forty_proposals_at_once_fill_a_cap_of_five_exactly() {
    let site = Site::with_policy(&json!({ "maxPerDayWei": "0.025eth" }));
    site.run(&["freeze"]).exits(0);
    site.run(&["unfreeze"]).exits(0);
    forty_against_a_cap_of_five(&site, "propose", &[]);
    assert_eq!(spent(&site), 25_000_000_000_000_000);
}

#[test]
fn forty_payments_at_once_make_one_home_and_keep_the_cap() {
    let site = Site::new();
    std::fs::remove_dir_all(&site.home).unwrap();
    site.write("policy.json", r#"{"maxPerDayWei": "0.025eth"}"#);
    forty_against_a_cap_of_five(&site, "pay", &["--policy", "policy.json"]);
    assert_eq!(records(&site, &["--event", "executed"]).len(), 5);
}

#[test]
fn eight_executions_of_one_grant_pay_once() {
    let site = staffed();
    let id = held(&site, "1");
    site.run(&["approve", &id]).exits(0);
    let runs = at_once((0..8).map(|_| site.command(&["execute", &id])));
    assert_eq!((exits(&runs, 0), exits(&runs, 4)), (1, 7), "{runs:#?}");
    assert_eq!(runs.iter().filter(|run| run.stderr.contains("(grant_already_consumed)")).count(), 7);
    assert_eq!(records(&site, &["--event", "executed"]).len(), 1);
    site.run(&["verify"]).exits(0);
}

/// pi-crypto-gate ran one allowed receipt up to eight times.
#[test]
fn eight_executions_of_one_allowed_payment_pay_once() {
    let site = Site::new();
    let id = id_of(&site.run(&ask("propose", SMALL, &[])).exits(0));
    let runs = at_once((0..8).map(|_| site.command(&["execute", &id])));
    assert_eq!((exits(&runs, 0), exits(&runs, 4)), (1, 7), "{runs:#?}");
    assert_eq!(spent(&site), 5_000_000_000_000_000);
}

#[test]
fn eight_copies_of_one_request_are_one_payment() {
    let site = Site::new();
    let runs = at_once((0..8).map(|_| site.command(&ask("pay", SMALL, &["--reason", "hosting"]))));
    assert_eq!(exits(&runs, 0), 8, "{runs:#?}");
    assert_eq!(runs.iter().map(id_of).collect::<HashSet<_>>().len(), 1);
    assert_eq!(runs.iter().filter(|run| run.json()["deduplicated"] == false).count(), 1);
}

#[test]
fn kills_at_any_moment_lose_nothing_acknowledged_and_pay_nothing_twice() {
    const ROUNDS: u32 = 80;
    let site = Site::with_policy(&json!({}));
    let (mut killed, mut acknowledged) = (0, Vec::new());
    let mut lifetime = std::time::Duration::ZERO;
    for round in 0..ROUNDS {
        let epoch = round.to_string();
        let args = ask(if round % 2 == 0 { "pay" } else { "propose" }, "1", &["--epoch", &epoch]);
        let mut child = site.command(&args).spawn().unwrap();
        // The moments are spread over how long the last whole run took, whatever the machine's speed.
        std::thread::sleep(lifetime * (round % 20) / 18);
        child.kill().unwrap();
        let first = Run::from(child.wait_with_output().unwrap());
        killed += u32::from(first.code != 0);

        let started = Instant::now();
        let retry = site.run(&args).exits(0);
        lifetime = started.elapsed();
        if first.stdout.ends_with("}\n") {
            assert_eq!((id_of(&retry), &retry.json()["deduplicated"]), (id_of(&first), &json!(true)));
        }
        acknowledged.push(json!(id_of(&retry)));
    }
    assert!(killed > 0);
    site.run(&["verify"]).exits(0);
    let proposed: Vec<_> = records(&site, &["--event", "proposed"]).iter().map(|record| record["id"].clone()).collect();
    assert_eq!(proposed, acknowledged);
    assert_eq!(records(&site, &["--event", "executed"]).len(), ROUNDS as usize / 2);
    assert_eq!(spent(&site), u64::from(ROUNDS));
}
