//! Holding a payment, and the grants that let it go.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};
use spendgate::{Gate, Grant, Hold, PrivateKey, Time};

use crate::asking::{LARGE, PAYEE, SMALL, ask, held, id_of, records, refused, run_with, set_policy, spent, staffed};
use crate::site::Site;

const STORE: &str = "PI_CRYPTO_GATE_APPROVAL_DIR";

fn new_approver(site: &Site) -> Value {
    site.run(&["keygen", "--approver", "--json"]).exits(0).json()["publicKey"].clone()
}

/// pi-crypto-gate's JSON had no id to approve by, and it approved again after a grant was spent.
#[test]
fn a_held_payment_is_approved_executed_and_never_again() {
    let site = staffed();
    let id = held(&site, "1");
    refused(site.run(&["execute", &id]), "grant_missing");
    assert_eq!(spent(&site), 0);
    site.run(&["approve", &id, "--approver", "dana"]).exits(0).says("0.02 ETH").says(PAYEE);
    assert_eq!(site.run(&["grants", "--json"]).json()[0]["consumed"], false);
    site.run(&["execute", &id]).exits(0).says("no funds moved");
    refused(site.run(&["execute", &id]), "grant_already_consumed");
    refused(site.run(&["approve", &id]), "grant_already_consumed");
    let grants = site.run(&["grants", "--json", "--limit", "0"]).json();
    assert_eq!((&grants[0]["consumed"], &grants[0]["approver"]), (&json!(true), &json!("dana")));
    assert_eq!(spent(&site), 20_000_000_000_000_000);
}

#[test]
fn pay_fails_while_held_and_pays_when_repeated_after_approval() {
    let site = staffed();
    let request = ask("pay", LARGE, &["--reason", "contractor"]);
    let id = id_of(&site.run(&request).exits(4));
    assert_eq!(id_of(&site.run(&request).exits(4)), id);
    site.run(&["approve", &id]).exits(0);
    assert_eq!(site.run(&request).exits(0).json()["deduplicated"], false);
    assert_eq!(site.run(&request).exits(0).json()["deduplicated"], true);
}

#[test]
fn a_rejected_decision_stays_rejected_despite_its_grant() {
    let site = staffed();
    let id = held(&site, "1");
    site.run(&["approve", &id]).exits(0);
    site.run(&["reject", &id, "--note", "not ours"]).exits(0);
    refused(site.run(&["execute", &id]), "payment_rejected");
    refused(site.run(&["approve", &id]), "payment_rejected");
    let again = site.run(&ask("propose", LARGE, &["--epoch", "1"])).exits(3).json();
    assert_eq!((&again["decision"], &again["detail"]), (&json!("block"), &json!("not ours")));
}

#[test]
fn only_a_held_payment_can_be_approved() {
    let site = staffed();
    let blocked = id_of(&site.run(&ask("propose", "1eth", &[])).exits(3));
    let allowed = id_of(&site.run(&ask("propose", SMALL, &[])).exits(0));
    refused(site.run(&["approve", &allowed]), "not_held");
    for command in ["approve", "execute", "reject"] {
        refused(site.run(&[command, &blocked]), "payment_blocked");
        refused(site.run(&[command, "00000000-0000-4000-8000-000000000000"]), "unknown_payment");
        refused(site.run(&[command, "no-such-id"]), "unknown_payment");
    }
}

#[test]
fn a_grant_does_not_lift_a_cap_that_has_filled_since() {
    let site = staffed();
    set_policy(&site, &json!({ "maxPerDayWei": "0.03eth" }));
    let ids = ["1", "2"].map(|epoch| held(&site, epoch));
    ids.iter().for_each(|id| drop(site.run(&["approve", id]).exits(0)));
    site.run(&["execute", &ids[0]]).exits(0);
    refused(site.run(&["execute", &ids[1]]), "now_blocked").says("daily-cap-exceeded");
}

