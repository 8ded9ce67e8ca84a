//! A verdict through the sandbox, beside Cedar on equivalent rules. See README.md.

mod workload;

use std::collections::BTreeSet;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Map, json};
use spendgate::{Amount, Bundle, Decision, Policy, Purpose, Request, Sandbox, Spent, U256};
use workload::{ETHER, Lists, TOKEN, Transfer};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 1000;
/// The rules that forbid in rules.cedar.
const REASONS: usize = 9;

fn document(lists: &Lists) -> String {
    let token = json!({
        "symbol": "USD", "decimals": 6, "chains": [8453],
        "maxPerTx": TOKEN.per_payment, "maxPerDay": TOKEN.per_day, "requireApprovalOver": TOKEN.threshold,
    });
    let tokens: Map<_, _> = lists.tokens.iter().map(|address| (format!("{address:#x}"), token.clone())).collect();
    let policy = json!({
        "allowedActions": ["value_transfer", "external_payment"],
        "recipientAllowlist": lists.allowed, "recipientDenylist": lists.denied, "tokens": tokens,
        "maxPerTxWei": ETHER.per_payment, "maxPerDayWei": ETHER.per_day, "requireApprovalOverWei": ETHER.threshold,
    });
    policy.to_string()
}

fn decide(policy: &mut Policy, transfer: &Transfer, purpose: Option<Purpose>) -> Decision {
    let request = Request {
        chain_id: transfer.chain.clone(),
        to: transfer.to.clone(),
        amount: Some(transfer.amount.clone()),
        token: transfer.token.clone(),
        class: transfer.class.clone(),
        purpose,
        ..Request::default()
    };
    let asset = transfer.token.as_ref().map(|token| token.parse().unwrap());
    policy.evaluate(request, &Spent::default().with(asset, Amount(U256::from(transfer.spent)))).unwrap()
}

fn main() {
    let peer = std::env::args().nth(1).expect("give the path of cedar-peer");
    let mut peer = Command::new(peer).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(peer.stdout.take().unwrap()).lines().map(Result::unwrap);
    let sandbox = Sandbox::new(None).unwrap();

    let mut sides = workload::all().map(|workload| {
        let mut policy = Policy::load(&sandbox, Bundle::plain(document(&workload.lists))).unwrap();
        let mut seen = BTreeSet::new();
        for transfer in &workload.transfers {
            let Decision { verdict, mut reasons, .. } = decide(&mut policy, transfer, None);
            reasons.retain(|reason| reason != "lookalike-recipient");
            reasons.sort();
            let ours = format!("{}: {} {reasons:?}", workload.name, verdict.name());
            assert_eq!(Some(ours), answers.next(), "to {}", transfer.to);
            seen.extend(reasons);
        }
        assert_eq!(seen.len(), REASONS, "some rule never applied: {seen:?}");
        println!("{}: both sides agree on {} requests", workload.name, workload.transfers.len());
        (workload, policy, [Vec::new(), Vec::new(), Vec::new()])
    });
    let purpose = || Some(Purpose::new("billing", Some("invoice 17"), None));
    for round in 0..ROUNDS {
        for (index, (workload, policy, [ours, keyed, theirs])) in sides.iter_mut().enumerate() {
            ours.push(workload.time(round, |transfer| drop(black_box(decide(policy, transfer, None)))));
            // Other transfers, whose entries are not in the processor's cache.
            keyed.push(workload.time(round + 100, |transfer| drop(black_box(decide(policy, transfer, purpose())))));
            writeln!(peer.stdin.as_ref().unwrap(), "{index} {round}").unwrap();
            theirs.push(answers.next().unwrap().parse().unwrap());
        }
    }
    assert!(peer.wait().unwrap().success());

    println!("\n{:<34}{:>10}{:>10}{:>14}{:>11}", "µs a request", "spendgate", "Cedar", "times faster", "with keys");
    let [small, large, _] = sides.map(|(workload, _, times)| {
        let [ours, keyed, theirs] = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("{:<34}{ours:>10.2}{theirs:>10.2}{:>14.2}{keyed:>11.2}", workload.name, theirs / ours);
        ours
    });
    println!("The large policy takes {:.2} times as long as the small one.", large / small);
}
