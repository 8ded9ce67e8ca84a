//! The requests that most tests make, and what they read back.

use std::process::Command;

use serde_json::{Value, json};

use crate::site::{Run, Site};

pub const PAYEE: &str = "0x1111111111111111111111111111111111111111";
pub const STRANGER: &str = "0x2222222222222222222222222222222222222222";
pub const USDC: &str = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";
/// Under and over the default approval threshold.
pub const SMALL: &str = "0.005eth";
pub const LARGE: &str = "0.02eth";

/// `propose` or `pay` of this amount to the payee, with JSON out.
pub fn ask<'a>(command: &'a str, amount: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&[command, "--to", PAYEE, "--amount", amount, "--chain", "8453", "--json"], more].concat()
}

pub fn id_of(run: &Run) -> String {
    run.json()["id"].as_str().unwrap().to_owned()
}

/// A pinned home on the default policy, with a registered approver.
pub fn staffed() -> Site {
    let site = Site::with_policy(&json!({}));
    site.run(&["keygen", "--approver"]).exits(0);
    site
}

pub fn set_policy(site: &Site, policy: &Value) {
    std::fs::write(site.home.join("policy.json"), policy.to_string()).unwrap();
    if site.database.is_some() {
        site.run(&["policy", "set"]).exits(0);
    }
}

/// Proposes a payment over the threshold and returns its id.
#[track_caller]
pub fn held(site: &Site, epoch: &str) -> String {
    let run = site.run(&ask("propose", LARGE, &["--epoch", epoch])).exits(0);
    assert_eq!(run.json()["decision"], "needs_approval");
    id_of(&run)
}

#[track_caller]
pub fn records(site: &Site, filter: &[&str]) -> Vec<Value> {
    site.run(&[&["receipts", "--json"], filter].concat()).exits(0).json().as_array().unwrap().clone()
}

/// What counts against the ether budget, in wei.
#[track_caller]
pub fn spent(site: &Site) -> u64 {
    site.run(&["status", "--json"]).exits(0).json()["budgets"][0]["spent"].as_str().unwrap().parse().unwrap()
}

/// Asserts a refusal as pi-crypto-gate gives one: exit 4, and stderr ending in the code.
#[track_caller]
pub fn refused(run: Run, code: &str) -> Run {
    assert!(run.stderr.trim_end().ends_with(&format!("({code})")), "not {code}: {run:#?}");
    run.exits(4)
}

pub fn run_with(site: &Site, variables: &[(&str, &str)], args: &[&str]) -> Run {
    site.command(args).envs(variables.iter().copied()).output().unwrap().into()
}

/// Starts every command before waiting for any.
pub fn at_once(commands: impl IntoIterator<Item = Command>) -> Vec<Run> {
    let children: Vec<_> = commands.into_iter().map(|mut command| command.spawn().unwrap()).collect();
    children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
}
