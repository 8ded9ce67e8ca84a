//! Settings, pinning, and which ledger a command uses.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::asking::{LARGE, PAYEE, SMALL, ask, id_of, records, refused, run_with, spent, staffed};
use crate::site::{Site, on_files};

const LAX: &str = r#"{"maxPerTxWei": "500eth", "maxPerDayWei": "500eth", "requireApprovalOverWei": "never"}"#;

fn configure(site: &Site, text: &str) {
    fs::write(site.home.join("config.toml"), text).unwrap();
}

/// With pi-crypto-gate the agent chose the policy and the log.
#[test]
fn a_pinned_home_refuses_another_policy() {
    let site = staffed();
    site.write("lax.json", LAX);
    site.run(&ask("pay", "500eth", &["--policy", "lax.json"])).exits(2).says("pinned");
    let caps = [("KEEPERGUARD_MAX_PER_ACTION", "500"), ("KEEPERGUARD_MAX_PER_DAY", "500")];
    run_with(&site, &caps, &ask("pay", "500eth", &[])).exits(2).says("pinned");
    let id = id_of(&site.run(&ask("propose", LARGE, &[])).exits(0));
    for command in ["execute", "approve"] {
        site.run(&[command, &id, "--policy", "lax.json"]).exits(2).says("pinned");
    }
    refused(site.run(&["init", "--policy", "lax.json"]), "policy_exists");
    assert_eq!(spent(&site), 0);
    site.write("same.json", "{}");
    site.run(&ask("pay", SMALL, &["--policy", "same.json"])).exits(0);
}

#[test]
fn a_pinned_home_keeps_the_ledger_that_it_first_used() {
    let _files = on_files();
    let site = staffed();
    // Neither a check nor a refused run is a first use.
    site.run(&["doctor"]).exits(0);
    site.write("torn.jsonl", "{");
    refused(site.run(&ask("pay", SMALL, &["--log", "torn.jsonl"])), "log_unusable");
    let id = id_of(&site.run(&ask("pay", SMALL, &["--log", "first.db"])).exits(0));
    site.run(&ask("pay", SMALL, &["--log", "fresh.db"])).exits(2).says("pinned");
    site.run(&["doctor", "--log", "fresh.db"]).exits(4).says("pinned");
    for name in ["SPENDGATE_LEDGER", "PI_CRYPTO_GATE_RECEIPT_LOG", "KEEPERGUARD_LEDGER"] {
        run_with(&site, &[(name, "fresh.jsonl")], &ask("pay", SMALL, &[])).exits(2).says("pinned");
    }
    assert_eq!(id_of(&site.run(&ask("pay", SMALL, &[])).exits(0)), id);
}

#[test]
fn a_pinned_home_keeps_its_configured_rail_and_ledger() {
    let _files = on_files();
    let site = staffed();
    configure(&site, "rail = 'dry-run'\nledger = 'books.db'");
    site.run(&ask("pay", SMALL, &["--log", "fresh.db"])).exits(2).says("pinned");
    let live = [("SPENDGATE_RAIL", "keeperhub"), ("KEEPERHUB_API_KEY", "kh_test")];
    run_with(&site, &live, &ask("propose", SMALL, &["--epoch", "1"])).exits(2).says("refuses SPENDGATE_RAIL");
    site.run(&ask("pay", SMALL, &[])).exits(0);
    assert!(site.home.join("books.db").exists());
}

#[test]
fn a_stored_secret_goes_only_to_the_stored_url() {
    let site = staffed();
    configure(&site, "rail = 'keeperhub'\nkeeperhub_api_url = 'http://127.0.0.1:9'");
    fs::write(site.home.join("keeperhub.key"), "kh_stored\n").unwrap();
    fs::set_permissions(site.home.join("keeperhub.key"), fs::Permissions::from_mode(0o600)).unwrap();
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", elsewhere.local_addr().unwrap());
    let propose = ask("propose", SMALL, &["--epoch", "1"]);
    for variable in
        [("KEEPERHUB_API_URL", url.as_str()), ("SPENDGATE_RPC_URL", &url), ("KEEPERHUB_API_KEY", "kh_other")]
    {
        let run = run_with(&site, &[variable], &propose).exits(2).says(&format!("refuses {}", variable.0));
        assert!(!format!("{run:?}").contains("kh_"));
    }
    assert_eq!(site.run(&propose).exits(0).json()["mode"], "live");
}

#[test]
fn a_live_rail_needs_a_policy() {
    let live = [("SPENDGATE_RAIL", "keeperhub"), ("KEEPERHUB_API_KEY", "kh_test")];
    run_with(&Site::new(), &live, &ask("propose", SMALL, &["--epoch", "1"])).exits(2).says("there is no policy");
}

