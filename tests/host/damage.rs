//! A ledger that was cut, lost, rolled back or edited stops the gate, and `recover` brings it back.
//!
//! tests/postgres/damage.test.mjs does to a database what these do to a file.

use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::{Value, json};
use spendgate::Digest;

use crate::asking::{PAYEE, SMALL, STRANGER, ask, held, id_of, records, refused, run_with, spent, staffed};
use crate::site::{Run, Site, on_files};

const SMALL_WEI: u64 = 5_000_000_000_000_000;

fn ledger(site: &Site) -> PathBuf {
    site.home.join("dry-run.db")
}

fn checkpoint(site: &Site) -> PathBuf {
    let mut files = fs::read_dir(site.home.join("checkpoints")).unwrap().map(|file| file.unwrap().path());
    files.find(|path| path.extension().is_some_and(|extension| extension == "json")).unwrap()
}

fn edit(site: &Site, sql: &str) {
    assert!(Connection::open(ledger(site)).unwrap().execute(sql, []).unwrap() > 0, "{sql} changed nothing");
}

fn pay(site: &Site, epoch: &str) -> Run {
    site.run(&ask("pay", SMALL, &["--epoch", epoch]))
}

/// A gate that has paid once for each epoch, in two records each.
fn having_paid(epochs: &[&str]) -> Site {
    let site = staffed();
    epochs.iter().for_each(|epoch| drop(pay(&site, epoch).exits(0)));
    site
}

fn export(site: &Site) -> String {
    let log = site.run(&["receipts", "--jsonl"]).exits(0).stdout;
    site.write("export.jsonl", &log);
    log
}

#[track_caller]
fn assert_stopped(site: &Site) {
    for epoch in ["a", "new"] {
        assert_eq!(pay(site, epoch).exits(4).says("spendgate recover").json()["error"], "ledger_damaged");
    }
    assert_eq!(site.run(&["verify", "--json"]).exits(4).json()["ok"], false);
}

/// Recovers, checks that the gate comes back frozen with this many payments, and unfreezes it.
#[track_caller]
fn recover(site: &Site, more: &[&str], payments: u64) -> Value {
    let recovery = site.run(&[&["recover", "--json", "--note", "checked the wallet"], more].concat()).exits(0).json();
    site.run(&["verify"]).exits(0);
    assert_eq!(records(site, &["--event", "recovered"])[0]["detail"], "checked the wallet");
    assert_eq!(pay(site, "new").exits(3).json()["reasons"], json!(["gate-frozen"]));
    assert_eq!(spent(site), payments * SMALL_WEI);
    site.run(&["unfreeze"]).exits(0);
    pay(site, "new").exits(0);
    recovery
}

#[test]
fn a_ledger_without_its_last_records_stops_the_gate() {
    let _files = on_files();
    let site = having_paid(&["a", "b"]);
    edit(&site, "DELETE FROM records WHERE seq >= 2");
    assert_stopped(&site);
    let recovery = recover(&site, &[], 1);
    assert_eq!((&recovery["intact"], &recovery["dropped"]), (&json!(2), &json!(2)));
    assert!(PathBuf::from(recovery["setAside"].as_str().unwrap()).exists());
    assert_eq!(pay(&site, "a").exits(0).json()["deduplicated"], true);
}

#[test]
fn a_truncated_file_stops_the_gate() {
    let _files = on_files();
    for kept in [0, 100, 8192] {
        let site = having_paid(&["a", "b"]);
        export(&site);
        fs::File::options().write(true).open(ledger(&site)).unwrap().set_len(kept).unwrap();
        assert_stopped(&site);
        recover(&site, &["--from", "export.jsonl"], 2);
    }
}

#[test]
fn a_deleted_ledger_stops_the_gate_even_with_its_checkpoint_gone() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    fs::remove_file(ledger(&site)).unwrap();
    assert_stopped(&site);
    fs::remove_dir_all(site.home.join("checkpoints")).unwrap();
    assert_stopped(&site);
    recover(&site, &[], 0);
}