#[test]
fn a_reason_that_the_approver_never_saw_holds_the_payment_again() {
    let site = staffed();
    let [first, twin] = ["one", "other"].map(|reason| id_of(&site.run(&ask("propose", LARGE, &["--reason", reason]))));
    site.run(&["approve", &first, "--out", "old.json"]).exits(0);
    site.run(&["approve", &first, "--grant", "old.json"]).exits(0);
    site.run(&["approve", &twin]).exits(0).says("possible-duplicate");
    site.run(&["execute", &twin]).exits(0);
    refused(site.run(&["execute", &first]), "grant_missing").says("possible-duplicate");
    refused(site.run(&["execute", &first, "--grant", "old.json"]), "grant_action_mismatch");
    site.run(&["approve", &first]).exits(0).says("possible-duplicate");
    site.run(&["execute", &first]).exits(0);
}

#[test]
fn a_grant_travels_as_a_file_from_a_machine_with_no_ledger() {
    let laptop = Site::new();
    let gate = Site::with_policy(&json!({ "approverPublicKey": new_approver(&laptop) }));
    let (id, other) = (held(&gate, "1"), held(&gate, "2"));
    laptop.write("hold.jsonl", gate.run(&["receipts", "--id", &id, "--jsonl"]).exits(0).stdout);
    laptop.run(&["approve", &other, "--from", "hold.jsonl", "--out", "grant.json"]).exits(2);
    laptop.run(&["approve", &id, "--from", "hold.jsonl", "--out", "grant.json"]).exits(0).says("0.02 ETH");
    let grant = fs::read_to_string(laptop.work.join("grant.json")).unwrap();
    gate.write("grant.json", format!("\u{feff}{}", grant.replace('\n', "\r\n")));
    refused(gate.run(&["execute", &other, "--grant", "grant.json"]), "grant_action_mismatch");
    gate.run(&["execute", &id, "--grant", "grant.json"]).exits(0);
    refused(gate.run(&["execute", &id, "--grant", "grant.json"]), "grant_already_consumed");
}

#[test]
fn a_grant_counts_only_for_the_very_hold_and_only_as_signed() {
    let site = staffed();
    let (id, other) = (held(&site, "1"), held(&site, "2"));
    let gate = Gate::open(site.own_settings()).unwrap();
    let [hold, other] = [&id, &other].map(|id| gate.hold(id.parse().unwrap()).unwrap());
    let (key, stranger) =
        (PrivateKey::read(&gate.settings().approver_key_file).unwrap(), PrivateKey::generate().unwrap());
    let now = Time::now();
    let sign_changed = |change: &dyn Fn(&mut Hold)| {
        let mut hold = hold.clone();
        change(&mut hold);
        Grant::sign(&hold, "dana", &key, now)
    };
    let good = sign_changed(&|_| ());
    let grants = [
        (sign_changed(&|hold| hold.gate = stranger.public()), "grant_action_mismatch"),
        (sign_changed(&|hold| hold.record_hash = other.record_hash), "grant_action_mismatch"),
        (sign_changed(&|hold| hold.decision.action_hash = other.decision.action_hash), "grant_action_mismatch"),
        (sign_changed(&|hold| hold.decision.reasons.clear()), "grant_action_mismatch"),
        (Grant::sign(&hold, "dana", &key, now.minus_seconds(900)), "grant_expired"),
        (Grant::sign(&hold, "dana", &key, now.plus_seconds(3600)), "grant_not_yet_valid"),
        (Grant { signature: None, ..good.clone() }, "grant_unsigned"),
        (Grant { expires_at: now.plus_seconds(9999), ..good.clone() }, "grant_bad_signature"),
        (Grant::sign(&hold, "dana", &stranger, now), "grant_bad_signature"),
    ];
    for (grant, code) in &grants {
        grant.write(&site.work.join("grant.json")).unwrap();
        refused(site.run(&["execute", &id, "--grant", "grant.json"]), code);
    }
    assert_eq!(records(&site, &["--event", "refused"]).len(), grants.len());
    good.write(&site.work.join("grant.json")).unwrap();
    site.run(&["execute", &id, "--grant", "grant.json"]).exits(0);
}