/// pi-crypto-gate's `execute` heeded only a block, and fell back to its defaults.
#[test]
fn execution_heeds_the_stricter_policy_and_dropping_the_flag_drops_no_rule() {
    let site = Site::new();
    site.write("lax.json", LAX);
    site.write("strict.json", r#"{"requireApprovalOverWei": "1"}"#);
    let id = id_of(&site.run(&ask("propose", SMALL, &["--policy", "lax.json"])).exits(0));
    refused(site.run(&["execute", &id, "--policy", "strict.json"]), "grant_missing");
    refused(site.run(&["execute", &id]), "grant_missing");
}

#[test]
fn a_broken_policy_does_not_give_way_to_the_defaults() {
    let site = Site::new();
    std::os::unix::fs::symlink("nowhere", site.home.join("policy.json")).unwrap();
    site.run(&ask("pay", SMALL, &[])).exits(2).says("policy.json");
    site.run(&ask("pay", SMALL, &["--policy", "missing.json"])).exits(2).says("missing.json");
}

#[test]
fn a_misspelt_or_guessed_variable_stops_the_payment() {
    let site = Site::new();
    for (name, value, cause) in [
        ("SPENDGATE_RAILS", "keeperhub", "did you mean SPENDGATE_RAIL?"),
        ("spendgate_ledger", "a.db", "did you mean SPENDGATE_LEDGER?"),
        ("SPNDGATE_HOME", "a", "did you mean SPENDGATE_HOME?"),
        ("KEEPERGUARD_ALLOWED_DESTINATION", PAYEE, "did you mean KEEPERGUARD_ALLOWED_DESTINATIONS?"),
        ("SPENDGATE_POLICY", "strict.json", "SPENDGATE_POLICY is not a setting"),
        ("PI_CRYPTO_GATE_POLICY", "strict.json", "PI_CRYPTO_GATE_POLICY is not a setting"),
        ("SPENDGATE_RAIL", "keeprhub", "is not a rail"),
        ("SPENDGATE_WAIT_SECONDS", "1m", "not a whole number"),
        ("KEEPERGUARD_MAX_PER_DAY", "1", "only with both"),
        ("PI_CRYPTO_GATE_SIGNING_KEY", "typo.key", "typo.key"),
    ] {
        run_with(&site, &[(name, value)], &ask("pay", SMALL, &[])).exits(2).says(cause);
    }
    assert_eq!(records(&site, &[]).len(), 0);
    run_with(&site, &[("SPENDGATE_SERVICE_PORT", "80"), ("KEEPERGUARD_EPOCH", "1")], &ask("pay", SMALL, &[])).exits(0);
}

#[test]
fn a_bad_line_of_config_is_named_and_not_quoted() {
    let site = Site::new();
    configure(&site, "agent = 'a'\nrial = 'keeperhub'");
    site.run(&ask("pay", SMALL, &[])).exits(2).says("line 2: unknown field `rial`");
    configure(&site, "rpc_urls = \"https://node.example/s3cret\"");
    assert!(!format!("{:?}", site.run(&["status"]).exits(2).says("line 1")).contains("s3cret"));
}

#[test]
fn config_is_read_as_people_save_it() {
    let site = Site::new();
    configure(&site, "\u{feff}# ours\r\n\r\nagent = \"billing\"\r\nrail = \"Dry-Run\"\r\nchain_id = \"8453\"\r\n");
    assert_eq!(site.run(&ask("pay", SMALL, &[])).exits(0).json()["agent"], "billing");
}

#[test]
fn a_tilde_that_no_shell_expanded_is_the_users_directory() {
    let _files = on_files();
    let site = staffed();
    let variables = [("HOME", site.home.parent().unwrap().to_str().unwrap()), ("SPENDGATE_HOME", "~/home")];
    configure(&site, "ledger = '~/books.db'");
    run_with(&site, &variables, &ask("pay", SMALL, &[])).exits(0);
    assert!(site.home.with_file_name("books.db").exists() && !site.work.join("~").exists());
}

#[test]
fn a_new_home_is_private_and_a_shared_one_is_refused() {
    let site = Site::new();
    fs::remove_dir_all(&site.home).unwrap();
    site.run(&["init"]).exits(0);
    let mode = |name| fs::metadata(site.home.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("gate.key")], [0o700, 0o600]);
    fs::set_permissions(&site.home, fs::Permissions::from_mode(0o770)).unwrap();
    site.run(&ask("pay", SMALL, &[])).exits(2).says("chmod 700");
}

#[test]
fn a_lost_gate_key_is_not_quietly_replaced() {
    let site = Site::new();
    site.run(&ask("pay", SMALL, &[])).exits(0);
    fs::remove_file(site.home.join("gate.key")).unwrap();
    site.run(&ask("pay", SMALL, &[])).exits(2).says("gate.key").says("restore it");
}

#[test]
fn looking_at_an_unused_ledger_does_not_start_it() {
    let site = Site::new();
    site.run(&ask("pay", SMALL, &[])).exits(0);
    assert_eq!(records(&site, &["--log", "typo.db"]).len(), 0);
    run_with(&site, &[("SPENDGATE_RAIL", "keeperhub")], &["status"]).exits(0).says("0 records");
    assert!(!site.work.join("typo.db").exists());
    assert_eq!(spent(&site), 5_000_000_000_000_000);
}

#[test]
fn an_operator_is_shown_the_ledger_that_a_pinned_home_spends_from() {
    let _files = on_files();
    let site = Site::new();
    site.run(&ask("pay", "1", &[])).exits(0);
    site.run(&ask("pay", "2", &["--log", "later.db"])).exits(0);
    site.run(&["init"]).exits(0);
    assert_eq!(spent(&site), 1);
    site.run(&["status"]).says("not shown").says("later.db");
}

#[test]
fn a_script_for_pi_crypto_gate_finds_its_gate_key_in_the_store() {
    let site = Site::new();
    let store = site.home.with_file_name("store");
    let made = run_with(&site, &[("PI_CRYPTO_GATE_APPROVAL_DIR", store.to_str().unwrap())], &["keygen", "--gate"]);
    let public = made.stdout.lines().find_map(|line| line.trim().strip_prefix("public key: ")).unwrap();
    let key = store.join("gate.key");
    let variables = [("PI_CRYPTO_GATE_SIGNING_KEY", key.to_str().unwrap()), ("PI_CRYPTO_GATE_RECEIPT_LOG", "r.jsonl")];
    run_with(&site, &variables, &ask("propose", SMALL, &[])).exits(0);
    let found = run_with(&site, &variables, &["verify", "--pubkey", public, "--json"]).exits(0).json();
    assert_eq!((&found["count"], &found["entries"][0]["sigOk"]), (&json!(1), &json!(true)));
}
