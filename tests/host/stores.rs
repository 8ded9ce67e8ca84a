//! What is the same on both stores: moving a ledger, setting a policy, turns and cursors.

use std::fs;

use serde_json::json;
use spendgate::{Gate, Purpose, Request, Time};

use crate::asking::{PAYEE, SMALL, ask, held, refused, run_with, spent, staffed};
use crate::site::{Dial, Run, Site, new_database, on_files, repo};

/// A pinned home with a ledger in a file, its export, and an unused ledger on the store under test.
fn ready_to_move() -> (Site, String, String) {
    let _files = on_files();
    let site = staffed();
    site.run(&ask("pay", SMALL, &["--epoch", "a"])).exits(0);
    held(&site, "b");
    let (log, new) = (export(&site), new_database().unwrap_or_else(|| site.work.join("new.db").display().to_string()));
    (site, log, new)
}

fn export(site: &Site) -> String {
    let log = site.run(&["receipts", "--jsonl"]).exits(0).stdout;
    site.write("log.jsonl", &log);
    log
}

fn on(site: &Site, ledger: &str, args: &[&str]) -> Run {
    run_with(site, &[("SPENDGATE_LEDGER", ledger)], args)
}

#[test]
fn a_ledger_moves_whole_and_the_old_one_pays_no_more() {
    let (mut site, log, new) = ready_to_move();
    let dial = Dial::at(Time::now());
    let running = Gate::open(site.settings(&dial)).unwrap();
    running.set_cursor("webhook", "2").unwrap();
    site.write(
        "saved.jsonl",
        format!("\u{feff}{}", log.replace('\n', "\r\n\r\n").replace(r#","seq":"#, r#", "seq": "#)),
    );
    let moved = on(&site, &new, &["import", "saved.jsonl", "--json"]).exits(0).json();
    assert_eq!(moved["head"], site.run(&["verify", "log.jsonl", "--json"]).json()["head"]);
    let request = Request::transfer(8453, PAYEE, SMALL).because(Purpose::new("cli", None, Some("c")));
    assert!(running.propose(&request).unwrap_err().to_string().contains("has moved to"));

    site.database = Some(new.clone());
    assert_eq!(export(&site), log);
    site.run(&["verify", "--replay"]).exits(0);
    assert_eq!(Gate::open(site.settings(&dial)).unwrap().cursor("webhook").unwrap().as_deref(), Some("2"));
    assert_eq!(site.run(&ask("pay", SMALL, &["--epoch", "a"])).exits(0).json()["deduplicated"], true);
    let id = held(&site, "b");
    ["approve", "execute"].iter().for_each(|command| drop(site.run(&[*command, &id]).exits(0)));
    site.run(&["agent", "add", "billing"]).exits(0);
    on(&site, site.home.join("dry-run.db").to_str().unwrap(), &ask("pay", SMALL, &["--epoch", "c"])).exits(2);
    refused(site.run(&["import", "log.jsonl"]), "ledger_not_empty");
}

#[test]
fn an_export_that_is_behind_altered_or_anothers_moves_nothing() {
    let (site, log, new) = ready_to_move();
    site.write("altered.jsonl", log.replace("0.005eth", "0.001eth"));
    site.write("anothers.jsonl", ready_to_move().1);
    site.write("empty.jsonl", "");
    for (file, cause) in
        [("altered.jsonl", "record 0"), ("anothers.jsonl", "only the key"), ("empty.jsonl", "no records")]
    {
        refused(on(&site, &new, &["import", file]), "log_unusable").says(cause);
    }
    site.run(&ask("pay", SMALL, &["--epoch", "c"])).exits(0);
    refused(on(&site, &new, &["import", "log.jsonl"]), "export_behind");
    on(&site, &new, &ask("pay", SMALL, &["--epoch", "a"])).exits(2).says("pinned");
    site.run(&ask("pay", SMALL, &["--epoch", "d"])).exits(0);
}

#[test]
fn a_ledger_from_another_home_arrives_frozen() {
    let ((old, log, _), new) = (ready_to_move(), Site::with_policy(&json!({})));
    fs::copy(old.home.join("gate.key"), new.home.join("gate.key")).unwrap();
    new.write("log.jsonl", &log);
    new.run(&["import", "log.jsonl"]).exits(0).says("frozen");
    assert_eq!((export(&new), spent(&new)), (log, spent(&old)));
    new.run(&ask("pay", SMALL, &["--epoch", "c"])).exits(3).says("gate-frozen");
    new.run(&["unfreeze"]).exits(0);
    new.run(&ask("pay", SMALL, &["--epoch", "c"])).exits(0);
}

#[test]
fn a_ledger_in_format_1_moves_byte_for_byte() {
    let site = Site::new();
    let old = site.write("old.db", fs::read(repo("tests/formats/1/dry-run.db")).unwrap());
    let old = rusqlite::Connection::open(old).unwrap();
    let log: String = old
        .query_row("SELECT group_concat(line || char(10), '' ORDER BY seq) FROM records", [], |row| row.get(0))
        .unwrap();
    let key = site.home.join("gate.key");
    fs::copy(repo("tests/formats/1/gate.key"), &key).unwrap();
    fs::set_permissions(key, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    site.write("log.jsonl", &log);
    site.run(&["import", "log.jsonl"]).exits(0);
    assert_eq!(export(&site), log);
    site.run(&["verify"]).exits(0);
}

#[test]
fn only_a_valid_policy_is_set() {
    let site = staffed();
    site.write("bad.json", r#"{"maxPerTxWie": "1"}"#);
    site.run(&["policy", "set", "bad.json"]).exits(2).says("maxPerTxWie");
    site.run(&ask("pay", SMALL, &["--epoch", "a"])).exits(0);
    site.write("strict.json", r#"{"maxPerTxWei": "1"}"#);
    site.run(&["policy", "set", "strict.json"]).exits(0);
    site.run(&ask("pay", SMALL, &["--epoch", "b"])).exits(3);
}

#[test]
fn one_gate_at_a_time_has_a_turn_and_all_see_its_cursor() {
    let (site, dial) = (staffed(), Dial::at(Time::now()));
    let [first, second] = [(); 2].map(|()| Gate::open(site.settings(&dial)).unwrap());
    let turn = first.turn("anchor").unwrap().unwrap();
    assert!(first.turn("anchor").unwrap().is_none() && second.turn("anchor").unwrap().is_none());
    assert!(second.turn("webhook").unwrap().is_some());
    assert_eq!(second.cursor("anchor").unwrap(), None);
    first.set_cursor("anchor", "7").unwrap();
    drop(turn);
    assert!(second.turn("anchor").unwrap().is_some());
    assert_eq!(second.cursor("anchor").unwrap().as_deref(), Some("7"));
    assert_eq!(first.set_cursor("../up", "").unwrap_err().code(), "usage");
}
