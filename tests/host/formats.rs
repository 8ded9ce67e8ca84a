//! A home that an earlier release wrote opens whole.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use spendgate::{Bundle, Digest, Grant, Module};

use crate::asking::{SMALL, ask};
use crate::site::{Site, on_files, repo};

#[test]
fn a_home_in_format_1_verifies_replays_and_goes_on_paying() {
    let _files = on_files();
    let (site, stored) = (Site::new(), repo("tests/formats/1"));
    for name in ["gate.key", "trust.json", "active.tar", "approver.pub", "dry-run.db"] {
        fs::copy(stored.join(name), site.home.join(name)).unwrap();
        fs::set_permissions(site.home.join(name), Permissions::from_mode(0o600)).unwrap();
    }
    let ledger = site.home.join("dry-run.db").display().to_string();
    let mut checkpoint: Value = serde_json::from_slice(&fs::read(stored.join("checkpoint.json")).unwrap()).unwrap();
    checkpoint["ledger"] = json!(ledger);
    fs::create_dir(site.home.join("checkpoints")).unwrap();
    let name = format!("checkpoints/{}.json", Digest::of(ledger).to_key().simple());
    fs::write(site.home.join(name), checkpoint.to_string()).unwrap();

    let bundle = stored.join("active.tar");
    let found = site.run(&["verify", "--json", "--replay", "--bundle", bundle.to_str().unwrap()]).exits(0).json();
    assert_eq!((&found["count"], &found["replayed"]), (&json!(9), &json!(4)));
    let pay = |epoch| site.run(&ask("pay", SMALL, &["--reason", "hosting", "--epoch", epoch])).exits(0).json();
    assert_eq!(pay("1")["deduplicated"], true);
    assert_eq!(pay("2")["deduplicated"], false);
    site.run(&["verify"]).exits(0);
    assert!(Grant::read(&stored.join("grant.json")).unwrap().is_signed());
}

#[test]
fn the_built_in_digest_is_the_committed_modules() {
    let committed = Digest::of(fs::read(repo("policies/standard.wasm")).unwrap());
    assert_eq!(
        (Module::standard().digest(), Digest::of(Bundle::plain("{}").contents().evaluator.bytes())),
        (committed, committed)
    );
}
