//! A bundle as a file: what builds it, and what other tools can do with it.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use spendgate::Digest;

use crate::asking::PAYEE;
use crate::publisher::{MANIFEST, Publisher, caps, payee_cap, with};
use crate::site::{Run, Site, repo};

fn tool(site: &Site, program: &str, args: &[&str]) -> Run {
    Command::new(program).args(args).current_dir(&site.work).output().unwrap().into()
}

fn with_rule() -> Value {
    with(caps(10, 100), json!({ "rules": { "payee-cap": { "maxBaseUnits": "50" } } }))
}

#[test]
fn same_inputs_give_the_same_bytes_on_another_site_and_in_any_signing_order() {
    let (here, there) = (Publisher::trusting(Site::new(), &["a", "b"], 2), Publisher::new());
    for key in ["a.key", "b.key"] {
        fs::copy(here.work.join(key), there.work.join(key)).unwrap();
    }
    there.write("payee-cap.wasm", fs::read(payee_cap()).unwrap());
    here.build("one.tar", 1, &with_rule(), &["--rule", &payee_cap()], &["a", "b"]);
    there.build("two.tar", 1, &with_rule(), &["--rule", "payee-cap.wasm"], &["b", "a", "b"]);
    assert!(fs::read(here.work.join("one.tar")).unwrap() == fs::read(there.work.join("two.tar")).unwrap());
    let listed = Command::new("tar").arg("-tvf").arg(here.work.join("one.tar")).env("TZ", "UTC").output().unwrap();
    assert_eq!(Run::from(listed).exits(0).stdout.matches("1970").count(), 4);
}

#[test]
fn tar_opens_it_and_node_checks_its_signature_and_digests() {
    const CHECK: &str = r#"
        const [crypto, fs, assert] = ['crypto', 'fs', 'assert'].map(require);
        const { payloadType, payload, signatures: [{ sig }] } = JSON.parse(fs.readFileSync('out/manifest.dsse.json'));
        const body = Buffer.from(payload, 'base64');
        const signed = Buffer.concat([Buffer.from(`DSSEv1 ${payloadType.length} ${payloadType} ${body.length} `), body]);
        const key = { key: Buffer.from(fs.readFileSync(process.argv[1], 'utf8'), 'base64'), format: 'der', type: 'spki' };
        assert(crypto.verify(null, signed, key, Buffer.from(sig, 'base64')), 'not signed');
        for (const [path, digest] of Object.entries(JSON.parse(body).files)) {
            assert.equal(crypto.createHash('sha256').update(fs.readFileSync(`out/${path}`)).digest('hex'), digest);
            console.log(path);
        }"#;
    let site = Publisher::new();
    site.build("b.tar", 1, &with_rule(), &["--rule", &payee_cap()], &["a"]);
    fs::create_dir(site.work.join("out")).unwrap();
    tool(&site, "tar", &["-xf", "b.tar", "-C", "out"]).exits(0);
    let checked = tool(&site, "node", &["-e", CHECK, "a.pub"]).exits(0);
    assert_eq!(checked.stdout, "evaluator.wasm\npolicy.json\nrules/payee-cap.wasm\n");
    site.keygen("stranger");
    tool(&site, "node", &["-e", CHECK, "stranger.pub"]).exits(1).says("not signed");

    tool(&site, "tar", &["-cf", "repacked.tar", "-C", "out", "."]).exits(0);
    site.install("repacked.tar").exits(0);
}

#[test]
fn policy_version_follows_the_documented_formula() {
    let site = Publisher::new();
    let version = site.publish(7, &with_rule(), &["--rule", &payee_cap(), "--expires", "2999-01-01T00:00:00Z"]);
    let digest = |path: &str| Digest::of(fs::read(repo(path)).unwrap());
    let modules = json!([
        ["evaluator.wasm", digest("policies/standard.wasm")],
        ["rules/payee-cap.wasm", digest("policies/rules/payee-cap.wasm")]
    ]);
    let named = json!(["ops", 7, "2999-01-01T00:00:00.000Z", null, modules, Digest::of(with_rule().to_string())]);
    assert_eq!(version, format!("ops@7+{}", &Digest::of(named.to_string()).to_string()[..32]));

    site.write("saved.json", format!("\u{feff}{:#}\n", with_rule()).replace('\n', "\r\n"));
    let args = ["--name", "ops", "--version", "7", "--rule", &payee_cap(), "--expires", "2999-01-01T00:00:00Z"];
    let built =
        site.run(&[&["bundle", "build", "--policy", "saved.json", "--out", "b.tar", "--json"][..], &args].concat());
    assert_eq!(built.exits(0).json()["policyVersion"], version);
}

#[test]
fn inspect_names_only_the_keys_that_really_signed() {
    let site = Publisher::new();
    let (a, b) = (fs::read_to_string(site.work.join("a.pub")).unwrap(), site.keygen("b"));
    site.build("b.tar", 1, &caps(10, 100), &[], &["a"]);
    site.change_envelope("b.tar", "b.tar", |envelope| {
        let claimed = json!({ "keyid": b, "sig": BASE64_STANDARD.encode([1; 64]) });
        envelope["signatures"].as_array_mut().unwrap().push(claimed);
    });
    assert_eq!(site.run(&["bundle", "inspect", "b.tar", "--json"]).exits(0).json()["signers"], json!([a]));
    site.run(&["bundle", "verify", "b.tar", "--trust", &a]).exits(0);
    site.run(&["bundle", "verify", "b.tar", "--trust", &b]).exits(4).says("bundle_too_few_signers");
    site.repack("b.tar", "bare.tar", |files| drop(files.remove(MANIFEST)));
    site.run(&["bundle", "inspect", "bare.tar"]).exits(4).says("it has no manifest.dsse.json");
}

#[test]
fn build_runs_the_examples_and_writes_nothing_if_one_fails() {
    let site = Publisher::new();
    let example = |spent: u64| {
        let proposal = json!({ "to": PAYEE, "amount": "10", "chainId": 8453 });
        let case = json!({ "name": "the last ten", "proposal": proposal, "spentToday": spent, "decision": "allow" });
        with(caps(10, 100), json!({ "examples": [case] }))
    };
    site.try_build("b.tar", 1, &example(91), &[]).exits(2).says("the last ten").says("daily-cap-exceeded");
    assert!(!site.work.join("b.tar").exists());
    site.try_build("b.tar", 1, &example(90), &[]).exits(0);
}

#[test]
fn build_refuses_what_could_not_be_enforced() {
    let site = Publisher::new();
    site.write("text.wasm", "not a component");
    site.try_build("b.tar", 1, &caps(10, 100), &["--rule", "text.wasm"]).exits(2).says("`text` cannot be used");
    site.try_build("b.tar", 1, &caps(10, 100), &["--module", &payee_cap()]).exits(2).says("cannot be used");
    site.try_build("b.tar", 1, &with_rule(), &[]).exits(2).says("no rule module has this name");
    site.try_build("b.tar", 0, &caps(10, 100), &[]).exits(2).says("1 or more");

    site.write("twice.json", r#"{"rules": {"payee-cap": {"maxBaseUnits": "1"}, "payee-cap": {"maxBaseUnits": "9"}}}"#);
    let args = ["--name", "ops", "--version", "1", "--out", "b.tar", "--rule", &payee_cap()];
    site.run(&[&["bundle", "build", "--policy", "twice.json"][..], &args].concat()).exits(2).says("given twice");
}