#[test]
fn a_rolled_back_ledger_stops_the_gate_and_an_export_restores_it_exactly() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    let old = fs::read(ledger(&site)).unwrap();
    pay(&site, "b").exits(0);
    let log = export(&site);
    fs::write(ledger(&site), old).unwrap();
    assert_stopped(&site);
    assert_eq!(recover(&site, &["--from", "export.jsonl"], 2)["dropped"], 0);
    assert!(export(&site).starts_with(&log));
    assert_eq!(pay(&site, "b").exits(0).json()["deduplicated"], true);
}

#[test]
fn a_forked_ledger_stops_the_gate_though_it_is_longer() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    let save = || [ledger(&site), checkpoint(&site)].map(|path| (fs::read(&path).unwrap(), path));
    let before = save();
    ["b", "c"].iter().for_each(|epoch| drop(pay(&site, epoch).exits(0)));
    let [(fork, _), _] = save();
    before.iter().for_each(|(content, path)| fs::write(path, content).unwrap());
    pay(&site, "d").exits(0);
    fs::write(ledger(&site), fork).unwrap();
    assert_stopped(&site);
    recover(&site, &[], 3);
}

#[test]
fn a_missing_or_edited_checkpoint_stops_the_gate_and_nothing_is_lost() {
    let harms: [fn(&PathBuf); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| {
            let mut signed: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
            signed["head"] = json!({ "count": 0, "hash": null });
            fs::write(path, signed.to_string()).unwrap();
        },
    ];
    for harm in harms {
        let site = having_paid(&["a", "b"]);
        harm(&checkpoint(&site));
        assert_stopped(&site);
        assert_eq!(recover(&site, &[], 2)["intact"], 4);
    }
}

#[test]
fn recovery_keeps_the_records_after_a_bad_one() {
    let _files = on_files();
    let site = having_paid(&["a", "b", "c"]);
    edit(&site, "UPDATE records SET line = 'torn' WHERE seq = 1");
    assert_eq!(site.run(&["verify", "--json"]).exits(4).json()["firstBadSeq"], 1);
    assert_stopped(&site);
    let recovery = recover(&site, &[], 3);
    assert_eq!([&recovery["intact"], &recovery["resigned"], &recovery["dropped"]], [1, 4, 1]);
}

#[test]
fn recovery_from_an_old_export_keeps_the_payments_made_since() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    export(&site);
    pay(&site, "b").exits(0);
    edit(&site, "UPDATE records SET line = 'torn' WHERE seq = 0");
    assert_eq!(recover(&site, &["--from", "export.jsonl"], 2)["dropped"], 0);
    assert_eq!(pay(&site, "b").exits(0).json()["deduplicated"], true);
}

#[test]
fn an_export_and_the_gate_key_restore_a_lost_machine() {
    let (lost, new) = (having_paid(&["a", "b"]), Site::with_policy(&json!({})));
    new.write("export.jsonl", export(&lost));
    fs::copy(lost.home.join("gate.key"), new.home.join("gate.key")).unwrap();
    recover(&new, &["--from", "export.jsonl"], 2);
}

#[test]
fn recovery_refuses_a_sound_ledger_and_a_file_that_is_not_its_export() {
    let site = having_paid(&["a"]);
    refused(site.run(&["recover"]), "ledger_sound");
    fs::remove_file(checkpoint(&site)).unwrap();
    for (content, cause) in [(String::new(), "no record"), (export(&having_paid(&["z"])), "another gate")] {
        site.write("wrong.jsonl", content);
        site.run(&["recover", "--from", "wrong.jsonl"]).exits(2).says(cause);
    }
    recover(&site, &[], 1);
}

#[test]
fn verifying_with_the_wrong_key_does_not_stop_the_gate() {
    let site = having_paid(&["a"]);
    site.run(&["keygen", "--gate", "--out", "other.key"]).exits(0);
    run_with(&site, &[("PI_CRYPTO_GATE_SIGNING_KEY", "other.key")], &["verify"])
        .exits(2)
        .says("is signed with the key");
    pay(&site, "b").exits(0);
}

