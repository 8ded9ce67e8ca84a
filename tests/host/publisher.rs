//! A site whose home trusts a signing key, with the commands that publish bundles to it and an
//! agent that pays through `spendgate mcp`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Deref;
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::asking::PAYEE;
use crate::site::{Run, Site, repo};

pub const MANIFEST: &str = "manifest.dsse.json";

pub struct Publisher(Site);

/// A running `spendgate mcp` on the dry-run rail.
pub struct Agent {
    server: Child,
    replies: BufReader<ChildStdout>,
}

/// Caps in wei, and no holds.
pub fn caps(per_payment: u64, per_day: u64) -> Value {
    json!({ "maxPerTxWei": per_payment, "maxPerDayWei": per_day, "requireApprovalOverWei": "never" })
}

/// A policy with more members.
pub fn with(policy: Value, more: Value) -> Value {
    spendgate::report::merged([policy, more])
}

/// The path of a component that `tests/modules/build` makes.
pub fn test_module(name: &str) -> String {
    let path = repo(&format!("tests/modules/built/{name}.wasm"));
    assert!(path.exists(), "{name}.wasm is missing: run tests/modules/build first");
    path.display().to_string()
}

pub fn payee_cap() -> String {
    repo("policies/rules/payee-cap.wasm").display().to_string()
}

impl Deref for Publisher {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.0
    }
}

impl Publisher {
    /// Trusts the key `a` alone.
    pub fn new() -> Self {
        Self::trusting(Site::new(), &["a"], 1)
    }

    pub fn trusting(site: Site, signers: &[&str], threshold: usize) -> Self {
        let site = Self(site);
        let (keys, threshold) =
            (signers.iter().map(|name| site.keygen(name)).collect::<Vec<_>>(), threshold.to_string());
        let mut args = vec!["init", "--threshold", &threshold, "--trust"];
        args.extend(keys.iter().map(String::as_str));
        site.run(&args).exits(0);
        site
    }

    /// Makes `NAME.key` and `NAME.pub`, and returns the public key.
    pub fn keygen(&self, name: &str) -> String {
        let made = self.run(&["keygen", "--signer", "--out", &format!("{name}.key"), "--json"]).exits(0).json();
        let key = made["publicKey"].as_str().unwrap();
        self.write(&format!("{name}.pub"), key);
        key.to_owned()
    }

    pub fn try_build(&self, file: &str, version: u64, policy: &Value, more: &[&str]) -> Run {
        self.write("policy.json", policy.to_string());
        let version = version.to_string();
        let args =
            ["bundle", "build", "--policy", "policy.json", "--name", "ops", "--version", &version, "--out", file];
        self.run(&[&args, more].concat())
    }

    /// Builds a bundle file and has these keys sign it.
    pub fn build(&self, file: &str, version: u64, policy: &Value, more: &[&str], signers: &[&str]) {
        self.try_build(file, version, policy, more).exits(0);
        signers.iter().for_each(|signer| self.sign(file, signer));
    }

    pub fn sign(&self, file: &str, signer: &str) {
        self.run(&["bundle", "sign", file, "--key", &format!("{signer}.key")]).exits(0);
    }

    pub fn install(&self, file: &str) -> Run {
        self.run(&["bundle", "install", file, "--json"])
    }

    /// Builds `vN.tar`, signs it with `a`, installs it and returns its policy version.
    pub fn publish(&self, version: u64, policy: &Value, more: &[&str]) -> String {
        let file = format!("v{version}.tar");
        self.build(&file, version, policy, more, &["a"]);
        self.install(&file).exits(0).json()["policyVersion"].as_str().unwrap().to_owned()
    }

    /// Proposes this many wei, in an epoch of this name.
    pub fn propose(&self, to: &str, wei: u64, epoch: &str) -> Run {
        self.run(&["propose", "--chain", "8453", "--to", to, "--amount", &wei.to_string(), "--epoch", epoch, "--json"])
    }

    /// The policy version under which a new process decides.
    pub fn in_force(&self) -> String {
        let decided = self.propose(PAYEE, 1, &spendgate::Uuid::now_v7().to_string()).exits(0).json();
        decided["policyVersion"].as_str().unwrap().to_owned()
    }

    pub fn export(&self) -> String {
        self.run(&["receipts", "--jsonl"]).exits(0).stdout
    }

    pub fn records(&self) -> Vec<Value> {
        self.export().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Copies a bundle file, with its files changed.
    pub fn repack(&self, from: &str, to: &str, change: impl FnOnce(&mut BTreeMap<String, Vec<u8>>)) {
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(fs::File::open(self.work.join(from)).unwrap()).entries().unwrap() {
            let mut entry = entry.unwrap();
            let content = files.entry(entry.path().unwrap().display().to_string()).or_default();
            entry.read_to_end(content).unwrap();
        }
        change(&mut files);
        let mut archive = tar::Builder::new(Vec::new());
        for (path, content) in files {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, path, content.as_slice()).unwrap();
        }
        self.write(to, archive.into_inner().unwrap());
    }

    /// Copies a bundle file, with its DSSE envelope changed.
    pub fn change_envelope(&self, from: &str, to: &str, change: impl FnOnce(&mut Value)) {
        self.repack(from, to, |files| {
            let mut envelope = serde_json::from_slice(&files[MANIFEST]).unwrap();
            change(&mut envelope);
            files.insert(MANIFEST.to_owned(), envelope.to_string().into());
        });
    }

    pub fn agent(&self) -> Agent {
        let mut command = self.command(&["mcp"]);
        let mut server = command.env("SPENDGATE_RAIL", "dry-run").stdin(Stdio::piped()).spawn().unwrap();
        let mut agent = Agent { replies: BufReader::new(server.stdout.take().unwrap()), server };
        let client = json!({ "name": "test", "version": "1" });
        agent.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        agent.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        agent
    }
}

impl Agent {
    fn send(&mut self, message: Value) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error} in the server's line `{line}`"))
    }

    /// Pays [`PAYEE`] this many wei, in an epoch of this name, and returns the tool's payload.
    pub fn pay(&mut self, wei: u64, epoch: &str) -> Value {
        let amount = format!("0.{wei:018}");
        let arguments =
            json!({ "recipientAddress": PAYEE, "amount": amount, "reason": "test", "epoch": epoch, "chainId": 8453 });
        let reply = self.ask("tools/call", json!({ "name": "keeperhub_execute_transfer", "arguments": arguments }));
        serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")))
            .unwrap()
    }

    #[track_caller]
    pub fn pays(&mut self, wei: u64, epoch: &str) {
        let paid = self.pay(wei, epoch);
        assert_eq!(paid["phase"], "settled", "{paid}");
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.server.kill());
        drop(self.server.wait());
    }
}