#[test]
fn a_grant_dies_when_the_policy_names_another_approver() {
    let site = staffed();
    let id = held(&site, "1");
    site.run(&["approve", &id]).exits(0);
    set_policy(&site, &json!({ "approverPublicKey": new_approver(&Site::new()) }));
    refused(site.run(&["execute", &id]), "grant_bad_signature");
    refused(site.run(&["approve", &id]), "grant_bad_signature").says("not one of this gate's approvers");
}

#[test]
fn keygen_registers_only_the_first_approver() {
    let site = staffed();
    let id = held(&site, "1");
    refused(site.run(&["keygen", "--approver"]), "key_exists");
    assert_eq!(site.run(&["keygen", "--approver", "--force", "--json"]).exits(0).json()["registered"], false);
    refused(site.run(&["approve", &id]), "grant_bad_signature");
    refused(site.run(&["keygen", "--gate", "--force"]), "key_in_use");
}

#[test]
fn approve_refuses_a_missing_exposed_or_unregistered_key() {
    let site = Site::with_policy(&json!({}));
    let (id, key) = (held(&site, "1"), site.home.join("approvals/approver.key"));
    refused(site.run(&["approve", &id]), "approver_key_missing");
    PrivateKey::generate().unwrap().write(&key, false).unwrap();
    refused(site.run(&["approve", &id]), "no_approver");
    fs::set_permissions(&key, fs::Permissions::from_mode(0o640)).unwrap();
    refused(site.run(&["approve", &id]), "key_exposed").says("chmod 600");
}

/// pi-crypto-gate 0.2.0 did not follow links.
#[test]
fn approve_refuses_a_store_that_the_working_directory_reaches() {
    let site = Site::with_policy(&json!({}));
    run_with(&site, &[(STORE, "store")], &["keygen"]).exits(0);
    let id = held(&site, "1");
    let (link_in, safe) = (site.home.join("link"), site.home.join("safe"));
    symlink(site.work.join("store"), &link_in).unwrap();
    for store in ["store", link_in.to_str().unwrap()] {
        refused(run_with(&site, &[(STORE, store)], &["approve", &id]), "store_in_working_directory");
    }
    let key_here = [("PI_CRYPTO_GATE_APPROVER_KEY", "store/approver.key")];
    refused(run_with(&site, &key_here, &["approve", &id]), "store_in_working_directory");

    fs::rename(site.work.join("store"), &safe).unwrap();
    symlink(&safe, site.work.join("link-out")).unwrap();
    refused(run_with(&site, &[(STORE, "link-out")], &["approve", &id]), "store_in_working_directory");
    run_with(&site, &[(STORE, safe.to_str().unwrap())], &["approve", &id]).exits(0);
}

#[test]
fn a_key_left_by_pi_crypto_gate_approves_where_the_policy_names_it() {
    let (user, key) = (Site::new(), PrivateKey::generate().unwrap());
    key.write(&user.work.join(".pi-crypto-gate/approvals/approver.key"), false).unwrap();
    let site = Site::with_policy(&json!({ "approverPublicKey": key.public() }));
    run_with(&site, &[("HOME", user.work.to_str().unwrap())], &["approve", &held(&site, "1")]).exits(0);
}

#[test]
fn an_agent_cannot_bury_the_payment_under_its_own_words() {
    let site = staffed();
    let reason = format!("fine\"{}value_transfer of 1 wei{}", " ".repeat(200), " padding".repeat(900));
    let id = id_of(&site.run(&ask("propose", LARGE, &["--reason", &reason])).exits(0));
    let run = site.run(&["approve", &id]).exits(0).says(r#""fine\" value_transfer"#);
    assert!(run.stdout.len() < 1500, "{}", run.stdout);
}