/// A record with one text replaced and its hash made right again, as anyone without the key can.
fn rehashed(line: &str, from: &str, to: &str) -> Value {
    assert!(line.contains(from));
    let mut record: Value = serde_json::from_str(&line.replace(from, to)).unwrap();
    let sig = record.as_object_mut().and_then(|members| members.remove("hash").and(members.remove("sig"))).unwrap();
    record.sort_all_objects();
    (record["hash"], record["sig"]) = (json!(Digest::of(record.to_string())), sig);
    record
}

/// pi-crypto-gate executed whatever the log line said by then, to anyone and with no grant.
#[test]
fn an_edited_payment_never_executes() {
    let _files = on_files();
    let edits = [(PAYEE, STRANGER), ("0.02eth", "0.05eth"), ("needs_approval", "allow")];
    for ((from, to), rehash) in edits.into_iter().flat_map(|edit| [(edit, false), (edit, true)]) {
        let site = staffed();
        let id = held(&site, "1");
        site.run(&["approve", &id]).exits(0);
        let log = export(&site);
        let line = log.lines().next().unwrap();
        let line = if rehash { rehashed(line, from, to).to_string() } else { line.replace(from, to) };
        Connection::open(ledger(&site)).unwrap().execute("UPDATE records SET line = ? WHERE seq = 0", [line]).unwrap();
        assert_eq!(site.run(&["execute", &id, "--json"]).exits(4).json()["error"], "ledger_damaged");
        assert_eq!(records(&site, &["--event", "executed"]).len(), 0);
    }
}

#[test]
fn a_member_hidden_where_the_signature_was_approves_nothing() {
    let _files = on_files();
    let site = staffed();
    let id = held(&site, "1");
    ["a", "b"].iter().for_each(|epoch| drop(pay(&site, epoch).exits(0)));
    let (log, first) = (export(&site), records(&site, &[]).remove(0));
    let approver = fs::read_to_string(site.home.join("approver.pub")).unwrap();
    let signature = format!(r#","sig":{}"#, first["sig"]);
    let forged = format!("{:1$}", format!(r#","approvedBy":["{}"]"#, approver.trim()), signature.len());
    let line = log.lines().next().unwrap().replace(&signature, &forged);
    Connection::open(ledger(&site)).unwrap().execute("UPDATE records SET line = ? WHERE seq = 0", [line]).unwrap();
    let at: spendgate::Time = first["at"].as_str().unwrap().parse().unwrap();
    edit(&site, &format!("UPDATE payments SET state = 'reserved', twin_from_ms = {} WHERE first_step = 0", at.ms()));
    site.run(&["execute", &id]).exits(4).says("record 0 was altered");
}

#[test]
fn an_older_copy_of_a_payments_row_does_not_spend_its_grant_again() {
    let _files = on_files();
    let site = staffed();
    let id = held(&site, "1");
    site.run(&["approve", &id]).exits(0);
    Connection::open(ledger(&site)).unwrap().execute("CREATE TABLE older AS SELECT * FROM payments", []).unwrap();
    site.run(&["execute", &id]).exits(0);
    edit(&site, "REPLACE INTO payments SELECT * FROM older");
    assert_eq!(site.run(&["execute", &id, "--json"]).exits(4).json()["error"], "ledger_damaged");
    assert_eq!(records(&site, &["--event", "executed"]).len(), 1);
}

#[test]
fn the_checkpoint_never_changes_size() {
    let site = staffed();
    site.run(&["freeze"]).exits(0);
    site.run(&["unfreeze"]).exits(0);
    let size = || fs::metadata(checkpoint(&site)).unwrap().len();
    let before = size();
    (0..5).for_each(|epoch| drop(pay(&site, &epoch.to_string()).exits(0)));
    assert_eq!(size(), before);
}

#[test]
fn edited_state_stops_the_payment_that_uses_it() {
    let _files = on_files();
    for sql in ["UPDATE totals SET sum = x'01'", "DELETE FROM totals", "UPDATE standing SET json = json || ' '"] {
        let site = having_paid(&["a"]);
        edit(&site, sql);
        assert_eq!(pay(&site, "b").exits(4).json()["error"], "ledger_damaged", "{sql}");
    }
    let site = staffed();
    let id = id_of(&pay(&site, "a").exits(0));
    edit(&site, "UPDATE payments SET state = 'reserved', steps = substr(steps, 1, 8)");
    assert_eq!(site.run(&["execute", &id, "--json"]).exits(4).json()["error"], "ledger_damaged");
}

#[test]
fn editing_any_column_or_deleting_from_any_table_fails_verify() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    held(&site, "b");
    let sound = fs::read(ledger(&site)).unwrap();
    let columns: Vec<(String, String, String)> = {
        let connection = Connection::open(ledger(&site)).unwrap();
        let sql =
            "SELECT t.name, c.name, c.type FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'";
        let mut statement = connection.prepare(sql).unwrap();
        statement.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
    };
    assert!(columns.len() >= 19);
    // The schema lets `one` be nothing but 1.
    for (table, column, kind) in columns.iter().filter(|(_, column, _)| column != "one") {
        let changed = match kind.as_str() {
            "INTEGER" => format!("{column} - 7"),
            "TEXT" => format!("replace({column}, 'e', 'a')"),
            _ => format!("randomblob(length({column}))"),
        };
        let one_row = format!("{column} = (SELECT max({column}) FROM {table})");
        for sql in [format!("UPDATE {table} SET {column} = {changed}"), format!("DELETE FROM {table}")] {
            edit(&site, &format!("{sql} WHERE {one_row}"));
            assert_eq!(site.run(&["verify"]).code, 4, "{sql}");
            fs::write(ledger(&site), &sound).unwrap();
        }
    }
    site.run(&["verify"]).exits(0);
    pay(&site, "c").exits(0);
}

/// pi-crypto-gate passed a rewritten log once every signature was null.
#[test]
fn a_rewritten_export_fails_with_or_without_its_signatures() {
    let site = Site::new();
    site.run(&ask("propose", SMALL, &[])).exits(0);
    let key = site.run(&["status", "--json"]).json()["gatePublicKey"].as_str().unwrap().to_owned();
    let forged = rehashed(export(&site).trim(), PAYEE, STRANGER);
    site.run(&["verify", "export.jsonl", "--pubkey", &key]).exits(0);
    for sig in [forged["sig"].clone(), Value::Null] {
        let mut forged = forged.clone();
        forged["sig"] = sig;
        site.write("export.jsonl", forged.to_string());
        let found = site.run(&["verify", "export.jsonl", "--pubkey", &key, "--json"]).exits(4).json();
        assert_eq!((&found["reason"], &found["firstBadSeq"]), (&json!("bad_signature"), &json!(0)));
    }
}

/// A torn last line crashed pi-crypto-gate's `propose` and `verify`.
#[test]
fn a_torn_line_is_named_and_crashes_nothing() {
    let site = Site::new();
    let log = fs::read_to_string(crate::site::repo("tests/vectors/pi-receipts.jsonl")).unwrap();
    site.write("torn.jsonl", &log[..log.len() - 40]);
    assert_eq!(site.run(&["verify", "torn.jsonl", "--json"]).exits(4).json()["firstBadSeq"], 14);
    refused(site.run(&ask("propose", SMALL, &["--log", "torn.jsonl"])), "log_unusable").says("record 14 is torn");
}

#[test]
fn a_file_that_is_no_export_does_not_verify() {
    let site = having_paid(&["a"]);
    for (content, cause) in [(String::new(), "no records"), (site.run(&["receipts", "--json"]).stdout, "--jsonl")] {
        site.write("export.jsonl", content);
        site.run(&["verify", "export.jsonl"]).exits(2).says(cause);
    }
}

#[test]
fn a_disk_that_takes_no_more_stops_the_payment_and_damages_nothing() {
    let _files = on_files();
    let site = having_paid(&["a"]);
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 1; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_spendgate")]);
    limited.args(ask("pay", SMALL, &["--epoch", "b"])).env_clear().env("SPENDGATE_HOME", &site.home);
    limited.env("KEEPERHUB_API_URL", "http://127.0.0.1:9").current_dir(&site.work);
    Run::from(limited.output().unwrap()).exits(1).says("disk");
    site.run(&["verify"]).exits(0);
    assert_eq!(pay(&site, "b").exits(0).json()["deduplicated"], false);
}
